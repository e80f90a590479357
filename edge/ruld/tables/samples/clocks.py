"""The times by which samples are weighted: the table's own where they can serve, and else made up."""

import numpy as np
import polars as pl

from ruld.cycles.samples import MICROSECONDS, changes, latest
from ruld.domain.cycle_rule import CycleRule
from ruld.domain.readings import DAY, timestamp
from ruld.tables.samples.counting import direction, usual_step
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.keys import NO_TIMES
from ruld.tables.schema.roles import Role
from ruld.tables.schema.times import ZONE_ADVICE
from ruld.tables.table import option, quoted

NO_TIME = -1
HOUR = 3600
STEP = 232_792_560  # of a made-up clock: each number up to 22 divides it
TIED_SHARE = 0.1  # of the samples; fewer are repeats, of which the first stands
PROBED_ROWS = 50_000


def sample_clock(frame: Frame, counters: np.ndarray | None, rule: CycleRule) -> tuple[np.ndarray, bool]:
    """Microseconds for each row, or NO_TIME; and whether they are real, since 1970."""
    needs_seconds, seconds = bool(rule.every_seconds or rule.settle_seconds), frame.times
    if seconds is None and frame.elapsed is not None and not _starts_anew(frame, frame.elapsed):
        seconds = frame.elapsed - frame.elapsed.min()
        if needs_seconds:
            frame.warn(f"{quoted(frame.name(Role.TIME))} is taken to be in seconds")
    if seconds is None:
        if needs_seconds or (counters is None and frame.is_long):
            raise frame.refusal(NO_TIMES, with_names=True)
        if counters is not None and rule.follows_counter:
            return _by_counter(frame, counters, None), False
        return np.arange(len(frame.rows)) * MICROSECONDS, False
    if (untimed := np.isnan(seconds)).any():
        frame.leave_out(np.flatnonzero(untimed), "with no time")
        seconds = np.where(untimed, NO_TIME / MICROSECONDS, seconds)
    clock = np.rint(seconds * MICROSECONDS).astype(np.int64)
    if frame.times is not None and "local" in frame.request.account.zones:
        _refuse_repeated_hour(frame, frame.times)
    if (share := _tied_share(frame, clock)) <= TIED_SHARE:
        if share:
            frame.warn("some samples have another's engine and time, with other values. The first stands")
        return clock, frame.times is not None
    if counters is not None and rule.follows_counter and not needs_seconds:
        return _by_counter(frame, counters, clock), False
    if not frame.trusts(time := frame.having(Role.TIME)[0]):
        raise frame.refusal(
            "many samples have another's engine and time, with other values. If they are of several machines "
            "or sensors, name the column that says which in --engine-column or --tag-column. If the times "
            f"are only rounded, pass {option('--trust', time.name)} to spread the samples evenly"
        )
    order = np.lexsort((clock, series := _series(frame)))
    starts = changes(series[order]) | changes(clock[order])
    later = (_shares(starts) * (usual_step(frame) or 1) * MICROSECONDS).astype(np.int64)
    clock[order] += later * (clock[order] != NO_TIME)
    return clock, frame.times is not None


def _series(frame: Frame) -> np.ndarray:
    """A number for each engine and tag."""
    series = frame.engine.astype(np.int64) * (len(frame.columns) + 1)
    for tag, column in enumerate(frame.columns, 1):
        if column.rows is not None:
            series[column.rows] += tag - series[column.rows] % (len(frame.columns) + 1)
    return series


def _starts_anew(frame: Frame, elapsed: np.ndarray) -> bool:
    """Whether the time is that within each cycle."""
    if frame.counters is None:
        return False
    first = frame.engine == frame.engine[0]
    cycles = pl.DataFrame({"counter": frame.counters[first], "time": elapsed[first]}).drop_nans()
    spans = cycles.group_by("counter").agg(start=pl.min("time"), end=pl.max("time")).sort("counter")
    return 2 * (spans["start"] <= spans["end"].shift()).sum() >= max(len(spans) - 1, 1)


def _tied_share(frame: Frame, clock: np.ndarray) -> float:
    """Of some of the first engine's samples: how many have another's time, and other values."""
    rows = np.flatnonzero(frame.engine[: 20 * PROBED_ROWS] == frame.engine[0])[:PROBED_ROWS]
    rows, tied, total = rows[clock[rows] != NO_TIME], 0, 0
    for column in frame.having(Role.CHANNEL, Role.CYCLE):
        samples = pl.DataFrame({"time": clock[rows], "value": column.numbers_in(rows)}).drop_nans().unique()
        tied, total = tied + len(samples) - samples["time"].n_unique(), total + len(samples)
    return tied / max(total, 1)


def _refuse_repeated_hour(frame: Frame, times: np.ndarray) -> None:
    """Clocks go back in the small hours of a Sunday. Local times then step back, or come twice."""
    sundays = np.flatnonzero((times - 3 * DAY) % (7 * DAY) < 4 * HOUR)
    month = (times[sundays] // DAY).astype("datetime64[D]").astype("datetime64[M]").astype(int) % 12 + 1
    at = sundays[np.isin(month, (3, 4, 9, 10, 11))]
    time, step = pl.col("time"), pl.col("time").diff()
    twice = time.filter(time.is_duplicated())
    steps_back = ((step < 0).sum() == 1) & (step.min() >= -HOUR) & ((step > 0).sum() > 3)
    repeats = (twice.max() - twice.min()).is_between(0, HOUR - 1) & (2 * twice.len() < 1.5 * pl.len())
    for column in frame.having(Role.CHANNEL) if len(at) else ():
        night = pl.DataFrame({"engine": frame.engine[at], "time": times[at], "value": column.numbers_in(at)})
        nights = night.drop_nans().unique(maintain_order=True).group_by("engine", day=time // DAY)
        for day in nights.agg(odd=steps_back | repeats).filter("odd")["day"].sort()[:1]:
            problem = f"an hour of {timestamp(day * DAY)[:10]} comes twice, as where the clocks go back"
            raise frame.refusal(f"{problem}. {ZONE_ADVICE}, or UTC if the clocks never change")


def _by_counter(frame: Frame, counters: np.ndarray, clock: np.ndarray | None) -> np.ndarray:
    """A STEP for each value of the counter, which its samples share equally."""
    series = _series(frame)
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
