"""Speed and memory, each beside a peer or floor from the same run. `python -m benchmarks --help`."""
