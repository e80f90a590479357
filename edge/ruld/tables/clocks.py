"""The times by which samples are weighted: the table's own where they can serve, and else made up."""

import logging

import numpy as np
import polars as pl

from ruld.cycles.samples import MICROSECONDS, changes, latest
from ruld.domain.cycle_rule import CycleRule
from ruld.errors import UserError
from ruld.tables.arrival import direction
from ruld.tables.counting import usual_step
from ruld.tables.roles import Role
from ruld.tables.rows import Rows
from ruld.tables.table import listed, quoted

log = logging.getLogger(__name__)

NO_TIME = -1
STEP = 232_792_560  # of a made-up clock: each number up to 22 divides it
TIED_SHARE = 0.1  # of the samples; fewer are repeats, of which the first stands
PROBED_ROWS = 50_000


def sample_clock(rows: Rows, rule: CycleRule) -> tuple[np.ndarray, bool]:
    """Microseconds for each row, or NO_TIME; and whether they are real, since 1970."""
    source, counters = rows.table.source, rows.counters
    needs_seconds = bool(rule.every_seconds or rule.settle_seconds)
    seconds = rows.times
    if seconds is None and rows.elapsed is not None and not _starts_anew(rows, rows.elapsed):
        seconds = rows.elapsed - rows.elapsed.min()
        if needs_seconds:
            log.warning("%s: %s is taken to be in seconds", source, quoted(rows.name(Role.TIME)))
    if seconds is None:
        if rows.time_fault and rows.elapsed is None:
            raise rows.time_fault
        if needs_seconds or (counters is None and Role.TAG in rows.roles):
            raise UserError(f"{source} has no times for its samples: name their column with --time-column")
        if counters is not None and rule.follows_counter:
            return _by_counter(rows, counters, None), False
        return np.arange(len(rows.engine)) * MICROSECONDS, False
    if (untimed := np.isnan(seconds)).any():
        log.warning(
            "%s: samples with no time are left out: row %s", source, listed(rows.numbers[untimed].tolist())
        )
        seconds = np.where(untimed, NO_TIME / MICROSECONDS, seconds)
    clock = np.rint(seconds * MICROSECONDS).astype(np.int64)
    if not _are_tied(rows, clock):
        return clock, rows.times is not None
    if counters is not None and rule.follows_counter and not needs_seconds:
        return _by_counter(rows, counters, clock), False
    # A spreadsheet has dropped the seconds, so those that share a time are spread over its minute.
    order = np.lexsort((clock, _series(rows)))
    shares = _shares(changes(_series(rows)[order]) | changes(clock[order]))
    clock[order] += (shares * (usual_step(rows) or 1) * MICROSECONDS).astype(np.int64) * (
        clock[order] != NO_TIME
    )
    return clock, rows.times is not None


def _series(rows: Rows) -> np.ndarray:
    """A number for each engine and tag."""
    tags = rows.words.get(Role.TAG)
    return rows.engine if tags is None else rows.engine.astype(np.int64) * len(tags.distinct) + tags.places


def _starts_anew(rows: Rows, elapsed: np.ndarray) -> bool:
    """Whether the time is that within each cycle."""
    if rows.counters is None:
        return False
    first = rows.engine == rows.engine[0]
    cycles = pl.DataFrame({"counter": rows.counters[first], "time": elapsed[first]}).drop_nans()
    spans = cycles.group_by("counter").agg(start=pl.min("time"), end=pl.max("time")).sort("counter")
    return 2 * (spans["start"] <= spans["end"].shift()).sum() >= max(len(spans) - 1, 1)


def _are_tied(rows: Rows, clock: np.ndarray) -> bool:
    at = np.flatnonzero(rows.engine[: 20 * PROBED_ROWS] == rows.engine[0])[:PROBED_ROWS]
    keys = {"time": clock, "tag": rows.words[Role.TAG].places if Role.TAG in rows.words else clock}
    values = [*rows.values.values(), *(numbers for numbers, _ in rows.mixed.values())]
    values += [] if rows.counters is None else [rows.counters]
    named = keys | {str(place): column for place, column in enumerate(values)}
    distinct = pl.DataFrame({name: column[at] for name, column in named.items()}).unique()
    distinct = distinct.filter(pl.col("time") != NO_TIME)
    return distinct.n_unique(list(keys)) < (1 - TIED_SHARE) * len(distinct)


def _by_counter(rows: Rows, counters: np.ndarray, clock: np.ndarray | None) -> np.ndarray:
    """A STEP for each value of the counter, which its samples share equally."""
    series = _series(rows)
    order = np.argsort(series, kind="stable")
    counters = np.nan_to_num(counters[order][latest(~np.isnan(counters[order]))])[np.argsort(order)]
    way = direction(np.diff(counters[order])[~changes(series[order])[1:]])
    keys = (way * np.arange(len(series)) if way else counters, *([] if clock is None else [clock]), series)
    order = np.lexsort(keys)
    starts, counters = changes(series[order]), counters[order]
    restarts = np.cumsum(np.diff(counters, prepend=0) < 0)
    distinct, rank = np.unique(counters, return_inverse=True)
    _, step = np.unique((restarts - restarts[latest(starts)]) * len(distinct) + rank, return_inverse=True)
    made = np.empty(len(order), np.int64)
    made[order] = step * STEP + np.rint(_shares(starts | changes(step)) * STEP).astype(np.int64)
    return made


def _shares(starts: np.ndarray) -> np.ndarray:
    """How far through its run each item is: 0, 1/3 and 2/3 in a run of three."""
    run = np.cumsum(starts) - 1
    return (np.arange(len(run)) - latest(starts)) / np.bincount(run)[run]
