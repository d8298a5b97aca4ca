"""Benchmarks of the tap, and of the ways it is compared with. Run `python -m benchmarks`."""
