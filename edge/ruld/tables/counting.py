"""Decides whether a table's rows are cycles or samples, and numbers those that are cycles."""

import logging

import numpy as np
import polars as pl

from ruld.cycles.samples import changes, latest
from ruld.domain.cycle_rule import Condition, CycleRule, duration
from ruld.domain.readings import NO_CYCLE
from ruld.errors import UserError
from ruld.tables.arrival import direction
from ruld.tables.columns import is_export
from ruld.tables.conditions import holds
from ruld.tables.layout import EVERY_ROW, Layout
from ruld.tables.request import Request
from ruld.tables.roles import Role
from ruld.tables.rows import Rows
from ruld.tables.table import listed, quoted
from ruld.tables.times import DAY

log = logging.getLogger(__name__)

SAMPLED_SHARE = 0.2  # of the cycles, with several rows; a counter that sticks does so in a few
HOW_TO_COUNT = (
    "Name the counter with --cycle-column; or say what a cycle is with --running (a run), "
    "--every 1h (a period) or --every row"
)


def rule_for(rows: Rows, request: Request) -> CycleRule | None:
    """The rule that makes cycles of these rows, or None if each is one already."""
    if is_export(rows.table.names):
        return None
    trained = request.trained_rule
    if request.given_rule:
        return request.given_rule
    if Role.TAG in rows.roles or request.layout.feed_config:
        return trained or CycleRule()
    if request.layout.every == EVERY_ROW:
        return None
    if trained and (rows.counters is None or _are_finer(rows, trained)):
        return trained
    return trained or CycleRule() if rows.counters is not None and _are_samples(rows, rows.counters) else None


def cycle_numbers(rows: Rows, request: Request, is_reading: np.ndarray, is_made: bool) -> np.ndarray:
    """As stated; or counted from 1 for each engine, in order of time, as the daemon counts."""
    layout, spec, source = request.layout, request.spec, rows.table.source
    if rows.counters is not None:
        blank = np.isnan(rows.counters)
        untimed = blank if rows.times is None else blank & np.isnan(rows.times)
        if (bad := untimed | (~blank & (rows.counters != np.floor(rows.counters)))).any():
            at = int(bad.argmax())
            if blank[at]:
                raise rows.fault(at, Role.CYCLE, "the cycle number is missing")
            problem = f"{rows.counters[at]:g} is not a whole number. For a meter, pass --every N"
            raise rows.fault(at, Role.CYCLE, problem)
        if spec is None and not (request.is_recording or is_export(rows.table.names)):
            _refuse_long_steps(rows, rows.counters, layout.max_gap, is_made)
        return np.where(blank, NO_CYCLE, rows.counters).astype(np.int64)
    if not (layout.file_per_engine or layout.every == EVERY_ROW):
        if rows.times is None or (spec and spec.cycle_column):
            raise UserError(
                f"{source} has no cycle column. {HOW_TO_COUNT}. "
                f"Its columns are {listed(rows.table.names, 40)}"
            )
        if not spec:
            log.warning(
                "%s has no cycle column, so each row is a cycle%s. If not, pass --every or --running",
                *(source, f" (of {duration(step)})" if (step := usual_step(rows)) else ""),
            )
    order = time_order(rows)
    starts, counts = changes(rows.engine[order]), is_reading[order]
    if rows.times is not None:  # a row that is there twice keeps its number, and so counts once
        counts &= changes(rows.times[order]) | changes(_hashes(rows).to_numpy()[order])
    counted, cycles = np.cumsum(counts), np.empty(len(order), np.int64)
    cycles[order] = counted - (counted - counts)[latest(starts)]
    return cycles


def counted_samples(rows: Rows, rule: CycleRule, layout: Layout) -> np.ndarray | None:
    """A counter for samples that have none: a long table's scans from 1, or an engine's own rows from 0."""
    by_scan = layout.every == EVERY_ROW and rows.times is not None
    if not (by_scan or (layout.file_per_engine and Role.TAG not in rows.roles and rule.every_count)):
        return None
    order = time_order(rows)
    starts, counted, counters = changes(rows.engine[order]), np.arange(len(order)), np.empty(len(order))
    if by_scan and rows.times is not None:
        counted = np.cumsum(starts | changes(rows.times[order]))
    counters[order] = counted - counted[latest(starts)] + by_scan
    return counters


def _refuse_long_steps(rows: Rows, counters: np.ndarray, max_gap: int, is_made: bool) -> None:
    """The rules would count each reading as one cycle, and so change the unit of a new model's RUL."""
    order = np.lexsort((counters, rows.engine))
    steps = np.diff(counters[order])[np.diff(rows.engine[order]) == 0]
    if len(steps := steps[steps > 0]) > 1 and (usual := float(np.median(steps))) > max_gap:
        raise UserError(
            f"{rows.table.source}: {quoted(rows.name(Role.CYCLE))} steps by about {usual:.0f}. To count life "
            f"in its unit, pass --max-gap {5 * usual:.0f}, and give the daemon the same limits.max_gap. "
            f"To count it in steps, pass {'a longer --every' if is_made else f'--every {usual:.0f}'}"
        )


def time_order(rows: Rows) -> np.ndarray:
    """By engine, and then by time or as in the file. A row with no time follows the one above it."""
    order = np.argsort(rows.engine, kind="stable")
    if rows.times is None:
        return order
    times = pl.Series(rows.times[order], nan_to_null=True).forward_fill().backward_fill().to_numpy()
    way = direction(np.diff(times)[~changes(rows.engine[order])[1:]]) or 1
    return order[::way][np.lexsort((times[::way], rows.engine[order][::way]))]


def usual_step(rows: Rows) -> float | None:
    """Seconds from row to row of the first engine."""
    if rows.times is None:
        return None
    steps = np.diff(np.unique(rows.times[(rows.engine == rows.engine[0]) & ~np.isnan(rows.times)]))
    return float(np.median(steps)) if len(steps) else None


def _hashes(rows: Rows) -> pl.Series:
    values = {str(at): column for at, column in rows.values.items()}
    return pl.DataFrame({"engine": rows.engine, **values}).hash_rows()


def _are_finer(rows: Rows, rule: CycleRule) -> bool:
    """Whether rows that each have a number of their own are still parts of the rule's cycles."""
    if rule.every_count:
        return True
    running = rows.mixed.get(Role.RUNNING)
    if rule.running and running and (holds(Condition.parse(rule.running), *running) == 0).any():
        return True
    return bool(rule.every_seconds and (usual_step(rows) or np.inf) < 0.75 * rule.every_seconds)


def _are_samples(rows: Rows, counters: np.ndarray) -> bool:
    """Whether many cycles have several rows, one after another."""
    keys = pl.DataFrame({"engine": rows.engine, "counter": counters})
    if Role.LIFE_NUMBER in rows.cells:
        keys = keys.with_columns(rows.cells[Role.LIFE_NUMBER].alias("life"))
    if keys.n_unique() == len(keys):
        return False
    has_clock = rows.times is not None and bool(np.nansum(rows.times % DAY))
    table = keys.with_columns(time=pl.Series(rows.times) if has_clock else 0, values=_hashes(rows))
    order = time_order(rows) if has_clock else np.argsort(rows.engine, kind="stable")
    table = table[order[rows.has_values[order]]]
    cycles = (
        table.unique(maintain_order=True)
        .group_by(pl.struct(keys.columns).rle_id().alias("run"), maintain_order=True)
        .agg(pl.col("engine", "counter").first(), rows=pl.len(), times=pl.col("time").n_unique())
    )
    several = cycles.filter(pl.col("rows") > 1)
    if len(several) < max(2, SAMPLED_SHARE * len(cycles)):
        return False
    # Lives or fleets sorted by cycle have fewer and fewer rows, as one after another ends.
    steps = cycles.select(pl.col("rows").cast(pl.Int64).diff().shift().over("engine"))["rows"].drop_nulls()
    dwindles = (steps <= 0).all() and (steps < 0).any()
    if 2 * (several["times"] == 1).sum() > len(several) if has_clock else dwindles:
        engine, counter, count = several.select("engine", "counter", "rows").row(0)
        raise UserError(
            f"{rows.table.source}: engine {quoted(rows.engines[engine])} has {count} different rows for "
            f"cycle {counter:.0f}. If they are samples of one cycle, pass --every cycle. If they are of "
            "several lives or engines, add a life column, or name the right --engine-column"
        )
    return True
