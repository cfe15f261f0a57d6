"""The smallest changes that start a workload, each proved on a copy of the pool."""
