"""What a task runs in: its interpreter, its packages and its devices."""
