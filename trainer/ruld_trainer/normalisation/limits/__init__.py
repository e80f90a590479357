"""Fits the screening limits to what the fleet's sensors did in training."""
