"""An engine's lives, with their readings and with what was published of them at the time."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Literal, NamedTuple, Protocol

import numpy as np
from msgspec import Raw
from msgspec.structs import replace

from ruld.alerts.state import Alert
from ruld.domain.estimates import Estimate
from ruld.domain.readings import NO_CYCLE, Event, Reading
from ruld.history.lives import DerivedLife
from ruld.history.log import EngineLog
from ruld.store.log import LogReader, unpack_estimate


class Published(Protocol):
    """Readings, and what was published of them for the machine or one component. Rows are a log's."""

    @property
    def alerts(self) -> tuple[np.ndarray, list[Alert]]: ...

    def times_at(self, rows: np.ndarray) -> np.ndarray: ...

    def readings_at(self, rows: np.ndarray) -> list[Reading]: ...

    def packed_at(self, rows: np.ndarray) -> list[Raw | None]: ...


class Appended:
    """The readings that an id has from the position `start` on, of which the first is the log's `row`."""

    def __init__(self, source: LogReader, name: str, component: str | None, start: int, row: int) -> None:
        self._source, self._name, self._component = source, name, component
        self.keys, self._start, self._row = source.keys(name, start), start, row

    def times_at(self, rows: np.ndarray) -> np.ndarray:
        return _times(self.keys[rows - self._row])

    def readings_at(self, rows: np.ndarray) -> list[Reading]:
        return self._source.readings(self._name, self.keys[rows - self._row], rows - self._row + self._start)

    def packed_at(self, rows: np.ndarray) -> list[Raw | None]:
        serials = self.keys["serial"]
        estimates = _Estimates(self._source, self._name, self._component, int(serials[0]))
        return estimates.of(serials[rows - self._row])


class _Estimates:
    """Finds an id's estimates by their readings' serials. Of two, the one that was published first."""

    def __init__(self, source: LogReader, name: str, component: str | None, since: int = 0) -> None:
        self._read = partial(source.estimates, name, component)
        serials = source.estimate_serials(name, component, since)
        self._ages = np.argsort(serials, kind="stable")
        self._serials = serials[self._ages]

    def of(self, serials: np.ndarray) -> list[Raw | None]:
        stops = self._serials.searchsorted(serials, "right")
        has_one = stops > self._serials.searchsorted(serials)
        found = iter(self._read(self._ages[stops[has_one] - 1]))
        return [next(found) if each else None for each in has_one.tolist()]


def _times(keys: np.ndarray) -> np.ndarray:
    """As stated, or else of arrival."""
    return np.where(np.isnan(keys["time"]), keys["received"], keys["time"])


class _InTheLog:
    """It is read once for all lives, and only if it is asked for."""

    def __init__(self, log: EngineLog, source: LogReader, component: str | None) -> None:
        self.log, self._source, self._component = log, source, component
        self._names = dict.fromkeys(log.names)

    def readings_at(self, rows: np.ndarray) -> list[Reading]:
        return self.log.readings(rows)

    def times_at(self, rows: np.ndarray) -> np.ndarray:
        return _times(self.log.keys[rows])

    def packed_at(self, rows: np.ndarray) -> list[Raw | None]:
        by_name = [each.of(self.log.serials[rows]) for each in self._estimates]
        return [next(filter(None, found), None) for found in zip(*by_name, strict=True)]

    @cached_property
    def _estimates(self) -> list[_Estimates]:
        return [_Estimates(self._source, name, self._component) for name in self._names]

    @cached_property
    def alerts(self) -> tuple[np.ndarray, list[Alert]]:
        """With the row of the log that each followed. One whose reading was cut again follows its heir.

        After readings under a mistyped id, the alert that stood under the right one comes again.
        """
        log, found = self.log, []
        takeovers = np.flatnonzero(np.diff(log.parts)) + 1  # the rows from which another id has the readings
        for name in self._names:
            own = [each for each in self._source.alerts(name, self._component) if log.serials[0] <= each[0]]
            rows = log.serials.searchsorted([serial for serial, _ in own], "right") - 1
            for row in (row for row in takeovers.tolist() if log.names[log.parts[row]] == name):
                standing = [alert for at, (_, alert) in zip(rows, own, strict=True) if at < row][-1:]
                found += [(row, alert) for alert in standing if alert.event is None]
            found += zip(rows.tolist(), (alert for _, alert in own), strict=True)
        found.sort(key=lambda each: each[0])
        return np.array([row for row, _ in found], int), [alert for _, alert in found]


@dataclass
class LifeHistory(DerivedLife):
    published: Published = field(kw_only=True)
    component: str | None = None
    places: np.ndarray | None = None  # those of its readings in the whole life, if some are left out

    @property
    def count(self) -> int:
        """Of its readings, with any that are left out."""
        return len(self.rows) if self.places is None else int(self.places.max(initial=-1)) + 1

    @cached_property
    def times(self) -> np.ndarray:
        return self.published.times_at(self.rows)

    def readings_at(self, places: np.ndarray | slice) -> list[Reading]:
        return self.published.readings_at(self.rows[places])

    def estimates_at(self, places: np.ndarray | slice) -> list[Estimate | None]:
        """As first published. Imported history has none."""
        packed = self.published.packed_at(self.rows[places])
        return [None if each is None else unpack_estimate(each) for each in packed]

    @cached_property
    def readings(self) -> list[Reading]:
        return self.readings_at(slice(None))

    @cached_property
    def estimates(self) -> list[Estimate | None]:
        return self.estimates_at(slice(None))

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
        self.engine, self._log, self._source = log.name, log, source

    @property
    def rows(self) -> int:
        return len(self._log)

    @cached_property
    def components(self) -> list[str]:
        """Those that have a model, or that an event names."""
        record = self._source.record(self.engine)
        named = {each.event.component for each in self._log.events} | set(record.parts if record else ())
        return sorted(filter(None, named))

    @cached_property
    def lives(self) -> list[LifeHistory]:
        return self.lives_of(None)

    def lives_of(self, component: str | None) -> list[LifeHistory]:
        """Oldest first. Some may have no readings."""
        published, lives = _InTheLog(self._log, self._source, component), self._log.derivation.of(component)
        kept = [life for life in lives.lives if not self._log.is_remnant(life)]
        return [LifeHistory(**vars(life), published=published, component=component) for life in kept]

    @cached_property
    def entries(self) -> list[Entry]:
        """In the order in which they came."""
        log, entries = self._log, []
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
                    entry = entry._replace(log_row=at, read_at=float(_times(log.keys[at])))
                entries.append(entry)
            else:
                is_unused = place is not None or (event.kind == "undo" and not each.undoes)
                entries.append(Entry(event, each.received, "unused" if is_unused else "applied"))
        return entries
