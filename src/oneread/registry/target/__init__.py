"""Sealed targets, and what has happened to each."""
