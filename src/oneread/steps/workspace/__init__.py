"""The connections of a command and of a worker to a workspace, and the receipt that names it."""
