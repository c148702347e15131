"""The protocol as pure functions and values: no I/O, no database, no MLflow."""
