"""What every other part stands on: the study file, digests, snapshots and the disk."""
