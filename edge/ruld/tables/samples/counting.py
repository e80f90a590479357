"""Decides whether a table's rows are cycles or samples, and numbers those that are cycles."""

import numpy as np
import polars as pl

from ruld.cycles.samples import changes, latest
from ruld.domain.cycle_rule import CycleRule, duration
from ruld.domain.readings import DAY, NO_CYCLE
from ruld.tables.layout import EVERY_ROW
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.ordering import refuse_newest_first
from ruld.tables.schema.roles import NUMBERS, Role
from ruld.tables.table import option, quoted

ORDERED_SHARE = 0.75  # of the steps from row to row; in shuffled rows, half ascend
SAMPLED_SHARE = 0.2  # of the cycles, with several rows; a counter that sticks does so in a few
HOW_TO_COUNT = (
    "Name the counter with --cycle-column; or say what a cycle is with --running (a run), "
    "--every 1h (a period) or --every row"
)


def rule_for(frame: Frame) -> CycleRule | None:
    """The rule that makes cycles of these rows, or None if each is one already."""
    request, trained = frame.request, frame.request.trained_rule
    if request.given_rule:
        return request.given_rule
    if frame.is_long or frame.layout.feed_config:
        return trained or CycleRule()
    if frame.layout.every == EVERY_ROW:
        return None
    if trained and (frame.counters is None or _are_finer(frame, trained)):
        return trained
    return trained or CycleRule() if frame.counters is not None and _are_samples(frame) else None


def cycle_numbers(frame: Frame, is_reading: np.ndarray, is_made: bool) -> np.ndarray:
    """As stated; or counted from 1 for each engine, in order of time, as the daemon counts."""
    request, layout, counters = frame.request, frame.layout, frame.counters
    if counters is not None:
        blank = np.isnan(counters)
        untimed = blank if frame.times is None else blank & np.isnan(frame.times)
        if (bad := untimed | (~blank & (counters != np.floor(counters)))).any():
            at = int(bad.argmax())
            fraction = f"{counters[at]:g} is not a whole number. For a meter, pass --every N"
            raise frame.fault(
                at, frame.column(Role.CYCLE), "the cycle number is missing" if blank[at] else fraction
            )
        if not (request.spec or request.is_recording or frame.is_export):
            _refuse_long_steps(frame, counters, is_made)
        return np.where(blank, NO_CYCLE, counters).astype(np.int64)
    order = time_order(frame)
    if layout.every != EVERY_ROW:
        if not frame.is_one_engine and (frame.times is None or (request.spec and request.spec.cycle_column)):
            raise frame.refusal(f"there is no cycle column. {HOW_TO_COUNT}", with_names=True)
        _refuse_unnamed_counter(frame, order)
        if not (frame.is_one_engine or request.spec):
            length = f" (of {duration(step)})" if (step := usual_step(frame)) else ""
            frame.warn(
                f"there is no cycle column, so each row is a cycle{length}. If not, pass --every or --running"
            )
    if frame.times is None:
        refuse_newest_first(frame, order)
    starts, counts = changes(frame.engine[order]), is_reading[order]
    if frame.times is not None:  # a row that is there twice keeps its number, and so counts once
        is_later, differs = (
            starts | changes(frame.times[order]),
            changes(value_hashes(frame).to_numpy()[order]),
        )
        _refuse_ties(frame, order, counts & np.roll(counts, 1) & differs & ~is_later)
        counts &= is_later | differs
    counted, cycles = np.cumsum(counts), np.empty(len(order), np.int64)
    cycles[order] = counted - (counted - counts)[latest(starts)]
    return cycles


def counted_samples(frame: Frame, rule: CycleRule) -> np.ndarray | None:
    """A counter for samples that have none: a long table's scans from 1, or an engine's own rows from 0."""
    by_scan = frame.layout.every == EVERY_ROW and frame.times is not None
    if not (by_scan or (frame.is_one_engine and not frame.is_long and rule.every_count)):
        return None
    order = time_order(frame)
    starts, counted, counters = changes(frame.engine[order]), np.arange(len(order)), np.empty(len(order))
    if by_scan and frame.times is not None:
        counted = np.cumsum(starts | changes(frame.times[order]))
    counters[order] = counted - counted[latest(starts)] + by_scan
    return counters


def direction(steps: np.ndarray) -> int:
    """1 for rows that are oldest first, -1 for newest first, and 0 for neither."""
    moves = np.count_nonzero(steps)
    return next((way for way in (1, -1) if (way * steps > 0).sum() >= ORDERED_SHARE * moves), 0)


def time_order(frame: Frame) -> np.ndarray:
    """By engine, and then by time or as in the file. A row with no time follows the one above it."""
    order = np.argsort(frame.engine, kind="stable")
    if frame.times is None:
        return order
    times = pl.Series(frame.times[order], nan_to_null=True).forward_fill().backward_fill().to_numpy()
    way = direction(np.diff(times)[~changes(frame.engine[order])[1:]]) or 1
    return order[::way][np.lexsort((times[::way], frame.engine[order][::way]))]


def usual_step(frame: Frame) -> float | None:
    """Seconds from row to row of the first engine."""
    if frame.times is None:
        return None
    steps = np.diff(np.unique(frame.times[(frame.engine == frame.engine[0]) & ~np.isnan(frame.times)]))
    return float(np.median(steps)) if len(steps) else None


def value_hashes(frame: Frame) -> pl.Series:
    values = {str(at): column.numbers for at, column in enumerate(frame.having(Role.CHANNEL))}
    return pl.DataFrame({"engine": frame.engine, **values}).hash_rows()


def _refuse_long_steps(frame: Frame, counters: np.ndarray, is_made: bool) -> None:
    """The rules would count each reading as one cycle, and so change the unit of a new model's RUL."""
    order = np.lexsort((counters, frame.engine))
    steps = np.diff(counters[order])[np.diff(frame.engine[order]) == 0]
    if len(steps := steps[steps > 0]) > 1 and (usual := float(np.median(steps))) > frame.layout.max_gap:
        raise frame.refusal(
            f"{quoted(frame.name(Role.CYCLE))} steps by about {usual:.0f}. To count life in its unit, pass "
            f"--max-gap {5 * usual:.0f}, and give the daemon the same limits.max_gap. To count it in steps, "
            f"pass {'a longer --every' if is_made else f'--every {usual:.0f}'}"
        )


def _refuse_ties(frame: Frame, order: np.ndarray, is_tied: np.ndarray) -> None:
    """Where row after row has the time of the one before, the times are only coarse."""
    at = np.flatnonzero(is_tied)
    is_coarse = 3 * len(at) > len(order) and (np.abs(order[at] - order[at - 1]) == 1).all()
    if len(at) and not is_coarse and not frame.trusts(time := frame.having(Role.TIME)[0]):
        raise frame.fault(
            order[at[0]],
            None,
            f"another row has this engine and time, with other values ({len(at):,} rows are so). If exports "
            "overlap, remove one copy. If the clocks went back, pass --timezone. If each row is a cycle all "
            f"the same, pass {option('--trust', time.name)}",
        )


def _refuse_unnamed_counter(frame: Frame, order: np.ndarray) -> None:
    """A column that counts 1, 2, 3 over runs of rows of like length makes those rows samples."""
    order = order[frame.engine[order] == frame.engine[0]]
    for column in frame.having(Role.CHANNEL):
        values = column.numbers[order]
        starts = np.flatnonzero(changes(values))
        counts_up = values[0] in (0, 1) and (np.diff(values[starts]) == 1).all() and column.why == NUMBERS
        if counts_up and 4 < len(starts) <= len(values) / 3 and np.std(n := np.diff(starts)) < np.mean(n) / 3:
            raise frame.refusal(
                f"{quoted(column.name)} counts up once in about {np.mean(n):.0f} rows. If it counts the "
                f"cycles, pass {option('--cycle-column', column.name)}. If each row is a cycle, --every row"
            )


def _are_finer(frame: Frame, rule: CycleRule) -> bool:
    """Whether rows that each have a number of their own are still parts of the rule's cycles."""
    running = frame.request.running
    if rule.every_count or (running and any((each.meets(running) == 0).any() for each in frame.controls)):
        return True
    return bool(rule.every_seconds and (usual_step(frame) or np.inf) < 0.75 * rule.every_seconds)


def _are_samples(frame: Frame) -> bool:
    """Whether many cycles have several rows, one after another."""
    keys = pl.DataFrame({"engine": frame.engine, "counter": frame.counters})
    if life := frame.column(Role.LIFE_NUMBER):
        keys = keys.with_columns(life=life.parsed)
    if keys.n_unique() == len(keys):
        return False
    has_clock = frame.times is not None and bool(np.nansum(frame.times % DAY))
    table = keys.with_columns(time=pl.Series(frame.times) if has_clock else 0, values=value_hashes(frame))
    order = time_order(frame) if has_clock else np.argsort(frame.engine, kind="stable")
    cycles = (
        table[order[frame.has_values[order]]]
        .unique(maintain_order=True)
        .group_by(pl.struct(keys.columns).rle_id().alias("run"), maintain_order=True)
        .agg(pl.col("engine", "counter").first(), rows=pl.len(), times=pl.col("time").n_unique())
    )
    several = cycles.filter(pl.col("rows") > 1)
    if len(several) < max(2, SAMPLED_SHARE * len(cycles)):
        return len(cycles) == 1 and cycles["rows"][0] > 3
    # Lives or fleets sorted by cycle have fewer and fewer rows, as one after another ends.
    steps = cycles.select(pl.col("rows").cast(pl.Int64).diff().shift().over("engine"))["rows"].drop_nulls()
    dwindles = (steps <= 0).all() and (steps < 0).any()
    if 2 * (several["times"] == 1).sum() > len(several) if has_clock else dwindles:
        engine, counter, count = several.select("engine", "counter", "rows").row(0)
        raise frame.refusal(
            f"engine {quoted(frame.engines[engine])} has {count} different rows for cycle {counter:.0f}. If "
            "they are samples of one cycle, pass --every cycle. If they are of several lives or engines, add "
            "a life column, or name the right --engine-column"
        )
    return True
