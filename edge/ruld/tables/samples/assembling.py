"""Turns a frame of samples into a frame of cycles.

Measurements are summed up over each cycle. Labels, events and attributes are not: a cycle takes the last.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec import structs

from ruld.cycles import Assembler, Cycles, Samples
from ruld.cycles.samples import MICROSECONDS, changes, latest
from ruld.domain.cycle_rule import CycleRule
from ruld.tables.samples.clocks import NO_TIME, sample_clock
from ruld.tables.samples.counting import HOW_TO_COUNT, counted_samples
from ruld.tables.samples.placing import CyclePlaces
from ruld.tables.schema.column import Column
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.roles import Role
from ruld.tables.table import listed

BLIP_STEPS = 5  # a meter that falls by more of its usual steps than this, and is back at once, has not moved


class _Tag(NamedTuple):
    name: str
    rows: np.ndarray
    values: np.ndarray


def assemble(frame: Frame, rule: CycleRule) -> tuple[Frame, CycleRule, bool]:
    """Also gives the rule with its counter's name, and whether each cycle had just one sample anyway."""
    counter, counters = frame.column(Role.CYCLE), frame.counters
    rule = structs.replace(
        rule, counter=counter.name if counter else frame.layout.cycle_column or rule.counter
    )
    if counter is None and rule.follows_counter:
        counters = counted_samples(frame, rule)
    clock, is_real = sample_clock(frame, counters, rule)
    tags = [_samples_of(each, frame) for each in frame.having(Role.CHANNEL)]
    most_samples = max((len(each.rows) for each in tags), default=0)
    if counter or counters is not None:
        tags.append(_counter_samples(counter or Column(rule.counter, pl.Series(counters)), frame, clock))
    channels, cycles = _cycles(frame, tags, clock, rule)

    why = {each.name: each.why for each in frame.having(Role.CHANNEL)}
    made = [
        Column(rule.counter, pl.Series(cycles.number), role=Role.CYCLE, why=counter.why if counter else "")
    ]
    made += [
        Column(name, pl.Series(values), role=Role.CHANNEL, why=why.get(name, "by --feed-config"), held=held)
        for name, values, held in zip(channels, cycles.values.T, cycles.held.T, strict=True)
    ]
    places = CyclePlaces(frame, clock, cycles, rule)
    times = cycles.time / MICROSECONDS if is_real else frame.times
    times = times if is_real or times is None else times[places.last_rows]
    rows = frame.rows[places.last_rows]
    columns = (*made, *places.carried())
    of_cycles = replace(frame, rows=rows, engine=cycles.engine, times=times, elapsed=None, columns=columns)
    is_default = rule == CycleRule(counter=rule.counter) and not frame.request.feed.measures
    return places.with_events(of_cycles), rule, is_default and most_samples <= len(cycles.time)


def _cycles(
    frame: Frame, tags: list[_Tag], clock: np.ndarray, rule: CycleRule
) -> tuple[tuple[str, ...], Cycles]:
    request = frame.request
    assembler = Assembler(rule, [each.name for each in tags], request.feed.measures)
    if assembler.lacks:
        advice = HOW_TO_COUNT if assembler.lacks == [rule.counter] else "Check --running"
        if request.trained_rule and not request.given_rule:
            advice = "Give it that name with --rename, or if the rows are cycles already, pass --every row"
        raise frame.refusal(f"there is no {listed(assembler.lacks)}, and a cycle is {rule}. {advice}", True)
    if not tags:
        raise frame.refusal("there are no samples of a measurement that is in use", with_names=True)
    at = np.concatenate([each.rows for each in tags])
    tag = np.repeat(np.arange(len(tags), dtype=np.int16), [len(each.rows) for each in tags])
    samples = Samples(frame.engine[at], clock[at], tag, np.concatenate([each.values for each in tags]))
    cycles = assembler.whole(samples.take(samples.time != NO_TIME) if (clock == NO_TIME).any() else samples)
    if not len(cycles.time):
        states = [listed(each.coded[0]) for each in frame.controls if each.is_text]
        hint = f'. For a state in words ({states[0]}), pass --running "TAG == WORD"' if states else ""
        raise frame.refusal(f"there is no finished cycle, where a cycle is {rule}{hint}")
    if len(idle := np.setdiff1d(np.arange(len(frame.engines)), cycles.engine)):
        frame.warn(f"engines with no finished cycle are left out: {listed([frame.engines[n] for n in idle])}")
    ends = np.full(len(frame.engines), NO_TIME)
    ends[cycles.engine] = cycles.time  # each engine's last stands
    if late := np.unique(frame.rows[clock > ends[frame.engine]]).size:
        request.account.left_out["after their engine's last finished cycle"] += late
    return assembler.channels, cycles


def _samples_of(column: Column, frame: Frame) -> _Tag:
    """In a wide table an empty cell is no sample. `Bad` or `NaN` is a sample with no value."""
    running = frame.request.running
    by_word = running is not None and isinstance(running.operand, str) and column in frame.controls
    values = column.values(keep_words=by_word)
    if column.rows is not None or not np.isnan(values).any():
        return _Tag(column.name, column.places, values)
    at = np.flatnonzero(~np.isnan(values) | (column.text != "").to_numpy())
    return _Tag(column.name, at, values[at])


def _counter_samples(column: Column, frame: Frame, clock: np.ndarray) -> _Tag:
    """Only where it changes, and not where it drops for a moment, as a meter does while its PLC starts."""
    rows, values = column.places, column.numbers
    known = np.flatnonzero(~np.isnan(values) & (clock[rows] != NO_TIME))
    known = known[np.lexsort((clock[rows[known]], frame.engine[rows[known]]))]
    known = known[changes(values[known]) | changes(frame.engine[rows[known]])]
    rows, values = rows[known], values[known]
    steps, engine = np.diff(values), frame.engine[rows]
    usual = np.median(steps[steps > 0]) if (steps > 0).any() else np.inf
    is_blip = np.zeros(len(values), bool)
    is_blip[1:-1] = (
        (steps[:-1] < -BLIP_STEPS * usual) & (values[2:] >= values[:-2]) & (engine[2:] == engine[:-2])
    )
    if is_blip.any():
        frame.warn(f"{column.name!r} drops for a moment and returns, which is passed over", rows[is_blip])
    return _Tag(column.name, rows, values[latest(~is_blip)])
