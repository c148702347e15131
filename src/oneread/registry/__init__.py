"""The record and its rules: ledger, stages, gates, vault, evaluator and MLflow's guards."""
