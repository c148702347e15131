"""The JEPA, its losses and its checkpoints. Everything here imports torch."""
