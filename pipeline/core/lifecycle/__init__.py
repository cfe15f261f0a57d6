"""What events, timers and admissions do to the pool, and the decisions that tell of it."""
