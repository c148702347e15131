"""Pure functions from a study's state to what a reader is told."""
