"""Estimates for whole lives, through the daemon's estimator."""

from collections.abc import Iterator, Sequence

import numpy as np

from ruld.core.estimates import Estimates
from ruld.core.estimator import Estimator
from ruld.tables.history import Life

GROUP_LIVES = 512


def estimate_lives(lives: Sequence[Life], estimator: Estimator) -> Estimates:
    """One estimate for each row, life after life."""
    parts = [estimates for _, estimates in estimate_groups(lives, estimator)]
    nothing = np.zeros(0, np.int64)
    return Estimates.join(
        parts or [estimator.advance(nothing, nothing, np.zeros((0, len(estimator.spec.channels))))]
    )


def estimate_groups(
    lives: Sequence[Life], estimator: Estimator
) -> Iterator[tuple[Sequence[Life], Estimates]]:
    """As `estimate_lives`, a few hundred lives at a time."""
    for start in range(0, len(lives), GROUP_LIVES):
        group = lives[start : start + GROUP_LIVES]
        yield group, _estimate(group, estimator)


def _estimate(lives: Sequence[Life], estimator: Estimator) -> Estimates:
    opened = [estimator.open(life.origin, life.replacements) for life in lives]
    slots = np.repeat(opened, [len(life.cycles) for life in lives])
    cycles = np.concatenate([life.cycles for life in lives])
    values = np.concatenate([life.values for life in lives])
    try:
        return estimator.advance(slots, cycles, values)
    finally:
        for slot in opened:
            estimator.close(slot)
