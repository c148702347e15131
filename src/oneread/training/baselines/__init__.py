"""What the JEPA is compared with. Everything here imports torch."""
