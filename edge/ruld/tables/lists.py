"""Turns listed failures and overhauls into the events of each engine."""

import logging
import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from ruld.domain.cycle_rule import CycleRule
from ruld.domain.readings import NO_CYCLE, Event, EventKind
from ruld.errors import UserError
from ruld.lives.arrivals import ADJACENT, ArrivedEvent
from ruld.tables.list_files import ListEntry, read_list
from ruld.tables.placing import cycle_of
from ruld.tables.request import Request
from ruld.tables.table import listed, quoted
from ruld.tables.times import DAY

log = logging.getLogger(__name__)

LATE_SHARE = 0.1  # of an engine's record, by which a failure may be entered after its last reading


class MaintenanceLists:
    """Hands each engine its events, and accounts for every failure that ends no life."""

    def __init__(self, request: Request) -> None:
        self.names: list[str] = []
        self._entries: dict[str, list[ListEntry]] = defaultdict(list)
        self._matched: set[ListEntry] = set()
        self._used: set[ListEntry] = set()
        layout = request.layout
        given: list[tuple[Path | None, EventKind]] = [
            (layout.failures, "failure"),
            (layout.overhauls, "overhaul"),
        ]
        for path, kind in given:
            names, entries = read_list(Path(path), kind, request) if path else ((), [])
            self.names += names
            for entry in entries:
                self._entries[_loosely(entry.engine)].append(entry)

    def __bool__(self) -> bool:
        return bool(self._entries)

    def entries_of(self, engines: list[str]) -> dict[str, list[ListEntry]]:
        """A spreadsheet makes `017` into `17`, so an id matches loosely where only one engine does."""
        alike = defaultdict(list)
        for engine in engines:
            alike[_loosely(engine)].append(engine)
        found = {
            engine: [each for each in self._entries.get(key, ()) if each.engine == engine or len(group) == 1]
            for key, group in alike.items()
            for engine in group
        }
        self._matched.update(each for entries in found.values() for each in entries)
        return found

    def events(
        self,
        entries: list[ListEntry],
        counters: np.ndarray,
        times: np.ndarray,
        rule: CycleRule | None,
        end: float,
    ) -> list[ArrivedEvent]:
        """For one engine's readings, in their order of arrival. `end` is the last time in its table."""
        count = len(counters)
        tops = {int(at) + 1: int(counters[at]) for at in np.flatnonzero(np.diff(counters, append=-1) < 0)}
        unexplained = {kind: dict(tops) for kind in {entry.kind for entry in entries}}
        order = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]
        times, events = times[order], []
        usual = max(DAY, ADJACENT * np.median(np.diff(times)) if len(times) > 1 else 0)
        for entry in sorted(entries, key=lambda each: np.nan_to_num(each.time)):
            if len(times) and not np.isnan(entry.time):
                time = entry.time
                slack = max(usual, LATE_SHARE * (times[-1] - times[0]) * (time <= end))
                if not times[0] - DAY * entry.is_date <= time <= times[-1] + slack:
                    continue
                events.append(
                    ArrivedEvent(Event(entry.kind, NO_CYCLE, time=float(time), is_date=entry.is_date), count)
                )
            elif not np.isnan(entry.cycle):
                cycle = int(cycle_of(np.array(entry.cycle), rule, entry.source))
                after = _take_nearest(unexplained[entry.kind], cycle) or count
                events.append(ArrivedEvent(Event(entry.kind, cycle), after))
            elif np.isnan(entry.time):
                raise UserError(
                    f"{entry.source}, row {entry.row}: engine {quoted(entry.engine)} has no time or cycle"
                )
            else:
                raise UserError(
                    f"{entry.source} gives times, but the readings of {quoted(entry.engine)} have none. "
                    "Name their column with --time-column, or give the list a cycle column"
                )
            self._used.add(entry)
        return events

    def report(self, engines: list[str]) -> None:
        sources = defaultdict(list)
        for entries in self._entries.values():
            for entry in entries:
                if not (np.isnan(entry.time) and np.isnan(entry.cycle)):
                    sources[entry.source].append(entry)
        for source, entries in sources.items():
            failures = [each for each in entries if each.kind == "failure"]
            if self._matched.isdisjoint(entries):
                ids = list(dict.fromkeys(each.engine for each in entries))
                raise UserError(
                    f"{source} has the engines {listed(ids)}, and the table has none of them, "
                    f"only {listed(engines)}"
                )
            if unknown := list(dict.fromkeys(each.engine for each in entries if each not in self._matched)):
                log.warning("%s: the table has no engine %s", source, listed(unknown))
            if outside := sorted(
                each.row for each in failures if each in self._matched and each not in self._used
            ):
                log.warning(
                    "%s: failures from before or long after an engine's readings are left out: row %s",
                    source,
                    listed(outside),
                )


def _take_nearest(tops: dict[int, int], cycle: int) -> int | None:
    """An ending would have been sent as the counter topped out there. `tops` are by readings so far."""
    distance, after = min(((abs(top - cycle), after) for after, top in tops.items()), default=(0, 0))
    return after if distance <= ADJACENT and tops.pop(after, None) is not None else None


def _loosely(engine: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)", "", engine.casefold().removesuffix(".csv"))
