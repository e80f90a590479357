"""Sorts cycles into lives, and says how each life ended."""
