"""Keeps every engine's estimates and alerts in step with its history. No I/O."""
