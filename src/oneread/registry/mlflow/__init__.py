"""Everything that knows MLflow's tables or its private names."""
