"""The scheduler of one pool: no clock, no randomness, no I/O."""
