"""`ok` is earned: an engine whose input keeps coming, and does not move its estimate, is blind.

This is the one place that says so. It counts what arrived after the reading that the estimate is of, whatever
the life rules made of that input, so a mistake in those rules cannot hide a failure.
"""

import numpy as np

from ruld.domain.readings import CLOCK_SKEW, JITTER_SECONDS, Source
from ruld.history.lives.arrivals import ADJACENT, PERSISTENT
from ruld.history.lives.clocks import keep_pace
from ruld.history.log import EngineLog
from ruld.scoring.records import Record

REJECTED = "recent readings are rejected"
UNMOVED = "recent readings do not follow its newest one, so check its clock and its counter"
BEHIND = "its recent readings have not been scored yet"
FAULT = "a fault in ruld keeps its readings from being scored"
DAMAGED = "part of its stored history is damaged"
BEHIND_SECONDS = 30
PACE_MARGIN = 3  # the factor by which a backlog's pace may differ from that of the hole that it fills


def why_unproven(record: Record, limit: int, is_behind: bool) -> str | None:
    if record.fault or record.stall:
        return record.fault or record.stall
    if record.refused + record.unmoved >= limit:
        return REJECTED if record.refused >= record.unmoved else UNMOVED
    return BEHIND if is_behind and len(record.owed) >= limit else None


def count_unmoved(log: EngineLog, scored: np.ndarray) -> int:
    """`scored` are the rows that the estimate rests on, in order."""
    keys = log.keys
    since = np.arange(scored[-1] + 1 if len(scored) else 0, len(keys))
    since = since[keys["source"][since] != Source.IMPORTED]
    if not len(since):
        return 0
    places = np.flatnonzero(np.isin(scored, since, kind="table"))
    left_out = keys[np.setdiff1d(since, scored[places])]
    # A reading that was sent again, with the values that it had, is no news.
    prints = keys["fingerprint"][scored]
    is_news = ~np.isin(left_out["fingerprint"], prints[np.isin(prints, left_out["fingerprint"])])
    unplaced = int((is_news | (left_out["counter"] == keys["counter"][scored[-1:]].sum())).sum())
    return unplaced + (0 if _is_backlog(log, scored, places) else len(places))


def count_past_overhaul(log: EngineLog) -> int:
    """Readings that have come at their own pace since an overhaul's time, and are still dated before it.

    The link may be slow or the clock behind. Meanwhile the overhaul keeps them from the alert.
    """
    derivation = log.derivation
    times = [
        each.event.time
        for each in derivation.last_events
        if each.event.kind == "overhaul" and not each.pending
    ]
    if not any(times):
        return 0
    rows = derivation.spans[-1].rows[-PERSISTENT:]
    since = rows[log.keys["received"][rows] > max(filter(None, times))]
    is_live = keep_pace(derivation.moments, log.keys["received"], since[:1], since[-1:])
    return len(since) if is_live.any() else 0


def ends_in_a_burst(log: EngineLog) -> bool:
    """Whether the counter went back with no ending, and little since then shows that it was measured now.

    Old readings that are sent again, or that a `rename` brings, look like a new life if they have no times.
    """
    derivation, rows = log.derivation, log.derivation.rows
    if derivation.plain:
        return False
    falls = np.flatnonzero(np.diff(np.concatenate([span.counters for span in derivation.spans])) < 0) + 1
    # An ending that is equal to an earlier one may have been sent again with the readings.
    falls = np.setdiff1d(falls, derivation.positions(lambda each: each.event.ends_life and each.echo))
    endings = derivation.positions(lambda each: each.event.ends_life and not (each.pending or each.echo))
    if not len(falls) or max(endings, default=0) >= falls[-1]:
        return False
    is_untimed = np.isnan(log.keys["time"][rows])
    received, moments, since = log.keys["received"][rows], derivation.moments[rows], falls[-1]
    is_ahead = moments > received + CLOCK_SKEW  # a replay may be, but then it was before the fall too
    steps = np.diff(np.where(is_untimed | (is_ahead & ~is_ahead[since - 1]), received, moments))
    pauses = steps[steps >= JITTER_SECONDS]
    is_paced = np.ones(len(steps), bool)
    if len(pauses) >= PERSISTENT:
        is_paced = steps >= np.median(pauses) / PERSISTENT
    elif log.is_pruned:  # it has no pace to go by, and a repeat of what was dropped would go unnoticed
        is_paced = steps >= JITTER_SECONDS
    if not log.parts[rows[:since]].all():
        is_paced &= ~(is_untimed & (log.parts[rows] > 0))[1:]
    return bool(is_paced[since:].sum() < min(PERSISTENT, len(steps[since:]) / 2))


def _is_backlog(log: EngineLog, scored: np.ndarray, places: np.ndarray) -> bool:
    """Whether the readings that were put before the newest show by themselves that they belong there."""
    if len(places) < 2:
        return True
    recent = places[np.argsort(scored[places])][-PERSISTENT:]
    if (np.diff(recent) < 0).mean() > 1 / ADJACENT:  # an engine that is running sends them in order
        return True
    # They must lead up to a reading that came before them. To lead up to one another shows nothing.
    chain = np.cumsum(np.diff(places, prepend=-1) > 1)
    last = places[chain == chain[places.searchsorted(recent.max())]][-1]
    recent = places[(places > last - 2 * PERSISTENT) & (places <= last)]
    first, newest, following = log.keys[scored[[recent[0], last, last + 1]]]
    cycles, hole = newest["counter"] - first["counter"], following["counter"] - newest["counter"]
    took, wait = newest["time"] - first["time"], following["time"] - newest["time"]
    is_counting = newest["counter"] >= 0 and (cycles > 0 or len(recent) == 1)
    if (is_counting and 0 < hole <= ADJACENT) or np.isnan(wait):
        return True
    if wait * max(len(recent) - 1, 1) <= PERSISTENT * took:
        return True
    if hole > 0 < cycles and took * hole / PACE_MARGIN <= wait * cycles <= took * hole * PACE_MARGIN:
        return True
    return any(
        life.endings and life.rows[-1:] == scored[last] for life in log.derivation.lives if len(life.rows)
    )
