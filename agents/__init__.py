"""All network I/O and the only wall clock: Faust agents, transactions, HTTP and telemetry."""
