"""Regenerates docs/accuracy.md: `python -m benchmarks.accuracy`."""
