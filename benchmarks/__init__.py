"""Benchmarks of the running service, beside its peers: `python -m benchmarks --help`."""
