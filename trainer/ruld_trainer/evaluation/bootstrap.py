"""Bounds on a figure, from resampling whole engines: the rows of one engine are far from independent."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

RESAMPLES = 1000
CONFIDENCE = 0.95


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
        """The share by which one figure is lower than another. Anything is twice as much as nothing."""
        return cls.of(1 - np.divide(ours, theirs, out=1.0 + (ours > 0), where=theirs > 0))


def resampled_sums(engine: np.ndarray, terms: Sequence[np.ndarray], seed: int) -> np.ndarray:
    """For each term, its sum over the fleet as it is, then over each resampled fleet.

    The same engines and seed give the same resamples, so figures from two calls are paired.
    """
    per_engine = np.stack([np.bincount(engine, term) for term in terms])
    per_engine = per_engine[:, per_engine.any(axis=0)]
    count = per_engine.shape[1]
    random = np.random.default_rng(seed)
    sums = [per_engine.sum(axis=1)]
    for _ in range(RESAMPLES if count > 1 else 0):
        sums.append(per_engine.take(random.integers(count, size=count), axis=1).sum(axis=1))
    return np.stack(sums, axis=1)
