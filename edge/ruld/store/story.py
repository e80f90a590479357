"""An engine's lives, with their readings and with what was published of them at the time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from ruld.alerts.state import Alert
from ruld.domain.estimates import Estimate
from ruld.domain.readings import NO_CYCLE, Event, Reading
from ruld.history.lives import DerivedLife
from ruld.history.lives.arrivals import from_here_on
from ruld.history.log import EngineLog
from ruld.store.log import LogReader

ADDRESSES_AN_ID = 2**40
NOWHERE = -1


def times_of(keys: np.ndarray) -> np.ndarray:
    """As stated, or else of arrival."""
    return np.where(np.isnan(keys["time"]), keys["received"], keys["time"])


class Streams(NamedTuple):
    """Those of the ids that add to one engine. An address says which id has an item, and at what position."""

    source: LogReader
    names: Sequence[str]  # the engine's own comes first
    component: str | None

    def find(self, serials: np.ndarray, start: int = 0) -> np.ndarray:
        """The address of the estimate that was first published of each of these readings."""
        addresses = np.full(len(serials), NOWHERE)
        for name in dict.fromkeys(self.names):
            stored = self.source.estimate_serials(name, self.component, start)
            known, positions = np.unique(stored, return_index=True)
            is_here = (addresses == NOWHERE) & np.isin(serials, known, assume_unique=True)
            first = self.names.index(name) * ADDRESSES_AN_ID
            addresses[is_here] = first + start + positions[known.searchsorted(serials[is_here])]
        return addresses

    def times(self, addresses: np.ndarray) -> list[float]:
        return self._read(addresses, lambda name, at: times_of(self.source.keys_at(name, at)).tolist())

    def readings(self, addresses: np.ndarray) -> list[Reading]:
        return self._read(
            addresses, lambda name, at: self.source.readings(name, self.source.keys_at(name, at), at)
        )

    def estimates(self, addresses: np.ndarray) -> list[Estimate | None]:
        return self._read(addresses, lambda name, at: self.source.estimates_at(name, self.component, at))

    def _read(self, addresses: np.ndarray, read: Callable[[str, np.ndarray], list[Any]]) -> list[Any]:
        owners, positions = np.divmod(addresses, ADDRESSES_AN_ID)
        found = {
            owner: iter(read(self.names[owner], positions[owners == owner]))
            for owner in set(owners[addresses != NOWHERE].tolist())
        }
        return [next(found[owner]) if owner in found else None for owner in owners.tolist()]


class _Published:
    """Of the machine or one component. It is read once for all lives, and only if it is asked for."""

    def __init__(self, log: EngineLog, source: LogReader, component: str | None) -> None:
        self.log, self.streams = log, Streams(source, log.names, component)

    @cached_property
    def addresses(self) -> np.ndarray:
        """Of the estimate of each row of the log."""
        return self.streams.find(self.log.serials)

    @cached_property
    def alerts(self) -> tuple[np.ndarray, list[Alert]]:
        """With the row of the log that each followed. One whose reading was cut again follows its heir.

        After readings under a mistyped id, the alert that stood under the right one comes again.
        """
        log, found = self.log, []
        source, names, component = self.streams
        rows = log.derivation.rows
        newest = rows[rows == from_here_on(rows)]  # a late reading has no alert of its own
        takeovers = newest[1:][np.diff(log.parts[newest]) != 0]  # from each, another id has the readings
        for name in reversed(dict.fromkeys(names)):  # a `rename` sends the last word on the reading it brings
            own = [each for each in source.alerts(name, component) if log.serials[0] <= each[0]]
            rows = log.serials.searchsorted([serial for serial, _ in own], "right") - 1
            for row in (row for row in takeovers.tolist() if log.names[log.parts[row]] == name):
                standing = [alert for at, (_, alert) in zip(rows, own, strict=True) if at < row][-1:]
                found += [(row, alert) for alert in standing if alert.event is None]
            found += zip(rows.tolist(), (alert for _, alert in own), strict=True)
        found.sort(key=lambda each: each[0])
        return np.array([row for row, _ in found], int), [alert for _, alert in found]


@dataclass
class LifeHistory(DerivedLife):
    published: _Published = field(kw_only=True)
    component: str | None = None

    @cached_property
    def times(self) -> np.ndarray:
        return times_of(self.published.log.keys[["time", "received"]][self.rows])

    @cached_property
    def readings(self) -> list[Reading]:
        return self.readings_at(slice(None))

    @cached_property
    def estimates(self) -> list[Estimate | None]:
        return self.estimates_at(slice(None))

    def readings_at(self, places: np.ndarray | slice) -> list[Reading]:
        return self.published.log.readings(self.rows[places])

    def estimates_at(self, places: np.ndarray | slice) -> list[Estimate | None]:
        """As first published. Imported history has none."""
        return self.published.streams.estimates(self.published.addresses[self.rows[places]])

    @cached_property
    def alerts(self) -> list[tuple[int, Alert]]:
        """As published, each with the place of the newest reading. An ending's is at the last."""
        (rows, alerts), order = self.published.alerts, np.argsort(self.rows, kind="stable")
        if not len(order):
            return []
        near = np.arange(*rows.searchsorted(self.rows[order[[0, -1]]] + (0, 1)))
        places = order[self.rows.searchsorted(rows[near], sorter=order)]
        found = zip(places.tolist(), near.tolist(), strict=True)
        return [(place, alerts[at]) for place, at in found if self.rows[place] == rows[at]]

    @cached_property
    def inherited(self) -> tuple[int, Alert] | None:
        """The alert that stood when the first of its readings came, with that one's place."""
        rows, alerts = self.published.alerts
        if not len(self.rows) or not (before := rows.searchsorted(self.rows.min())):
            return None
        return int(self.rows.argmin()), alerts[before - 1]


class Entry(NamedTuple):
    """An event, and what came of it."""

    event: Event  # it always has an id
    received: float
    result: Literal["applied", "waiting", "undone", "unused"]
    life: int | None = None  # of its component, or else of the machine
    cycle: int = NO_CYCLE
    row: int | None = None  # in that life
    log_row: int = -1  # the same reading's
    read_at: float | None = None  # and its time


class History:
    def __init__(self, log: EngineLog, source: LogReader) -> None:
        self.engine, self.log, self.source = log.name, log, source

    @cached_property
    def addresses(self) -> np.ndarray:
        """Of the reading in each row of the log."""
        return self.log.parts * ADDRESSES_AN_ID + self.log.positions

    @cached_property
    def components(self) -> list[str]:
        """Those that have a model, or that an event names."""
        record = self.source.record(self.engine)
        named = {each.event.component for each in self.log.events} | set(record.parts if record else ())
        return sorted(filter(None, named))

    @cached_property
    def lives(self) -> list[LifeHistory]:
        return self.lives_of(None)

    def lives_of(self, component: str | None) -> list[LifeHistory]:
        """Oldest first. Some may have no readings."""
        published, lives = _Published(self.log, self.source, component), self.log.derivation.of(component)
        kept = [life for life in lives.lives if not self.log.is_remnant(life)]
        return [LifeHistory(**vars(life), published=published, component=component) for life in kept]

    @cached_property
    def parts(self) -> dict[str | None, list[LifeHistory]]:
        """The lives of the machine, under None, and of each component. Only its own failure counts as one."""
        parts: dict[str | None, list[LifeHistory]] = {name: self.lives_of(name) for name in self.components}
        for life in (life for own in parts.values() for life in own):
            if not any(each.kind == "failure" and each.component for each in life.events):
                life.failure_cycle = None
        return {None: self.lives, **parts}

    def applied(self, life: LifeHistory) -> list[Entry]:
        """The events that took effect in this life, each with its row in it.

        A component's lives have numbers of their own, so an event is found by its reading.
        """
        entries, rows = self._applied
        if not len(life.rows):
            own = life.component, life.number
            return [each for each in entries if (each.event.component, each.life) == own]
        return [
            entries[at]._replace(row=int((life.rows == rows[at]).argmax()))
            for at in np.flatnonzero(np.isin(rows, life.rows)).tolist()
        ]

    @cached_property
    def _applied(self) -> tuple[list[Entry], np.ndarray]:
        entries = [each for each in self.entries if each.result == "applied"]
        return entries, np.array([each.log_row for each in entries], int)

    @cached_property
    def entries(self) -> list[Entry]:
        """In the order in which they came."""
        log, entries = self.log, []
        places = dict(zip((each.serial for each in log.events), log.derivation.places, strict=True))
        kinds = {each.serial: each.event.kind for each in log.all_events}
        for each in log.all_events:
            if each.event.kind == "restart" or each.spent:
                continue
            event, place = replace(each.event, id=each.id), places.get(each.serial)
            if each.undoes and event.of is None:
                event = replace(event, of=kinds.get(each.undoes[0]))
            if each.serial in log.undone:
                entries.append(Entry(event, each.received, "undone"))
            elif isinstance(place, tuple) and not each.unused:
                life, placed = log.derivation.of(event.component).lives[place[0]], place[1]
                row = int(np.abs(life.counters - placed.event.cycle).argmin()) if len(life.rows) else None
                is_accepted = event.kind == "accept" and event.time is None and event.cycle == NO_CYCLE
                is_waiting = placed.pending and event.kind not in ("acknowledge", "note") and not is_accepted
                result: Literal["waiting", "applied"] = "waiting" if is_waiting else "applied"
                entry = Entry(event, each.received, result, life.number, placed.event.cycle, row)
                if row is not None:
                    at = int(life.rows[row])
                    entry = entry._replace(log_row=at, read_at=float(times_of(log.keys[at])))
                entries.append(entry)
            else:
                is_unused = place is not None or (event.kind == "undo" and not each.undoes)
                entries.append(Entry(event, each.received, "unused" if is_unused else "applied"))
        return entries
