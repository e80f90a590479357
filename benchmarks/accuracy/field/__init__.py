"""Bundles trained without failures, on machines that run for months, beside the usual methods."""
