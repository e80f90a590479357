"""Finds labels that only their values give away, such as a `phase` of 0, 1 and 2 for each third of a life."""

from collections.abc import Sequence

import numpy as np

from ruld.tables.history import Life

MOST_LEVELS = 10
FEWEST_LIVES = 4
AGREEING_SHARE = 0.9  # of the lives
TOLERANCE = 1  # cycles, for rounding


def is_label(lives: Sequence[Life], channel: int) -> bool:
    """Whether it only steps one way, first at a fixed share of the life or a fixed count from its end."""
    levels: set[float] = set()
    steps = []
    lives = [life for life in lives if life.outcome == "failed"] or lives
    for life in lives:
        values = life.values[:, channel]
        known = ~np.isnan(values)
        moves = np.diff(values[known])
        levels.update(np.unique(values[known]).tolist())
        if len(levels) > MOST_LEVELS or ((moves > 0).any() and (moves < 0).any()):
            return False
        if moves.any():
            steps.append(
                (life.cycles[known][np.argmax(moves != 0) + 1], life.failure_cycle or life.cycles[-1])
            )
    if len(steps) < max(FEWEST_LIVES, len(lives) / 2):
        return False
    first, end = np.array(steps, float).T
    expected = (end - np.median(end - first), end * np.median(first / end.clip(1)))
    follows_age = np.ptp(first) <= 4 * TOLERANCE
    return not follows_age and any(
        (np.abs(first - each) <= TOLERANCE).mean() >= AGREEING_SHARE for each in expected
    )
