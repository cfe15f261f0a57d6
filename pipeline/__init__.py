"""The deterministic scheduler, and the offline tools built on it."""
