"""A generated day on a shared cluster, and what there is to see in it."""
