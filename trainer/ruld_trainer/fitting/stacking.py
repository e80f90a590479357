"""Shares the answer among learners, by how each did on engines that it never saw."""

import numpy as np
from scipy.optimize import nnls

from ruld_trainer.networks.lookup import Lookup

RESAMPLES = 200
PLAUSIBLE = 0.95
SMALLEST_SHARE = 0.04  # a learner with less costs time and moves nothing
TABLE_STEPS = 50


def shares(
    errors: np.ndarray, weight: np.ndarray, run: np.ndarray, fallback: int | None = None
) -> np.ndarray:
    """The mix of learners with the least squared error. `errors` is (learners, rows, figures).

    A few engines can favour any learner by luck, so it is the mean of the best mixes of resampled fleets.
    The `fallback` learner keeps the largest share that they could plausibly give it.
    """
    starts = np.flatnonzero(np.diff(run, prepend=-1))
    by_life = np.add.reduceat(np.einsum("arf,brf,r->rab", errors, errors, weight), starts)
    draws = np.random.default_rng(0).dirichlet(np.ones(len(starts)), RESAMPLES)
    mixes = np.array([_best_mix(products) for products in np.tensordot(draws, by_life, 1)])
    mean = mixes.mean(axis=0)
    if fallback is not None:
        kept = max(np.quantile(mixes[:, fallback], PLAUSIBLE), mean[fallback])
        mean *= (1 - kept) / max(1 - mean[fallback], 1e-9)
        mean[fallback] = kept
    mean[mean < SMALLEST_SHARE] = 0
    return mean / mean.sum()


def _best_mix(products: np.ndarray) -> np.ndarray:
    """Minimises w'Pw over shares. Scaled, that is a non-negative least squares problem."""
    count = len(products)
    root = np.linalg.cholesky(products / (products.diagonal().max() + 1e-300) + 1e-9 * np.eye(count))
    mix = nnls(np.vstack((root.T, np.ones(count))), np.append(np.zeros(count), 1))[0]
    return mix / mix.sum()


def curves_by_rul(rul: np.ndarray, outcomes: np.ndarray, weight: np.ndarray, cap: float) -> Lookup:
    """What became of the rows that were given about each RUL."""
    distance = (np.linspace(0, cap, TABLE_STEPS + 1)[:, None] - rul) * TABLE_STEPS / cap
    nearness = weight / (1 + (distance / 2) ** 2) ** 3
    return Lookup(cap, nearness @ outcomes / nearness.sum(axis=1, keepdims=True))
