"""Checks on labels that only a whole fleet's lives allow."""

import logging
from collections.abc import Sequence

import numpy as np

from ruld.errors import UserError
from ruld.tables.history import History, Life
from ruld.tables.layout import Layout
from ruld.tables.request import Request
from ruld.tables.schema.column import is_switch
from ruld.tables.table import listed, option, quoted

log = logging.getLogger(__name__)

MOST_LEVELS = 10
FEWEST_LIVES, PROBED_LIVES = 4, 500
NOISELESS = 0.9995  # of a column's variance
COMPUTED = 0.99999  # likewise; the cleanest measurement follows its label less closely
PROPORTIONAL = 0.995  # correlation
SHORT_SHARE = 0.15  # of a long life
CYCLES_LEFT, LENGTH = "the cycles left", "the length of the life"
_OPTIONS = {CYCLES_LEFT: "--rul-column", LENGTH: "--life-column"}


def refuse_labels(history: History, request: Request) -> None:
    """A model would learn its answer from such a column, whatever its name."""
    failing = [life for life in history.lives if life.failure_cycle is not None][:PROBED_LIVES]
    unstated = [life for life in history.lives if life.outcome is None][:PROBED_LIVES]
    for at, name in enumerate(history.channels):
        leak = _leak(failing, at) or _stage(failing or unstated, at)
        if not (leak or failing) and len(unstated) >= FEWEST_LIVES and _leak(unstated, at) == CYCLES_LEFT:
            leak = CYCLES_LEFT
        # Other commands only ask, so that they take the --trust that training took.
        if leak and not (request.trusts(history.channels, at) or request.spec or request.is_recording):
            failed, censored = option("--outcome-column", name), option("--censored-column", name)
            use = f"If it says which failed, pass {failed} where 1 means that one did, or else {censored}"
            levels = np.unique(np.concatenate([life.values[:, at] for life in failing or unstated]))
            if leak in _OPTIONS and len(levels) > 3:
                use = f"If it is {leak}, pass {option(_OPTIONS[leak], name)}"
            raise UserError(
                f"{history.lives[0].source}: {quoted(name)} gives away the label: it follows {leak}, which "
                f"nobody knows of an engine in service. {use}. Pass {option('--ignore', name)} for any other "
                f"label, and {option('--trust', name)} if it is truly measured"
            )


def _leak(lives: Sequence[Life], channel: int) -> str | None:
    """What the channel was computed from, in lives that failed, or that may have done so at their ends."""
    parts = [
        np.broadcast_arrays(
            life.values[:, channel], life.cycles, life.failure_cycle or life.cycles[-1], life.cycles[0], at
        )
        for at, life in enumerate(lives)
    ]
    rows = np.hstack([np.zeros((5, 0)), *parts])
    column, cycles, end, start, life = rows[:, ~np.isnan(rows[0]) & (rows[1] <= rows[2])]
    left, length = end - cycles, end - start + 1
    if len(column) < 2 or not np.ptp(column) or _correlation(column, cycles) > NOISELESS:
        return None
    # Wear can be nearly proportional to the cycles left. Only a countdown also ends at exactly one value.
    ends = column[left == left.min()]
    counts_down = len(ends) > 1 and not np.ptp(ends) and _correlation(column, left) > PROPORTIONAL
    if counts_down or (2 * len(np.unique(left)) < len(column) and _explained(column, left) > COMPUTED):
        return CYCLES_LEFT
    if _correlation(column, left / length) ** 2 > NOISELESS and np.ptp(ends) <= 0.02 * np.std(column):
        return "the share of its life that is left"
    is_fixed = _correlation(column, length) > PROPORTIONAL and _explained(column, life) > NOISELESS
    return LENGTH if is_fixed and len(np.unique(column)) > 3 else None


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return abs(float(np.corrcoef(first, second)[0, 1])) if np.ptp(first) and np.ptp(second) else 0.0


def _explained(column: np.ndarray, groups: np.ndarray) -> float:
    """The share of its variance that lies between the groups."""
    group = np.unique(groups, return_inverse=True)[1]
    return float((np.bincount(group, column) / np.bincount(group))[group].var() / column.var())


def _stage(lives: Sequence[Life], channel: int) -> str | None:
    """As a `phase` of 0, 1 and 2 does, it steps one way, first at a fixed share or count from the end."""
    steps = []
    for life in lives:
        known = ~np.isnan(life.values[:, channel])
        moves, end = np.diff(life.values[known, channel]), life.failure_cycle or life.cycles[-1]
        if np.count_nonzero(moves) >= MOST_LEVELS or ((moves > 0).any() and (moves < 0).any()):
            return None
        steps += [(cycle, end) for cycle in life.cycles[known][1:][moves != 0][:1]]
    if len(steps) < max(FEWEST_LIVES, len(lives) / 2):
        return None
    first, ends = np.array(steps, float).T
    expected = (ends - np.median(ends - first), ends * np.median(first / ends.clip(1)))
    agrees = any((np.abs(first - each) <= 1).mean() >= 0.9 for each in expected)
    return "the stage of its life" if agrees and np.ptp(first) > 4 else None  # else it follows the age


def doubt_failures(lives: Sequence[Life], layout: Layout) -> None:
    failed = [life for life in lives if life.outcome == "failed" and life.failure_cycle is not None]
    ages = np.array([(life.failure_cycle or 0) - life.cycles[0] + 1 for life in failed])
    limit = layout.failure_condition
    is_long = np.array([len(life.cycles) > 3 for life in failed], bool)
    if limit and not is_switch(limit) and 2 * (is_long & (ages == 1)).sum() > len(lives):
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
