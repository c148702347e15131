"""Working through a list of cells: the coordinator and Optuna's sampler."""
