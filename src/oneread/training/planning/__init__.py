"""Control with a trained world model. Everything here imports torch."""
