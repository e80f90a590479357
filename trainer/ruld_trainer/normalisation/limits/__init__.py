"""Fits the screening limits to what the fleet's sensors did in training."""

from ruld_trainer.normalisation.limits.fitting import fit_limits

__all__ = ["fit_limits"]
