"""A history reduced to where its readings lie in the journal, so that any few of them are cheap to read.

An outline is made from the whole log. From then on it reads only what has been appended, which is enough
while the engine's version stays the same: each such reading is then the last of the open life.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, msgpack
from msgspec.structs import replace

from ruld.alerts.state import Alert
from ruld.domain.estimates import Estimate
from ruld.domain.lives import Origin, Outcome
from ruld.domain.readings import Reading
from ruld.history.lives.counter import fill_missing
from ruld.store.log import LogReader
from ruld.store.story import Entry, History, LifeHistory, Streams, times_of

MOST_REMEMBERED = 3000  # times, readings or estimates of one engine: enough for a few pages


class Column(NamedTuple):
    """Whole numbers, kept only at the places where the step between them changes."""

    places: np.ndarray = np.zeros(0, np.int64)
    values: np.ndarray = np.zeros(0, np.int64)

    def extended(self, more: np.ndarray) -> "Column":
        first = self.places.max(initial=-1) + 1
        places, values = np.append(self.places, first + np.arange(len(more))), np.append(self.values, more)
        steps, is_kept = np.diff(values) // np.diff(places), np.ones(len(places), bool)
        is_kept[1:-1] = steps[1:] != steps[:-1]
        return Column(places[is_kept], values[is_kept])

    def at(self, places: Any) -> Any:
        """One value or an array of them, as `places` is."""
        after = self.places.searchsorted(places)
        before = np.maximum(after - 1, 0)
        apart = np.maximum(self.places[after] - self.places[before], 1)
        step = (self.values[after] - self.values[before]) // apart
        return self.values[after] - step * (self.places[after] - places)


class _Reader(NamedTuple):
    """Remembers what it has read, since a chart's points are scattered over hundreds of chunks."""

    source: LogReader
    names: Sequence[str]
    remembered: dict[object, dict[int, Any]]

    def read(
        self, what: Callable[[Streams, np.ndarray], Any], part: str | None, addresses: np.ndarray
    ) -> Any:
        known, wanted = self.remembered[what, part], addresses.tolist()
        if missing := [each for each in wanted if each not in known]:
            found = what(Streams(self.source, self.names, part), np.array(missing))
            known = known | dict(zip(missing, found, strict=True))
            if len(wanted) <= MOST_REMEMBERED:
                is_full = len(known) > MOST_REMEMBERED
                self.remembered[what, part] = {each: known[each] for each in wanted} if is_full else known
        return [known[each] for each in wanted]


class LifeOutline(Struct, dict=True):
    number: int
    origin: Origin
    outcome: Outcome | None
    failure_cycle: int | None
    component: str | None
    applied: list[Entry]
    packed_alerts: bytes
    reader: _Reader
    count: int = 0  # of its readings
    began: float | None = None
    ended: float | None = None
    counters: Column = Column()
    cycles: Column = Column()
    readings: Column = Column()  # the address of each
    estimates: Column = Column()

    @cached_property
    def alerts(self) -> list[tuple[int, Alert]]:
        return msgpack.decode(zlib.decompress(self.packed_alerts), type=list[tuple[int, Alert]])

    def times_at(self, places: np.ndarray) -> np.ndarray:
        return np.array(self.reader.read(Streams.times, None, self.readings.at(places)))

    def readings_at(self, places: np.ndarray) -> list[Reading]:
        return self.reader.read(Streams.readings, None, self.readings.at(places))

    def estimates_at(self, places: np.ndarray) -> list[Estimate | None]:
        """As first published. Imported history has none."""
        return self.reader.read(Streams.estimates, self.component, self.estimates.at(places))

    def extended(self, times: np.ndarray, **columns: np.ndarray) -> "LifeOutline":
        if not len(times):
            return self
        longer = {name: getattr(self, name).extended(more) for name, more in columns.items()}
        began = self.began if self.count else float(times[0])
        return replace(self, count=self.count + len(times), began=began, ended=float(times[-1]), **longer)


class Outline(Struct, frozen=True):
    """Its lives can be read while the reader that made it, or last caught it up, is open."""

    engine: str
    parts: Mapping[str | None, Sequence[LifeOutline]]  # oldest first; the machine's own are under None
    entries: Sequence[Entry]
    reader: _Reader
    stored: int  # readings under the engine's own id
    estimated: Mapping[str | None, int]  # and estimates
    newest: list[int]  # the serial of the last of those readings, if there are any

    @classmethod
    def of(cls, history: History) -> "Outline":
        source, engine = history.source, history.engine
        reader = _Reader(source, history.log.names, defaultdict(dict))
        parts = {
            part: [_outline(history, each, reader) for each in own] for part, own in history.parts.items()
        }
        stored, estimated = source.length(engine, "keys"), {p: source.estimated(engine, p) for p in parts}
        newest = source.keys_at(engine, np.arange(max(stored - 1, 0), stored))["serial"].tolist()
        return cls(engine, parts, list(map(_lasting, history.entries)), reader, stored, estimated, newest)

    @property
    def size(self) -> int:
        """Roughly, in bytes, without what it remembers."""
        lives = [life for own in self.parts.values() for life in own]
        columns = (
            each for life in lives for each in (life.counters, life.cycles, life.readings, life.estimates)
        )
        return sum(2 * each.values.nbytes for each in columns) + 3000 * len(lives)

    def caught_up(self, source: LogReader) -> "Outline | None":
        """None if its readings have moved, as they do when an engine that once had this id is pruned."""
        engine, stored = self.engine, source.length(self.engine, "keys")
        keys = source.keys_at(engine, np.arange(self.stored - len(self.newest), stored))
        if keys["serial"][: len(self.newest)].tolist() != self.newest:
            return None
        reader, new, parts = self.reader._replace(source=source), keys[len(self.newest) :], {}
        for part, own in self.parts.items():
            *ended, life = (replace(each, reader=reader) for each in own)
            if len(new):
                counters = fill_missing(np.append(life.counters.values[-1], new["counter"]))
                life = life.extended(
                    times_of(new),
                    counters=counters[1:],
                    cycles=life.cycles.values[-1] + counters[1:] - counters[0],
                    readings=np.arange(self.stored, stored),
                    estimates=Streams(source, [engine], part).find(new["serial"], self.estimated[part]),
                )
            parts[part] = [*ended, life]
        estimated = {part: source.estimated(engine, part) for part in parts}
        return Outline(engine, parts, self.entries, reader, stored, estimated, keys["serial"][-1:].tolist())


def _lasting(entry: Entry) -> Entry:
    """An event that waits is placed at the newest reading, which the next one would make untrue."""
    return Entry(*entry[:4], entry.event.cycle) if entry.result == "waiting" else entry


def _outline(history: History, life: LifeHistory, reader: _Reader) -> LifeOutline:
    about = life.number, life.origin, life.outcome, life.failure_cycle, life.component
    alerts = zlib.compress(msgpack.encode(life.alerts))  # a thousand lives' would take megabytes
    return LifeOutline(*about, history.applied(life), alerts, reader).extended(
        life.times,
        counters=life.counters,
        cycles=life.cycles,
        readings=history.addresses[life.rows],
        estimates=life.published.addresses[life.rows],
    )
