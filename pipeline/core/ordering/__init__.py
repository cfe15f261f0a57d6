"""Which waiting workload goes next, and which need not be looked at."""
