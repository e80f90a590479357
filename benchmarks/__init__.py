"""Measurements of ruld. Run them from the repository's root: `python -m benchmarks`."""
