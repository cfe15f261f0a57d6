"""Questions about a pool: why a workload waits, what would start it, and what a new one would do."""
