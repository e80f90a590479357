"""Puts one engine's rows in the order in which they would have reached the daemon."""

import numpy as np

from ruld.tables.samples.counting import direction

FEW_CONFLICTS = 2  # three would be a restart
FEW_RESTARTS = 2  # to cycles that no other life of the engine has


class UnclearOrder(Exception):
    def __init__(self, conflicts: np.ndarray) -> None:
        self.conflicts = conflicts  # rows that have another's cycle, and other values


def arrival_order(
    counters: np.ndarray, times: np.ndarray, values: np.ndarray, is_reading: np.ndarray, has_ending: bool
) -> np.ndarray:
    """A file's own order is kept, or reversed, unless it is plainly not the order of measurement."""
    rows = np.arange(len(counters))
    steps = np.diff(counters[is_reading])
    if not np.isnan(times).any() and np.ptp(times):
        way = direction(np.diff(times))
        rows = rows[:: way or direction(steps) or 1]
        return rows if way else rows[np.argsort(times[rows], kind="stable")]
    if is_reading.all() and (steps > 0).all():
        return rows
    by_cycle = np.lexsort((~is_reading, counters))
    readings = by_cycle[is_reading[by_cycle]]
    conflicts, way = _conflicts(readings, counters, values), direction(steps)
    if way and (len(conflicts) or has_ending):
        return rows[::way]
    has_holes = len(readings) > 1 and np.ptp(counters[readings]) >= len(readings)
    if way and has_holes and (way * steps < 0).sum() <= FEW_RESTARTS:
        return rows[::way]
    if len(conflicts) > FEW_CONFLICTS and np.ptp(counters):
        raise UnclearOrder(conflicts)
    return by_cycle


def _conflicts(by_cycle: np.ndarray, counters: np.ndarray, values: np.ndarray) -> np.ndarray:
    twice = np.flatnonzero(np.diff(counters[by_cycle]) == 0)
    one, other = values[by_cycle[twice]], values[by_cycle[twice + 1]]
    alike = (one == other) | (np.isnan(one) & np.isnan(other))
    return by_cycle[twice + 1][~alike.all(axis=1)]
