"""Running task code: the runners, the workers, and Dask."""
