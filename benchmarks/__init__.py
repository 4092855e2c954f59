"""Speed and memory, beside peers. Run one with `python -m benchmarks.<name>`."""
