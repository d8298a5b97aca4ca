"""Measures the tap beside Atlassian's recipe. Run it with `python -m benchmarks`."""
