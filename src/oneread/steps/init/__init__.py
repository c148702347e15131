"""Drafting a study from a script, from an exploration, or from both. No user's code is run."""
