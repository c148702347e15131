"""Hiding the target from a task, and the sandbox in which a custodian runs a request."""
