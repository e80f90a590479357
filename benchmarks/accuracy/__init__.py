"""Trains and scores everything in docs/accuracy.md: `python -m benchmarks.accuracy`."""
