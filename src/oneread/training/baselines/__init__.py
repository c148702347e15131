"""What the JEPA is compared with."""
