"""Where cycles begin and end, and which of their time counts.

The line is walked in steps, from each instant with a sample to the next. Steps with one key are a span:
a cycle, or the idle time between two. Only a sample ends a cycle, never the passing of time, so a source
that has died makes none. While the source is offline, or the running tag or the counter is bad, the cycle
goes on but nothing counts.
"""

from typing import NamedTuple

import numpy as np

from ruld.cycles.line import Line, TagSeries
from ruld.cycles.samples import MICROSECONDS, changes, latest
from ruld.cycles.state import NEVER, NO_KEY
from ruld.domain.cycle_rule import CycleRule

LEAST_PATIENCE, FIRST_PATIENCE = 3600 * MICROSECONDS, 30 * 86_400 * MICROSECONDS  # with an open cycle
ROUNDING = 1e-9  # so that 0.3 on the counter is three times 0.1


class Windows(NamedTuple):
    """The stretches of the line that count."""

    start: np.ndarray
    stop: np.ndarray
    span: np.ndarray


class Spans(NamedTuple):
    engine: np.ndarray
    number: np.ndarray
    began: np.ndarray
    sampled: np.ndarray
    is_cycle: np.ndarray  # or would be, if it ended now
    first: np.ndarray  # for each engine, the span that was open before
    last: np.ndarray  # and the one that is open now
    is_run: np.ndarray  # from a start to a stop, whether or not it lasted long enough to be a cycle


class Controls(NamedTuple):
    """None where the engines have no such tag."""

    running: TagSeries | None  # 1, 0 or NaN
    counter: TagSeries | None
    online: TagSeries | None


class _Steps(NamedTuple):
    at: np.ndarray
    engine: np.ndarray
    first: np.ndarray  # each engine's carried step
    length: np.ndarray
    running: np.ndarray  # 1, 0 or NaN
    counter: np.ndarray
    active: np.ndarray
    idle: np.ndarray  # known not to run
    ticks: np.ndarray  # how far the clock moves
    clock: np.ndarray


def cut(
    rule: CycleRule,
    line: Line,
    before: np.ndarray,
    instants: np.ndarray,
    controls: Controls,
) -> tuple[Spans, Windows, np.ndarray]:
    """Also returns each engine's position after these instants, but for `until`."""
    expiries = [course.at[np.isnan(course.value)] for course in controls if course]
    places = merged([line.carried, line.ends, instants, *expiries])
    steps = _steps(rule, line, before, places, controls)
    if rule.every_seconds:
        places = merged([places, *_period_ends(steps, rule.period)])
        steps = _steps(rule, line, before, places, controls)
    time = steps.at - line.offsets[steps.engine]

    is_running = _as_last_known(steps.running, steps.first, before["running"])
    key = _keys(rule, steps, is_running, before["key"])
    begins = changes(key)
    begins[steps.first] = True
    starts, span = np.flatnonzero(begins), np.cumsum(begins) - 1

    ready = time + round(rule.settle_seconds * MICROSECONDS)
    ready[steps.first] = before["ready"]
    ready = ready[latest(begins | changes(is_running))]
    counted = np.where(steps.active, np.maximum(steps.length - np.maximum(ready - time, 0), 0), 0)

    has_sample = np.zeros(len(places), bool)
    has_sample[np.searchsorted(places, instants)] = True
    sampled = np.where(has_sample & steps.active & (steps.length > 0), time, NEVER)
    sampled[steps.first] = before["sampled"]
    count = np.where(counted > 0, steps.counter, np.nan)
    count[steps.first] = before["counter"]

    first, stops = span[steps.first], np.append(starts[1:], len(places)) - 1
    last = np.append(first[1:], len(starts)) - 1
    state = before[steps.engine[starts]]
    state["key"], state["sampled"] = key[starts], np.maximum.reduceat(sampled, starts)
    state["began"], state["counted"] = time[starts], np.add.reduceat(counted, starts)
    state["began"][first] = before["began"]
    state["counted"][first] += before["counted"]
    state["counter"] = count[latest(begins | ~np.isnan(count))[stops]]
    state["running"], state["ready"], state["clock"] = is_running[stops], ready[stops], steps.clock[stops]

    is_cycle = (state["key"] != NO_KEY) & (state["counted"] > 0) & (state["sampled"] != NEVER)
    earlier, engine = np.cumsum(is_cycle) - is_cycle, steps.engine[starts]
    state["made"] += earlier - earlier[first][engine]
    number = state["key"]
    if not (rule.follows_counter or rule.every_seconds):
        number = np.where(np.isnan(state["counter"]), state["made"] + 1, state["counter"]).astype(np.int64)
    is_run = (state["key"] != NO_KEY) & (rule.running is not None and not rule.every_seconds)
    spans = Spans(engine, number, state["began"], state["sampled"], is_cycle, first, last, is_run)
    after, lengths = state[last], np.where(is_cycle, np.diff(state["began"], append=0), 0)
    lengths[last] = 0
    after["longest"] = np.maximum(before["longest"], np.maximum.reduceat(lengths, first))
    after["overdue"] = _overdue(rule, steps, stops[last], after)
    return spans, _windows(steps.at + steps.length, counted, span), after


def _overdue(rule: CycleRule, steps: _Steps, newest: np.ndarray, after: np.ndarray) -> np.ndarray:
    """An idle engine is watched. One whose counter or running tag has stuck, or gone bad, is not."""
    patience = np.where(
        after["longest"] > 0, np.maximum(3 * after["longest"], LEAST_PATIENCE), FIRST_PATIENCE
    )
    due = np.where(steps.active[newest], -NEVER if rule.every_seconds else after["began"] + patience, NEVER)
    return np.where(steps.idle[newest], -NEVER, due)


def merged(places: list[np.ndarray]) -> np.ndarray:
    together = np.sort(np.concatenate(places))
    return together[changes(together)]


def _steps(
    rule: CycleRule,
    line: Line,
    before: np.ndarray,
    at: np.ndarray,
    controls: Controls,
) -> _Steps:
    first, engine = np.searchsorted(at, line.carried), line.engine(at)
    length = np.diff(at, append=at[-1])
    length[first] = length[first - 1] = 0
    (running, counter, online), unstated = controls, np.nan if rule.running else 1.0
    is_running = running.value[running.holding(at)] if running else np.full(len(at), unstated)
    count = counter.value[counter.holding(at)] if counter else np.full(len(at), np.nan)
    active = (is_running == 1) & ~np.isnan(count) if rule.follows_counter else is_running == 1
    is_online = online.value[online.holding(at)] != 0 if online else True
    active, idle = active & is_online, (is_running == 0) & is_online
    ticks = length * active if rule.running else length
    clock = np.cumsum(ticks) - ticks
    clock += (before["clock"] - clock[first])[engine]
    return _Steps(at, engine, first, length, is_running, count, active, idle, ticks, clock)


def _period_ends(steps: _Steps, period: int) -> list[np.ndarray]:
    """The first and last within each step. Periods between those hold no sample, so they are no cycles."""
    to_first, from_last = period - steps.clock % period, (steps.clock + steps.length) % period
    crossing = to_first < steps.ticks
    return [(steps.at + to_first)[crossing], (steps.at + steps.length - from_last)[crossing]]


def _as_last_known(values: np.ndarray, first: np.ndarray, before: np.ndarray) -> np.ndarray:
    values = values.copy()
    values[first] = before
    return values[latest(~np.isnan(values))].astype(np.int64)


def _keys(rule: CycleRule, steps: _Steps, is_running: np.ndarray, before: np.ndarray) -> np.ndarray:
    if rule.every_seconds:
        key = (steps.clock // rule.period + 1).astype(float)
    elif rule.every_count:
        key = np.minimum(np.floor(steps.counter / rule.every_count + ROUNDING) + 1, 2**53 - 1)
    else:
        key = np.where(is_running, 1.0, NO_KEY) if rule.running else np.floor(steps.counter)
    return _as_last_known(key, steps.first, before)


def _windows(stop: np.ndarray, counted: np.ndarray, span: np.ndarray) -> Windows:
    counts = np.flatnonzero(counted)
    start, stop, span = stop[counts] - counted[counts], stop[counts], span[counts]
    opens = changes(span)
    opens[1:] |= start[1:] != stop[:-1]
    return Windows(start[opens], stop[np.roll(opens, -1)], span[opens])
