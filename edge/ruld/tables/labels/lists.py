"""Turns listed failures and overhauls into the events of each engine."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from ruld.domain.channels import fold
from ruld.domain.cycle_rule import CycleRule
from ruld.domain.readings import DAY, Event
from ruld.errors import UserError
from ruld.history.lives.arrivals import ADJACENT
from ruld.tables.labels.entries import ListEntry, read_entries
from ruld.tables.request import Request
from ruld.tables.samples.placing import cycle_of
from ruld.tables.table import listed, quoted

log = logging.getLogger(__name__)

FAR_RATIO = 20  # of a listed cycle to the last that was read; it is then a date, or in another unit
LATE_SHARE = 0.1  # of an engine's record, by which a failure may be entered after its last reading


def read_lists(request: Request, engines: Sequence[str], by_component: bool = False) -> list[ListEntry]:
    layout, entries = request.layout, []
    components = [layout.component] if layout.component else [] if by_component else None
    if layout.failures:
        entries += read_entries(layout.failures, "failure", request, engines, components)
    if layout.overhauls:
        known = components if components is None else components + components_in(entries)
        entries += read_entries(layout.overhauls, "overhaul", request, engines, known)
    return entries


def components_in(entries: Iterable[ListEntry], more: Iterable[str] = ()) -> list[str]:
    """One spelling of each."""
    names = [*(each.component for each in entries), *more]
    return sorted({fold(name): name for name in reversed(names) if name}.values(), key=fold)


class MaintenanceLists:
    """Hands each engine its events, and accounts for every failure that ends no life."""

    def __init__(self, entries: Iterable[ListEntry], component: str | None, is_recording: bool) -> None:
        """An entry that names no component ends the lives of all. A recording keeps the components."""
        self._keeps_components = is_recording and not component
        self.entries: dict[str, list[ListEntry]] = defaultdict(list)
        for entry in entries:
            if not (component and entry.component) or fold(entry.component) == fold(component):
                self.entries[entry.engine].append(entry)
        self._is_used: dict[tuple[str, int], bool] = defaultdict(bool)  # by any fleet

    def events(
        self, engine: str, counters: np.ndarray, times: np.ndarray, rule: CycleRule | None, end: float
    ) -> list[tuple[Event, int]]:
        """Each with how many of the engine's readings came before it. `end` is the last time in its table."""
        count, entries = len(counters), self.entries[engine]
        tops = {int(at) + 1: int(counters[at]) for at in np.flatnonzero(np.diff(counters, append=-1) < 0)}
        unexplained = {kind: dict(tops) for kind in {entry.kind for entry in entries}}
        times, events = np.sort(times[~np.isnan(times)]), []
        usual = max(DAY, ADJACENT * np.median(np.diff(times)) if len(times) > 1 else 0)
        for entry in sorted(entries, key=lambda each: np.nan_to_num(each.time)):
            part = (entry.component or None) if self._keeps_components else None
            if len(times) and not np.isnan(entry.time):
                slack = max(usual, LATE_SHARE * (times[-1] - times[0]) * (entry.time <= end))
                is_near = times[0] - DAY * entry.is_date <= entry.time <= times[-1] + slack
                event, after = (
                    Event(entry.kind, time=entry.time, is_date=entry.is_date, component=part),
                    count,
                )
            elif not np.isnan(entry.cycle):
                cycle = int(cycle_of(np.array(entry.cycle), rule, entry.source))
                is_near = not count or cycle <= FAR_RATIO * (counters.max() + FAR_RATIO)
                event, after = (
                    Event(entry.kind, cycle, component=part),
                    _take_nearest(unexplained[entry.kind], cycle) or count,
                )
            else:
                raise UserError(
                    f"{entry.source} gives times, but the readings of {quoted(entry.engine)} have none. "
                    "Name their column with --time-column, or give the list a cycle column"
                )
            events += [(event, after)] if is_near else []
            if entry.kind == "failure":
                self._is_used[entry.source, entry.row] |= bool(is_near)
        return events

    def report(self) -> None:
        if outside := sorted(key for key, is_used in self._is_used.items() if not is_used):
            problem = "failures from before or long after an engine's readings are left out"
            log.warning("%s: %s: row %s", outside[0][0], problem, listed([row for _, row in outside]))


def _take_nearest(tops: dict[int, int], cycle: int) -> int | None:
    """An ending would have been sent as the counter topped out there. `tops` are by readings so far."""
    distance, after = min(((abs(top - cycle), after) for after, top in tops.items()), default=(0, 0))
    return after if distance <= ADJACENT and tops.pop(after, None) is not None else None
