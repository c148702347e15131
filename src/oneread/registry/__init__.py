"""A workspace: its ledger, its vault, its view in MLflow, and the routes to them."""
