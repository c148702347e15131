"""Making a release, trying it in a clean environment, and reproducing its model."""
