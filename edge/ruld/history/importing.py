"""Lives that were recorded elsewhere, as entries for a log: from a table, or from an older journal.

It only adds. What the log already holds wins, so a second run changes nothing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ruld.domain.lives import Origin
from ruld.domain.readings import NO_CYCLE, Event, Reading, Source, Unusable
from ruld.history.lives import DerivedLife, FirstLife
from ruld.history.lives.arrivals import ADJACENT
from ruld.history.log import EngineLog, reading_fingerprints
from ruld.history.records import LoggedEvent, LogStore

COMPARED_READINGS = 5  # to recognise a life that has no times


class RecordedLife(Struct):
    number: int
    origin: Origin
    readings: list[Reading]  # in order
    events: Sequence[Event] = ()


@dataclass
class Added:
    engines: int = 0
    readings: int = 0
    events: int = 0
    repeats: int = 0
    conflicts: int = 0  # rows whose cycle the journal holds with other values
    refused: dict[str, str] = field(default_factory=dict)  # why, by engine

    def include(self, more: "Added") -> None:
        for name, value in vars(more).items():
            setattr(
                self, name, getattr(self, name) | value if name == "refused" else getattr(self, name) + value
            )


def add_lives(
    store: LogStore,
    log: EngineLog,
    lives: Sequence[RecordedLife],
    max_gap: int,
    added: Added,
    now: float = np.inf,
) -> None:
    """Raises Unusable, having changed nothing, if they do not fit the log."""
    homes = [_recognise(log, life) for life in lives] if len(log) else [None] * len(lives)
    twins = [_twins(log, home, life) for home, life in zip(homes, lives, strict=True)]
    known = [row for rows in twins for row in rows]
    earlier = _how_many_came_first(log, lives, known, max_gap)
    fresh_serials = iter(range(int(log.serials[0]) - earlier, int(log.serials[0])) if earlier else ())
    serials: list[list[int]] = []
    new: dict[int, Reading] = {}
    for life, rows in zip(lives, twins, strict=True):
        serials.append([])
        for reading, row in zip(life.readings, rows, strict=True):
            if row < 0:
                new[serial := next(fresh_serials, None) or store.next_serial()] = reading
            serials[-1].append(serial if row < 0 else int(log.serials[row]))
        if stored := [(reading, row) for reading, row in zip(life.readings, rows, strict=True) if row >= 0]:
            ours = log.readings(np.array([row for _, row in stored]))
            same = sum(map(_alike, (reading for reading, _ in stored), ours))
            added.repeats, added.conflicts = added.repeats + same, added.conflicts + len(stored) - same
    store.add_readings(log.name, list(new), list(new.values()))
    added.readings += len(new)

    # Where pruned lives left gaps in the numbers, the newest keeps its own, since that one is published.
    number = max(lives[0].number, lives[-1].number - len(lives) + 1)
    if not len(log) and (first := FirstLife(number, lives[0].origin)) != FirstLife():
        serial = store.next_serial()
        store.add_event(log.name, LoggedEvent(serial, Event("restart"), 0, serial, first_life=first))
    for at, event, after in _events(lives, serials):
        home, serial = homes[at], store.next_serial()
        if event.kind == "restart":
            is_known = home is not None and not home.is_open
        elif home:
            of_parts = [each.event for each in log.events if each.event.component]
            is_known = any(_same_event(event, each) for each in (*home.events, *of_parts))
        else:
            is_known = not lives[at].readings and any(
                _same_event(event, e) for life in log.derivation.lives for e in life.events
            )
        if not is_known:
            is_ahead = event.time is not None and event.time > now and event.cycle == NO_CYCLE
            received = now if is_ahead else np.inf
            store.add_event(
                log.name, LoggedEvent(serial, event, received, serial if after is None else after)
            )
            added.events += event.kind != "restart"


def _events(
    lives: Sequence[RecordedLife], serials: list[list[int]]
) -> Iterator[tuple[int, Event, int | None]]:
    """Each life's events, with the serial of the reading after which they would have been sent."""
    for at, life in enumerate(lives):
        following = next((n for n in range(at + 1, len(lives)) if lives[n].readings), None)
        before = next((serials[n][-1] for n in reversed(range(at + 1)) if serials[n]), None)
        if before is None and following is not None:
            before = serials[following][0] - 1
        if not life.readings:
            yield from ((at, event, before) for event in life.events)
            continue
        last = life.readings[-1]
        restarts = following is not None and lives[following].readings[0].cycle <= last.cycle
        has_ending = any(event.ends_life and not event.component for event in life.events)
        if (
            following is not None
            and not has_ending
            and lives[following].origin is Origin.EVENT
            and following == at + 1
        ):
            yield at, Event("overhaul", last.cycle, time=last.stated_time), before
        elif restarts or (
            following is not None and all(e.kind == "retire" for e in life.events if e.ends_life)
        ):
            yield at, Event("restart", last.cycle, time=last.stated_time), before
        for event in life.events:
            is_early = event.ends_life and not event.component and event.cycle < last.cycle - ADJACENT
            if restarts and following is not None and is_early:
                yield at, replace(event, time=None), serials[following][0]  # it only explains the restart
            elif event.time is None and event.cycle <= last.cycle + ADJACENT:
                near = min(life.readings, key=lambda reading: abs(reading.cycle - event.cycle))
                yield at, replace(event, time=near.stated_time), before
            else:
                yield at, event, before


def _same_event(one: Event, other: Event) -> bool:
    same_place = one.cycle == other.cycle != NO_CYCLE or (one.time is not None and one.time == other.time)
    return (one.kind, one.sensor, one.component) == (other.kind, other.sensor, other.component) and same_place


def _alike(one: Reading, other: Reading) -> bool:
    if len(set(reading_fingerprints([one, other]))) == 1:
        return True
    ours = dict(zip(one.names, one.unpack(), strict=True))
    shared = [(ours[n], v) for n, v in zip(other.names, other.unpack(), strict=True) if n in ours]
    these, those = np.reshape(shared, (-1, 2)).T
    # A table may have fewer digits than the live readings had.
    return bool(shared) and np.allclose(these, those, rtol=1e-5, atol=1e-4, equal_nan=True)


def _recognise(log: EngineLog, recorded: RecordedLife) -> DerivedLife | None:
    """The log's life that has some of the same readings."""
    counters = np.array([reading.cycle for reading in recorded.readings], np.int64)
    times = np.array([reading.stated_time for reading in recorded.readings], float)
    for life in sorted(log.derivation.lives, key=lambda life: life.number != recorded.number):
        _, theirs, ours = np.intersect1d(counters, life.counters, return_indices=True)
        apart = np.abs(times[theirs] - log.keys["time"][life.rows[ours]])
        if (apart < 0.001).any():
            return life
        theirs, ours = (each[np.isnan(apart)][:COMPARED_READINGS] for each in (theirs, ours))
        if any(map(_alike, (recorded.readings[row] for row in theirs), log.readings(life.rows[ours]))):
            return life
    return None


def _twins(log: EngineLog, home: DerivedLife | None, recorded: RecordedLife) -> list[int]:
    """For each reading, the log's row for the same cycle of the same life, or -1."""
    rows: dict[int, list[int]] = {}  # a counter that sticks has several
    for counter, row in zip(home.counters.tolist(), home.rows.tolist(), strict=True) if home else ():
        rows.setdefault(counter, []).append(row)
    # ruld's own numbers depend on what it had at the time, so such a cycle is known by its time.
    own = home.rows[log.keys["source"][home.rows] == Source.NUMBERED] if home else np.zeros(0, int)
    by_time = dict(zip(log.keys["time"][own].round(3).tolist(), own.tolist(), strict=True))
    found = [by_time.get(round(each.stated_time or 0, 3), -1) for each in recorded.readings]
    return [
        rows[each.cycle].pop(0) if row < 0 and rows.get(each.cycle) else row
        for each, row in zip(recorded.readings, found, strict=True)
    ]


def _how_many_came_first(
    log: EngineLog, lives: Sequence[RecordedLife], known: list[int], max_gap: int
) -> int:
    """How many of the new readings are from before all that the log has."""
    filled = [life for life in lives if life.readings]
    if not len(log) or not filled:
        return 0
    if (matches := np.flatnonzero(np.array(known) >= 0)).size:
        return int(matches[0])
    first, last, open_life = filled[0].readings[0], filled[-1], log.derivation.lives[-1]
    if first.stated_time is not None and not np.isnan(log.keys["time"]).any():
        return 0  # times order them
    if not len(open_life.rows) or filled[0].number > open_life.number:
        return 0
    if 0 < first.cycle - int(open_life.counters[-1]) <= max_gap:
        return 0
    if first.stated_time is not None and first.stated_time > log.keys["received"].max():
        return 0
    overlap = np.isin([reading.cycle for reading in last.readings], open_life.counters).any()
    if overlap and first.stated_time is None and not any(event.ends_life for event in last.events):
        raise Unusable("conflict", "the journal has the same cycles of its current life, with other values")
    return len(known)
