"""Turns a table of samples into a table of cycles, through the daemon's own assembler.

Measurements are summed up over each cycle. Labels, events and attributes are not: a cycle takes the last.
The result is then read as any other table is.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from msgspec import structs

from ruld.cycles import Assembler, Cycles, Samples
from ruld.cycles.samples import MICROSECONDS, changes
from ruld.domain.cycle_rule import Condition, CycleRule
from ruld.errors import UserError
from ruld.tables.clocks import NO_TIME, sample_clock
from ruld.tables.conditions import is_switch, sample_values
from ruld.tables.counting import HOW_TO_COUNT, counted_samples
from ruld.tables.layout import Layout
from ruld.tables.placing import CyclePlaces
from ruld.tables.request import Request
from ruld.tables.roles import (
    CLOCK_AS_COUNTER,
    USUAL_NAMES,
    Role,
    called,
    usual,
)
from ruld.tables.rows import NO_WORDS, Rows
from ruld.tables.table import Table, listed, quoted
from ruld.tables.tag_uses import sort_out
from ruld.tables.tags import TagSeries, long_series, wide_series

log = logging.getLogger(__name__)

FAILED_HERE = "failed here"  # the column that says whether --fails-at held in a cycle


@dataclass(frozen=True)
class Assembled:
    table: Table
    layout: Layout  # by which to read it
    rule: CycleRule
    is_plain: bool  # the samples were one for each tag and cycle, so the rule changed nothing
    counter: str | None
    held: dict[str, np.ndarray]  # by column
    ignored: dict[str, str]
    tags: list[str]


def assemble(rows: Rows, rule: CycleRule, request: Request) -> Assembled:
    layout, failure = request.layout, request.layout.failure_condition
    series = wide_series(rows) + (long_series(rows, request) if Role.TAG in rows.roles else [])
    names = [each.name for each in series]
    counter = rows.name(Role.CYCLE) or _counter_tag(names, request)
    if counter is None and rule.follows_counter:
        rows = replace(rows, counters=counted_samples(rows, rule, layout))
    rule = structs.replace(rule, counter=counter or rule.counter)
    clock, is_real = sample_clock(rows, rule)
    running = _named(series, Condition.parse(rule.running).tag if rule.running else None)
    criterion = _named(series, failure.tag if failure else None)
    if failure and not criterion and not request.feed.tags:
        raise UserError(
            f"{rows.table.source} has no {quoted(failure.tag)}, which --fails-at names. "
            f"It has {listed(names, 40)}"
        )
    uses = sort_out(rows, series, [running, _named(series, counter)], request)
    if failure and is_switch(failure):  # a flag that says "failed" is a label
        uses.measured = [each for each in uses.measured if each is not criterion or each is running]
    channels, cycles = _cycles(rows, uses.measured, running, clock, rule, request, names)

    places = CyclePlaces(rows, clock, cycles, rule)
    columns = [("cycle", pl.Series(cycles.number)), *_times(rows, cycles, places, is_real)]
    columns += zip(channels, map(pl.Series, cycles.values.T), strict=True)
    if failure and criterion:
        columns.append((FAILED_HERE, places.failing(failure, criterion, running)))
        fails_at = f"{FAILED_HERE} {'==' if is_switch(failure) else '>='} 1"
        layout = replace(layout, fails_at=fails_at, ignore=(*layout.ignore, FAILED_HERE))
    table, order = places.table(columns, uses.carried, layout)
    is_default = rule == CycleRule(counter=rule.counter) and not request.feed.measures
    return Assembled(
        table=table,
        layout=replace(layout.for_cycles(), feed_config=None),
        rule=rule,
        is_plain=is_default and all(len(each.rows) <= len(cycles.time) for each in uses.measured),
        counter=counter,
        held={name: held[order] for name, held in zip(channels, cycles.held.T, strict=True)},
        ignored=uses.ignored,
        tags=names + (rows.words[Role.TAG].distinct if Role.TAG in rows.words else []),
    )


def _cycles(
    rows: Rows,
    measured: Sequence[TagSeries],
    running: TagSeries | None,
    clock: np.ndarray,
    rule: CycleRule,
    request: Request,
    names: Sequence[str],
) -> tuple[tuple[str, ...], Cycles]:
    source = rows.table.source
    by_word = bool(rule.running and isinstance(Condition.parse(rule.running).operand, str))
    tags = [
        replace(each, numbers=sample_values(each.numbers, each.words, by_word and each is running))
        for each in measured
    ]
    if rows.counters is not None:
        tags.append(_counter_series(rows, rows.counters, clock, rule.counter))
    assembler = Assembler(rule, [each.name for each in tags], request.feed.measures)
    if assembler.lacks:
        advice = HOW_TO_COUNT if assembler.lacks == [rule.counter] else "Check --running"
        if request.trained_rule and not request.given_rule:
            advice = "Give it that name with --rename, or if the rows are cycles already, pass --every row"
        raise UserError(
            f"{source} has no {listed(assembler.lacks)}, and a cycle is {rule}. {advice}. "
            f"It has {listed(names, 40)}"
        )
    if not tags:
        raise UserError(f"{source} has no samples of a measurement that is in use, only {listed(names, 40)}")
    cycles = assembler.whole(_samples(rows, tags, clock))
    if not len(cycles.time):
        words = list(running.statuses) if running else []
        hint = f'. For a state in words ({listed(words)}), pass --running "TAG == WORD"' if words else ""
        raise UserError(f"{source} holds no finished cycle, where a cycle is {rule}{hint}")
    if len(idle := np.setdiff1d(np.arange(len(rows.engines)), cycles.engine)):
        engines = listed([rows.engines[at] for at in idle.tolist()])
        log.warning("%s: engines with no finished cycle are left out: %s", source, engines)
    return assembler.channels, cycles


def _named(series: Sequence[TagSeries], name: str | None) -> TagSeries | None:
    return next((series[at] for at in called([each.name for each in series], name)), None)


def _counter_tag(names: Sequence[str], request: Request) -> str | None:
    given = request.layout.cycle_column
    found = called(names, given or request.wanted.cycle_column) or (
        [] if given else usual(names, USUAL_NAMES[Role.CYCLE][: -len(CLOCK_AS_COUNTER)], ())
    )
    return names[found[0]] if found else given


def _counter_series(rows: Rows, counters: np.ndarray, clock: np.ndarray, name: str) -> TagSeries:
    """Only where it changes."""
    new = changes(counters) | changes(rows.engine)
    new[1:] |= (clock[1:] < clock[:-1]) | (clock[:-1] == NO_TIME)
    at = np.flatnonzero(new & ~np.isnan(counters))
    return TagSeries(name, at, counters[at], NO_WORDS)


def _samples(rows: Rows, tags: Sequence[TagSeries], clock: np.ndarray) -> Samples:
    at = np.concatenate([each.rows for each in tags])
    tag = np.repeat(np.arange(len(tags), dtype=np.int16), [len(each.rows) for each in tags])
    samples = Samples(rows.engine[at], clock[at], tag, np.concatenate([each.numbers for each in tags]))
    return samples.take(samples.time != NO_TIME) if (clock == NO_TIME).any() else samples


def _times(rows: Rows, cycles: Cycles, places: CyclePlaces, is_real: bool) -> list[tuple[str, pl.Series]]:
    if is_real:
        return [("time", pl.Series(cycles.time / MICROSECONDS))]
    return [] if rows.times is None else [("time", pl.Series(rows.times[places.last_rows]))]
