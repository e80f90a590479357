"""Turns a table of samples into a table of cycles, through the daemon's own assembler.

Measurements are summed up over each cycle. Labels, events and attributes are not: a cycle takes the last.
The result is then read as any other table is.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from msgspec import structs

from ruld.cycles import Assembler, Cycles, Measure, Samples
from ruld.cycles.samples import MICROSECONDS, changes, latest
from ruld.domain.cycle_rule import Condition, CycleRule
from ruld.errors import UserError
from ruld.tables.cells import STATUS
from ruld.tables.clocks import NO_TIME, sample_clock
from ruld.tables.columns import called, usual
from ruld.tables.conditions import holds, is_switch, sample_values
from ruld.tables.counting import HOW_TO_COUNT, time_order
from ruld.tables.layout import EVERY_ROW, Layout
from ruld.tables.numbers import why_unreadable
from ruld.tables.placing import CyclePlaces
from ruld.tables.request import Request
from ruld.tables.roles import LABELS, USUAL_NAMES, Role, may_tell_outcome, why_no_feature
from ruld.tables.rows import Rows, report_statuses
from ruld.tables.table import WIDTH, Table, listed, quoted
from ruld.tables.tags import TagSeries, long_series, wide_series

FAILED_HERE = "failed here"  # the column that says whether --fails-at held in a cycle
SHORTEST_CLOCK = 20  # samples; in fewer, a measurement may rise evenly by chance
_NO_WORDS = pl.DataFrame(schema={"at": pl.Int64, "text": pl.String})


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
    layout, source = request.layout, rows.table.source
    series = wide_series(rows) + (long_series(rows, request) if Role.TAG in rows.roles else [])
    names = [each.name for each in series]
    counter = rows.name(Role.CYCLE) or _counter_tag(names, request)
    if rows.counters is None and counter is None and rule.follows_counter and not request.feed.tags:
        rows = replace(rows, counters=_counted(rows, rule, layout))
    rule = structs.replace(rule, counter=counter or rule.counter)
    clock, is_real = sample_clock(rows, rule)
    running = _named(series, rule.running and Condition.parse(rule.running).tag)
    failure = layout.failure_condition
    criterion = _named(series, failure and failure.tag)
    if failure and not criterion and not request.feed.tags:
        raise UserError(
            f"{source} has no {quoted(failure.tag)}, which --fails-at names. It has {listed(names, 40)}"
        )

    kept = [running, _named(series, counter)]
    measured, carried, ignored = _sort_out(rows, series, kept, request)
    if failure and criterion and is_switch(failure):
        measured = [each for each in measured if each is not criterion or each is running]
    by_word = bool(rule.running and isinstance(Condition.parse(rule.running).operand, str))
    tags = [
        replace(each, numbers=sample_values(each.numbers, each.words, by_word and each is running))
        for each in measured
    ]
    if rows.counters is not None:
        tags.append(_counter_series(rows, rows.counters, clock, rule.counter))
    measures = request.feed.measures
    if failure and criterion and not is_switch(failure):
        hits = holds(failure, criterion.numbers, criterion.words)
        tags.append(TagSeries(FAILED_HERE, criterion.rows, hits, _NO_WORDS))
        measures += (Measure(FAILED_HERE, FAILED_HERE, "max"),)
    assembler = Assembler(rule, [each.name for each in tags], measures)
    if assembler.lacks:
        advice = HOW_TO_COUNT if assembler.lacks == [rule.counter] else "Check --running"
        if request.trained_rule and not request.given_rule:
            advice = "Give it that name with --rename, or if the rows are cycles already, pass --every row"
        raise UserError(
            f"{source} has no {listed(assembler.lacks)}, and a cycle is {rule}. {advice}. "
            f"It has {listed(names, 40)}"
        )
    cycles = assembler.whole(_samples(rows, tags, clock))
    if not len(cycles.time):
        words = (
            f" ({quoted(running.name)} holds {listed(list(running.statuses))})"
            if running and running.statuses
            else ""
        )
        raise UserError(f"{source} holds no finished cycle, where a cycle is {rule}{words}")

    places = CyclePlaces(rows, clock, cycles, rule)
    columns = [("cycle", pl.Series(cycles.number)), *_times(rows, cycles, places, is_real)]
    columns += [
        (name, pl.Series(values)) for name, values in zip(assembler.channels, cycles.values.T, strict=True)
    ]
    if failure and criterion and is_switch(failure):
        hits = criterion.rows[holds(failure, criterion.numbers, criterion.words) == 1]
        columns.append(
            (FAILED_HERE, pl.Series(np.isin(np.arange(len(cycles.time)), places.ended_by(hits)) * 1.0))
        )
    if failure and criterion:
        fails_at = f"{FAILED_HERE} {'==' if is_switch(failure) else '>='} 1"
        layout = replace(layout, fails_at=fails_at, ignore=(*layout.ignore, FAILED_HERE))
    frame, names_after, order = places.table(columns, carried, layout)
    return Assembled(
        table=Table.of(
            source, names_after, iter([frame.with_columns(pl.lit(len(names_after)).alias(WIDTH))])
        ),
        layout=replace(layout.for_cycles(), feed_config=None),
        rule=rule,
        is_plain=rule.follows_counter
        and not rule.every_count
        and not (measures or rule.settle_seconds)
        and all(len(each.rows) <= len(cycles.time) for each in measured),
        counter=counter,
        held={name: held[order] for name, held in zip(assembler.channels, cycles.held.T, strict=True)},
        ignored=ignored,
        tags=names + (rows.words[Role.TAG].distinct if Role.TAG in rows.words else []),
    )


def _named(series: Sequence[TagSeries], name: str | None) -> TagSeries | None:
    return next((series[at] for at in called([each.name for each in series], name)), None)


def _counter_tag(names: Sequence[str], request: Request) -> str | None:
    given = request.layout.cycle_column
    found = called(names, given or request.wanted.cycle_column) or (
        [] if given else usual(names, USUAL_NAMES[Role.CYCLE][:4], ())
    )
    return names[found[0]] if found else given


def _counted(rows: Rows, rule: CycleRule, layout: Layout) -> np.ndarray | None:
    """A counter for rows that have none: the scans of a long table, or the rows of an engine's own file."""
    by_scan = layout.every == EVERY_ROW and rows.times is not None
    if not (by_scan or (layout.file_per_engine and Role.TAG not in rows.roles and rule.every_count)):
        return None
    order = time_order(rows)
    starts, counters = changes(rows.engine[order]), np.empty(len(order))
    counted = (
        np.cumsum(starts | changes(rows.times[order]))
        if by_scan and rows.times is not None
        else np.arange(len(order))
    )
    counters[order] = counted - counted[latest(starts)] + by_scan
    return counters


def _sort_out(
    rows: Rows, series: Sequence[TagSeries], kept: Sequence[TagSeries | None], request: Request
) -> tuple[list[TagSeries], list[tuple[str, np.ndarray, pl.Series]], dict[str, str]]:
    """The series that are measured; the name, rows and cells of those that are carried; and the unused."""
    layout, wanted, every_row = request.layout, request.wanted, np.arange(len(rows.engine))
    carried = [(rows.table.names[rows.roles[role]], every_row, cells) for role, cells in rows.cells.items()]
    carried += [
        (rows.table.names[at], every_row, cells)
        for at, cells in rows.flags.items()
        if at not in rows.roles.values()
    ]
    ignored = {rows.table.names[at]: "text" for at in rows.text_columns}
    labels = [getattr(layout, role.value) for role in LABELS]
    measured, statuses = [], Counter[str]()
    for each in series:
        name = each.name

        def among(names: Sequence[str | None], name: str = name) -> bool:
            return any(called([name], other) for other in names)

        is_text = 2 * np.isnan(sample_values(each.numbers, each.words, False)[each.words["at"]]).sum() > len(
            each.rows
        )
        is_named = among([*wanted.channels, *layout.trust, *request.feed.tags])
        if any(each is other for other in kept):
            if not is_text:
                _refuse_unreadable(each, rows)
            measured.append(each)
        elif among(layout.ignore):
            ignored[name] = "ignored"
        elif among([*wanted.attributes, *labels]) or (
            not is_named and (why_no_feature(name) or (is_text and may_tell_outcome(name)))
        ):
            carried.append((name, each.rows, each.cells()))
        elif not is_named and (is_text or _is_clock(each, rows)):
            ignored[name] = "text" if is_text else "a clock"
        elif is_named or request.reads_all:
            _refuse_unreadable(each, rows)
            measured.append(each)
            if Role.TAG in rows.roles:
                statuses += each.statuses
    report_statuses(rows.table.source, statuses)
    return measured, [each for each in carried if each[0] not in ("engine", "cycle", "time")], ignored


def _refuse_unreadable(series: TagSeries, rows: Rows) -> None:
    for at, text in series.words.filter(~pl.col("text").str.contains(STATUS)).head(1).iter_rows():
        problem = f"{quoted(text)}, of {quoted(series.name)}, {why_unreadable(text)}"
        raise rows.fault(series.rows[at], Role.VALUE, problem)


def _is_clock(series: TagSeries, rows: Rows) -> bool:
    """Whether it rises by one step from sample to sample, as a row number or a test's seconds do."""
    at = series.rows[:5000]
    steps = np.diff(series.numbers[:5000][rows.engine[at] == rows.engine[at[:1]]])
    return len(steps) >= SHORTEST_CLOCK and steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-6, atol=0)


def _counter_series(rows: Rows, counters: np.ndarray, clock: np.ndarray, name: str) -> TagSeries:
    """Only where it changes."""
    new = changes(counters) | changes(rows.engine)
    new[1:] |= (clock[1:] < clock[:-1]) | (clock[:-1] == NO_TIME)
    at = np.flatnonzero(new & ~np.isnan(counters))
    return TagSeries(name, at, counters[at], _NO_WORDS)


def _samples(rows: Rows, tags: Sequence[TagSeries], clock: np.ndarray) -> Samples:
    at = np.concatenate([each.rows for each in tags])
    tag = np.repeat(np.arange(len(tags), dtype=np.int16), [len(each.rows) for each in tags])
    samples = Samples(rows.engine[at], clock[at], tag, np.concatenate([each.numbers for each in tags]))
    return samples.take(samples.time != NO_TIME) if (clock == NO_TIME).any() else samples


def _times(rows: Rows, cycles: Cycles, places: CyclePlaces, is_real: bool) -> list[tuple[str, pl.Series]]:
    if is_real:
        return [("time", pl.Series(cycles.time / MICROSECONDS))]
    return [] if rows.times is None else [("time", pl.Series(rows.times[places.last_rows]))]
