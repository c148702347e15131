"""What clients ask of a workspace. Embedded these are calls, and served they are routes."""
