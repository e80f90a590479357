"""Checks on labels that only a whole fleet's lives allow."""

import logging
from collections.abc import Sequence

import numpy as np

from ruld.errors import UserError
from ruld.tables.history import Life
from ruld.tables.layout import Layout
from ruld.tables.table import listed, option

log = logging.getLogger(__name__)

MOST_LEVELS = 10
FEWEST_LIVES = 4
AGREEING_SHARE = 0.9  # of the lives
TOLERANCE = 1  # cycles, for rounding
SHORT_SHARE = 0.15  # of a long life


def is_label(lives: Sequence[Life], channel: int) -> bool:
    """Whether it only steps one way, first at a fixed share of the life or a fixed count from its end.

    A `phase` of 0, 1 and 2 for each third of a life does so.
    """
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


def doubt_failures(lives: Sequence[Life], layout: Layout) -> None:
    failed = [life for life in lives if life.outcome == "failed" and life.failure_cycle is not None]
    ages = np.array([(life.failure_cycle or 0) - life.cycles[0] + 1 for life in failed])
    limit = layout.failure_condition
    is_long = np.array([len(life.cycles) > 3 for life in failed], bool)
    if limit and limit.operator not in (None, "==", "!=") and 2 * (is_long & (ages == 1)).sum() > len(lives):
        raise UserError(
            f"{lives[0].source}: {option('--fails-at', layout.fails_at or '')} holds from the first cycle of "
            f"{(ages == 1).sum()} of the {len(lives)} lives. A limit is held against every sample. "
            "If this value starts anew in each cycle, give its maximum or last value a channel of its own in "
            "[feed.tags], pass --feed-config, and put the limit on that channel"
        )
    if layout.failures and len(failed) > 1:
        is_short = ages < SHORT_SHARE * np.quantile(ages, 0.9, method="higher")
        short = [life for life, found in zip(failed, is_short, strict=True) if found and life.number > 1]
        if short:
            log.warning(
                "%s: %d failures end a very short life, of engine %s. "
                "If two entries are one breakdown, remove the later",
                *(layout.failures, len(short), listed([*dict.fromkeys(life.engine for life in short)])),
            )
