"""Bounds on a figure, from reweighting whole engines at random: one engine's rows are not independent."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

RESAMPLES = 1000
CONFIDENCE = 0.95
LEAST_CONCENTRATION = 0.05  # nearly all the weight then falls on one engine


@dataclass(frozen=True)
class Bounded:
    """A figure and its bootstrap bounds. One engine alone gives no bounds."""

    value: float
    low: float | None
    high: float | None

    @classmethod
    def of(cls, replicates: np.ndarray) -> "Bounded":
        """From a figure worked out on the fleet as it is, then on each resample."""
        value, resampled = float(replicates[0]), replicates[1:]
        if not len(resampled) or not np.isfinite(resampled).all():
            return cls(value, None, None)
        tail = (1 - CONFIDENCE) / 2
        low, high = np.quantile(resampled, [tail, 1 - tail])
        return cls(value, float(low), float(high))

    @classmethod
    def of_gain(cls, ours: np.ndarray, theirs: np.ndarray) -> "Bounded":
        """The share by which one figure is lower than another. If the other is zero, any more gives -1."""
        return cls.of(1 - np.divide(ours, theirs, out=1.0 + (ours > 0), where=theirs > 0))


def resampled_sums(engine: np.ndarray, terms: Sequence[np.ndarray], seed: int) -> np.ndarray:
    """For each term, its sum over the fleet as it is, then over each resampled fleet.

    The same engines and seed give the same resamples, so figures from two calls are paired.
    """
    per_engine = np.stack([np.bincount(engine, term) for term in terms])
    per_engine = per_engine[:, per_engine.any(axis=0)]
    count = per_engine.shape[1]
    sums = [per_engine.sum(axis=1)]
    if count > 1:
        random, concentration = np.random.default_rng(seed), np.full(count, _concentration(count))
        sums += list(count * random.dirichlet(concentration, RESAMPLES) @ per_engine.T)
    return np.stack(sums, axis=1)


def _concentration(count: int) -> float:
    """Of the engines' random weights, such that a mean's bounds are as far apart as Student's t puts them.

    The plain bootstrap is too sure of itself on a few engines.
    """
    z, freedom = NormalDist().inv_cdf((1 + CONFIDENCE) / 2), count - 1
    t = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
    return max((freedom * (z / t) ** 2 - 1) / count, LEAST_CONCENTRATION)
