"""Shares the answer among learners, by how each did on engines that it never saw."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from ruld_trainer.networks.lookup import Lookup

RESAMPLES = 100
FEW_LIVES = 40  # with this many, the best mix counts for half
STEEPNESS = 2  # a tenth more squared error costs a sixth of the share
FALLBACK_VOTES = 5  # the other learners see the same sensors, and so err together
SMALLEST_SHARE = 0.04  # a learner with less costs time and moves nothing
TABLE_STEPS = 50


def shares(
    errors: np.ndarray, weight: np.ndarray, run: np.ndarray, fallbacks: Sequence[int] = ()
) -> np.ndarray:
    """Each learner's share. `errors` is (learners, rows, features).

    With many lives it is the mix with the least squared error. With few, that mix is mostly luck, and it is
    drawn towards shares that go by each learner's error on the usual life, and that favour the `fallbacks`.
    """
    starts = np.flatnonzero(np.diff(run, prepend=-1))
    by_life = np.add.reduceat(np.einsum("arf,brf,r->rab", errors, errors, weight), starts)
    draws = np.random.default_rng(0).dirichlet(np.ones(len(starts)), RESAMPLES)
    best = np.mean([_best_mix(products) for products in np.tensordot(draws, by_life, 1)], axis=0)

    squared = by_life.diagonal(axis1=1, axis2=2)
    usual = np.log(squared + 0.02 * np.median(squared.min(axis=1)) + 1e-12).mean(axis=0)
    by_merit = np.exp(-STEEPNESS * (usual - usual.min()))
    by_merit[list(fallbacks)] *= FALLBACK_VOTES
    mix = len(starts) * best + FEW_LIVES * by_merit / by_merit.sum()
    mix[mix < SMALLEST_SHARE * mix.sum()] = 0
    return mix / mix.sum()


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
