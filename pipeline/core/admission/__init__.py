"""Whether, how and at whose cost one waiting workload could start now. Nothing here changes the pool."""
