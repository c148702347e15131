"""MLflow's server with oneread's guards, routes and authentication, and the client for it."""
