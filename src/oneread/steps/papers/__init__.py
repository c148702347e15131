"""The steps that a paper adds to those of its members."""
