"""The steps behind the verbs of `Study`, one to a module."""
