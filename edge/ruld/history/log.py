"""One engine's input as it counts now, after its corrections.

No correction moves or deletes anything, so each can be undone. `forget` and `rename` hide all that the id
had until then, and `rename` shows it under the new id. What comes later to the old id is a new engine.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from ruld.domain.readings import NO_CYCLE, Event, Reading, Source
from ruld.history.lives import Arrivals, ArrivedEvent, Derivation, DerivedLife, derive_lives
from ruld.history.lives.arrivals import exact_repeats, fingerprints
from ruld.history.records import SERIAL_STRIDE, LoggedEvent, LogSource

HIDING = ("forget", "rename")
LARGEST_SERIAL = 2**63 - 1


def not_undone(events: list[LoggedEvent]) -> list[LoggedEvent]:
    undone = {serial for each in events for serial in each.undoes}
    return [each for each in events if each.serial not in undone]


def hidings(events: list[LoggedEvent]) -> list[LoggedEvent]:
    """Of an id's events, each `forget` and `rename` of that id which still stands."""
    return [each for each in not_undone(events) if each.event.kind in HIDING and each.source is None]


def now_called(source: LogSource, name: str, since: int) -> str:
    """The id that has what `name` had at that serial, or that forgot it."""
    for each in hidings(source.events(name)):
        if each.serial > since:
            return now_called(source, each.event.to, each.serial) if each.event.to else name
    return name


class EngineLog:
    """A snapshot. Its rows are in order of arrival."""

    def __init__(self, source: LogSource, name: str, max_gap: int) -> None:
        self.name, self._source, self._max_gap = name, source, max_gap
        self.own_events = source.events(name)
        shown = list(self._shown(name, self.own_events, LARGEST_SERIAL))
        self.names = [part for part, *_ in shown]
        keys, positions = [], []
        for part, since, until, _ in shown:
            stored = source.keys(part)
            positions.append(np.flatnonzero((stored["serial"] > since) & (stored["serial"] < until)))
            keys.append(stored[positions[-1]] if len(positions[-1]) < len(stored) else stored)
        self.keys = np.concatenate(keys) if keys[1:] else keys[0]
        self.positions = np.concatenate(positions)
        self.parts = np.repeat(np.arange(len(keys)), [len(each) for each in keys])
        if (np.diff(self.keys["serial"]) < 0).any():
            order = np.argsort(self.keys["serial"], kind="stable")
            self.keys, self.positions, self.parts = (
                self.keys[order],
                self.positions[order],
                self.parts[order],
            )
        self.serials = np.ascontiguousarray(self.keys["serial"])
        self.all_events = sorted((each for *_, events in shown for each in events), key=lambda e: e.serial)
        self.undone = {serial for each in self.own_events + self.all_events for serial in each.undoes}

    def __len__(self) -> int:
        return len(self.serials)

    def with_event(self, entry: LoggedEvent) -> "EngineLog":
        """As it would be after one more event, which is no correction."""
        longer = copy(self)
        longer.own_events, longer.all_events = [*self.own_events, entry], [*self.all_events, entry]
        for outdated in ("events", "derivation"):
            vars(longer).pop(outdated, None)
        return longer

    def _shown(
        self, name: str, events: list[LoggedEvent], until: int
    ) -> Iterator[tuple[str, int, int, list[LoggedEvent]]]:
        """Each id that adds to this engine, between which serials, and with which events."""
        since = max((each.serial for each in hidings(events) if each.serial < until), default=-LARGEST_SERIAL)
        yield name, since, until, [each for each in events if since < each.serial < until]
        for each in not_undone(events):
            if each.source is not None and each.event.kind == "rename" and since < each.serial < until:
                yield from self._shown(each.source, self._source.events(each.source), each.serial)

    @cached_property
    def events(self) -> list[LoggedEvent]:
        """Those that shape lives, in the order of `derivation.places`."""
        standing = [each for each in self.all_events if not each.spent and each.serial not in self.undone]
        shaping = [
            each for each in standing if each.event.kind not in (*HIDING, "undo") and not each.first_life
        ]
        return sorted(shaping, key=lambda each: each.after)

    @cached_property
    def derivation(self) -> Derivation:
        arrived = self.serials.searchsorted([each.after for each in self.events], "right").tolist()
        events = [
            ArrivedEvent(_with_place(each), after, each.received, each.retained, each.echo)
            for each, after in zip(self.events, arrived, strict=True)
        ]
        first = {each.event.component: each.first_life for each in self.all_events if each.first_life}
        keys, imported = self.keys, self.keys["source"] == Source.IMPORTED
        came_first = (self.serials % SERIAL_STRIDE > 0) & (keys["source"] <= Source.IMPORTED)
        counters, times = np.ascontiguousarray(keys["counter"]), np.ascontiguousarray(keys["time"])
        received, numbered = (
            np.where(came_first, -np.inf, keys["received"]),
            keys["source"] == Source.NUMBERED,
        )
        arrivals = Arrivals(counters, times, received, keys["fingerprint"], imported, numbered)
        return derive_lives(arrivals, events, self._max_gap, first)

    @cached_property
    def _remnants(self) -> set[int]:
        return {serial for each in self.all_events for serial in each.remnants}

    @property
    def is_pruned(self) -> bool:
        return any(each.first_life or each.remnants for each in self.all_events)

    def is_remnant(self, life: DerivedLife) -> bool:
        """Whether it has been pruned, and only holds its place."""
        return len(life.rows) > 0 and self._remnants.issuperset(self.serials[life.rows[[0, -1]]].tolist())

    def repeats_among(self, new: Sequence[Reading]) -> np.ndarray:
        prints = reading_fingerprints(new)
        keys = self.keys[np.isin(self.keys["fingerprint"], prints)]
        counters = np.append(keys["counter"], np.array([each.cycle for each in new], np.int64))
        times = np.append(keys["time"], np.array([each.stated_time for each in new], float))
        numbered = np.append(keys["source"], [each.source for each in new]) == Source.NUMBERED
        arrivals = Arrivals(counters, times, times, np.append(keys["fingerprint"], prints), numbered=numbered)
        return exact_repeats(arrivals)[len(keys) :]

    def readings(self, rows: np.ndarray) -> list[Reading]:
        if len(self.names) == 1:
            return self._source.readings(self.name, self.keys[rows], self.positions[rows])
        found: dict[int, Reading] = {}
        for part, name in enumerate(self.names):
            own = rows[self.parts[rows] == part]
            found |= zip(
                own.tolist(), self._source.readings(name, self.keys[own], self.positions[own]), strict=True
            )
        return [found[row] for row in rows.tolist()]


def _with_place(entry: LoggedEvent) -> Event:
    if entry.moment is not None:
        return replace(entry.event, cycle=NO_CYCLE, time=entry.moment)
    return entry.event if entry.cycle is None else replace(entry.event, cycle=entry.cycle)


def reading_fingerprints(readings: Sequence[Reading]) -> np.ndarray:
    prints, alike = np.zeros(len(readings), np.uint32), defaultdict(list)
    for row, reading in enumerate(readings):
        alike[len(reading.numbers)].append(row)
    for size, rows in alike.items():
        numbers = np.frombuffer(b"".join([readings[row].numbers for row in rows]), "<f8")
        prints[rows] = fingerprints(numbers.reshape(len(rows), size // 8))
    return prints
