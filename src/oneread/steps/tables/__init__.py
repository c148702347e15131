"""The steps that act on a table in a file."""
