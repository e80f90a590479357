"""Estimates for whole lives, through the daemon's estimator."""

from collections.abc import Sequence

import numpy as np

from ruld.model.estimates import Estimates
from ruld.model.estimator import Estimator
from ruld.tables.history import Life

NO_TIME = np.full(1, np.nan)
GROUP_LIVES = 64  # the feature step is quickest on some dozens of cycles of some dozens of lives


def estimate_lives(lives: Sequence[Life], estimator: Estimator) -> Estimates:
    """One estimate for each row, life after life."""
    parts = [_estimate(group, estimator) for group in in_groups(lives)]
    nothing = np.zeros(0, np.int64)
    return Estimates.join(
        parts or [estimator.advance(nothing, nothing, np.zeros((0, len(estimator.spec.channels))))]
    )


def in_groups(lives: Sequence[Life]) -> list[Sequence[Life]]:
    return [lives[start : start + GROUP_LIVES] for start in range(0, len(lives), GROUP_LIVES)]


def joined(lives: Sequence[Life], parts: Sequence[np.ndarray | None], absent: np.ndarray) -> np.ndarray:
    """Each life's part, with `absent` for each row of a life that has none."""
    pairs = zip(lives, parts, strict=True)
    return np.concatenate(
        [absent.repeat(len(life.cycles), 0) if part is None else part for life, part in pairs]
    )


def _estimate(lives: Sequence[Life], estimator: Estimator) -> Estimates:
    opened = [estimator.open(life.origin, life.replacements) for life in lives]
    slots = np.repeat(opened, [len(life.cycles) for life in lives])
    cycles = np.concatenate([life.cycles for life in lives])
    values = np.concatenate([life.values for life in lives])
    times, held = None, None
    if any(life.times is not None for life in lives):
        times = joined(lives, [life.stated_times for life in lives], NO_TIME)
    if any(life.held is not None for life in lives):
        held = joined(lives, [life.held for life in lives], np.zeros_like(values[:1], bool))
    try:
        return estimator.advance(slots, cycles, values, times=times, held=held)
    finally:
        for slot in opened:
            estimator.close(slot)
