"""Which cells to train, the processes that train them, and how their results are ranked."""
