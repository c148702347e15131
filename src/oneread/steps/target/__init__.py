"""The held-out target: finding it, sealing it, reading it once, and unsealing it."""
