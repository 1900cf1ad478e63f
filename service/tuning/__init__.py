"""The tuner, for a problem or a whole workload."""
