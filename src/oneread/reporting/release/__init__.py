"""A release's folder, its gates and its signature."""
