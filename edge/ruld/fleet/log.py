"""One engine's input as it counts now, after its corrections.

No correction moves or deletes anything, so each can be undone. `forget` and `rename` hide all that the id
had until then, and `rename` shows it under the new id. What comes later to the old id is a new engine.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from ruld.domain.readings import Reading
from ruld.fleet.records import SERIAL_STRIDE, LoggedEvent, LogSource
from ruld.lives import Arrivals, ArrivedEvent, Derivation, FirstLife, derive_lives
from ruld.lives.arrivals import fingerprints
from ruld.lives.order import find_repeats

HIDING = ("forget", "rename")
NEVER = 2**63 - 1


def not_undone(events: list[LoggedEvent]) -> list[LoggedEvent]:
    undone = {serial for each in events for serial in each.undoes}
    return [each for each in events if each.serial not in undone]


def hidings(events: list[LoggedEvent]) -> list[LoggedEvent]:
    """Of an id's events, each `forget` and `rename` of that id which still stands."""
    return [each for each in not_undone(events) if each.event.kind in HIDING and each.source is None]


class EngineLog:
    """A snapshot. Its rows are in order of arrival."""

    def __init__(self, source: LogSource, name: str, max_gap: int) -> None:
        self.name, self._source, self._max_gap = name, source, max_gap
        self.own_events = source.events(name)
        shown = list(self._shown(name, self.own_events, NEVER))
        self.names = [part for part, *_ in shown]
        keys, positions = [], []
        for part, since, until, _ in shown:
            stored = source.keys(part)
            positions.append(np.flatnonzero((stored["serial"] > since) & (stored["serial"] < until)))
            keys.append(stored[positions[-1]] if len(positions[-1]) < len(stored) else stored)
        self.keys, self._positions = np.concatenate(keys), np.concatenate(positions)
        self._parts = np.repeat(np.arange(len(keys)), [len(each) for each in keys])
        if (np.diff(self.keys["serial"]) < 0).any():
            order = np.argsort(self.keys["serial"], kind="stable")
            self.keys, self._positions, self._parts = (
                self.keys[order],
                self._positions[order],
                self._parts[order],
            )
        self.serials = np.ascontiguousarray(self.keys["serial"])
        self.all_events = sorted((each for *_, events in shown for each in events), key=lambda e: e.serial)
        self.undone = {serial for each in self.own_events + self.all_events for serial in each.undoes}

    def __len__(self) -> int:
        return len(self.serials)

    def _shown(
        self, name: str, events: list[LoggedEvent], until: int
    ) -> Iterator[tuple[str, int, int, list[LoggedEvent]]]:
        """Each id that adds to this engine, between which serials, and with which events."""
        since = max((each.serial for each in hidings(events) if each.serial < until), default=-NEVER)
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
        events = [
            ArrivedEvent(
                each.event if each.cycle is None else replace(each.event, cycle=each.cycle),
                int(np.searchsorted(self.serials, each.after, "right")),
                each.received,
                each.retained,
                each.echo,
            )
            for each in self.events
        ]
        first = next((each.first_life for each in reversed(self.all_events) if each.first_life), FirstLife())
        return derive_lives(self._arrivals(()), events, self._max_gap, first)

    def repeats_among(self, new: Sequence[Reading]) -> np.ndarray:
        return find_repeats(self._arrivals(new))[len(self) :]

    def _arrivals(self, new: Sequence[Reading]) -> Arrivals:
        def prints(rows: np.ndarray) -> np.ndarray:
            """`rows` are in order of arrival, unless all are stored."""
            stored = rows < len(self)
            return reading_fingerprints(
                self.readings(rows[stored]) + [new[r] for r in rows[~stored] - len(self)]
            )

        keys = self.keys
        received = np.where(self.serials % SERIAL_STRIDE, -np.inf, keys["received"])
        return Arrivals(
            np.append(keys["counter"], np.array([each.cycle for each in new], np.int64)),
            np.append(keys["time"], np.array([each.stated_time for each in new], float)),
            np.append(received, [each.received for each in new]),
            prints,
        )

    def readings(self, rows: np.ndarray) -> list[Reading]:
        if len(self.names) == 1:
            return self._source.readings(self.name, self.keys[rows], self._positions[rows])
        found: dict[int, Reading] = {}
        for part, name in enumerate(self.names):
            own = rows[self._parts[rows] == part]
            found |= zip(
                own.tolist(), self._source.readings(name, self.keys[own], self._positions[own]), strict=True
            )
        return [found[row] for row in rows.tolist()]


def reading_fingerprints(readings: Sequence[Reading]) -> np.ndarray:
    prints, alike = np.zeros(len(readings), np.uint64), defaultdict(list)
    for row, reading in enumerate(readings):
        alike[len(reading.numbers)].append(row)
    for size, rows in alike.items():
        numbers = np.frombuffer(b"".join([readings[row].numbers for row in rows]), "<f8")
        prints[rows] = fingerprints(numbers.reshape(len(rows), size // 8))
    return prints
