"""Two policies on the same traffic."""
