"""Lists of failures and overhauls, as a maintenance system exports them: an engine and a time or cycle."""

import logging
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from ruld.domain.channels import fold
from ruld.domain.cycle_rule import CycleRule
from ruld.domain.readings import LARGEST_CYCLE, NO_CYCLE, Event, EventKind
from ruld.errors import UserError
from ruld.lives.arrivals import ADJACENT
from ruld.tables.columns import called, renamed, usual
from ruld.tables.formats import open_table
from ruld.tables.ids import clean_ids
from ruld.tables.layout import Layout
from ruld.tables.numbers import decimal_marks, to_numbers
from ruld.tables.outcome_words import FAILED, PREVENTIVE, RETIRED, RUNNING, UNREADABLE, codes_of
from ruld.tables.placing import cycle_of
from ruld.tables.request import Request
from ruld.tables.roles import ONE_IS_CENSORED, ONE_IS_FAILED, USUAL_NAMES, Role, plain_name
from ruld.tables.sources import Source
from ruld.tables.table import ROW, Table, as_text, listed, quoted
from ruld.tables.times import DAY, are_clock_times, are_moments, are_serial_dates, read_times, with_clock

log = logging.getLogger(__name__)

MOST_ENTRIES = 1_000_000
LATE_SHARE = 0.1  # of an engine's record, by which a failure may be entered after its last reading
_CYCLES = (*USUAL_NAMES[Role.CYCLE], *USUAL_NAMES[Role.LIFE_LENGTH], ".*cycles?(?:no|nr|number)?")
_COMPONENT = (r"(?:failed)?(?:comp|component|part)(?:id|name)?",)
_KINDS: dict[int, EventKind] = {FAILED: "failure", PREVENTIVE: "overhaul", RETIRED: "retire"}


@dataclass(frozen=True)
class ListEntry:
    source: str
    row: int
    kind: EventKind
    engine: str
    time: float  # NaN where it has none
    cycle: float
    is_date: bool  # with no time of day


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
            for entry in self._read(Path(path), kind, request) if path else ():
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
    ) -> list[Event]:
        """For one engine's readings. `end` is the last time in its table."""
        order = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]
        times, counters, events = times[order], counters[order], []
        for entry in sorted(entries, key=lambda each: np.nan_to_num(each.time)):
            if len(times) and not np.isnan(entry.time):
                time = _within_day(entry.time, times, counters) if entry.is_date else entry.time
                steps = np.diff(times)
                slack = max(DAY, ADJACENT * np.median(steps) if len(steps) else 0)
                slack = max(slack, LATE_SHARE * (times[-1] - times[0]) * (time <= end))
                if not times[0] <= time <= times[-1] + slack:
                    continue
                events.append(Event(entry.kind, NO_CYCLE, time=float(time)))
            elif not np.isnan(entry.cycle):
                events.append(Event(entry.kind, int(cycle_of(np.array(entry.cycle), rule, entry.source))))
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
        return list(dict.fromkeys(events))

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

    def _read(self, path: Path, kind: EventKind, request: Request) -> list[ListEntry]:
        layout = request.layout
        with open_table(Source(str(path), path), replace(layout, sheet=None)) as table:
            self.names += table.names
            table = renamed(table, layout)
            batches, count = [], 0
            for batch in table.batches:
                if (count := count + len(batch)) > MOST_ENTRIES:
                    raise UserError(f"{path} has more than the limit of {MOST_ENTRIES:,} rows")
                batches.append(batch)
        if not count:
            return []
        frame = pl.concat(batches, how="vertical_relaxed")
        cells = [as_text(frame[str(at)]).str.strip_chars() for at in range(len(table.names))]
        roles, rows = _find_keys(table, request), frame[ROW].to_list()
        others = {at: column for at, column in enumerate(cells) if at not in roles.values()}
        times = cycles = np.full(count, np.nan)
        if Role.TIME in roles:
            at = roles[Role.TIME]
            text = with_clock(cells[at], cells[roles[Role.CLOCK]]) if Role.CLOCK in roles else cells[at]
            text = text.zip_with(text.str.contains(r"\d"), pl.Series([""]))  # a total, or the header again
            times = read_times(
                text, table.names[at], layout.date_order, lambda n, why: table.fault(rows[n], at, why)
            )
        if Role.CYCLE in roles:
            text = cells[roles[Role.CYCLE]]
            cycles = to_numbers(text, layout.decimal or decimal_marks([text])[0]).to_numpy()
            cycles = np.where((cycles >= 0) & (cycles <= LARGEST_CYCLE), cycles, np.nan)
        are_dates = not np.nansum(times % DAY)
        kinds, chosen = _kinds(table, others, kind), _of_component(table, others, kind, layout)
        return [
            ListEntry(table.source, rows[n], word, engine, times[n], cycles[n], are_dates)
            for n, engine in enumerate(clean_ids(cells[roles[Role.ENGINE]].to_list()))
            if (word := kinds[n] if kinds else kind) and (chosen is None or chosen[n])
        ]


def _find_keys(table: Table, request: Request) -> dict[Role, int]:
    layout, wanted, names = request.layout, request.wanted, table.names
    dated = [at for at in range(len(names)) if are_moments(table.first_cells(at))]
    dated += [at for at, name in enumerate(names) if _is_serial(name, table.first_cells(at))]
    clocks = [at for at in range(len(names)) if are_clock_times(table.first_cells(at))]
    undated = set(range(len(names))) - set(dated)
    times = [at for at in called(names, layout.time_column) if at in dated]
    times = times or usual(names, (*USUAL_NAMES[Role.TIME], ".*fail.*"), undated) or dated
    if len(times) > 1:
        raise UserError(
            f"{table.source}: {listed([names[at] for at in times])} could each be the time. Choose with "
            f"--rename {quoted(f'{names[times[0]]}=datetime')}"
        )
    named = called(names, layout.cycle_column or wanted.cycle_column)
    cycles = [at for at in named if at not in dated] or usual(names, _CYCLES, [*dated, *clocks])
    rest = [at for at, name in enumerate(names) if name and at not in (*dated, *clocks, *cycles)]
    engines = called(names, layout.engine_column or wanted.engine_column)
    engines = engines or usual(names, (*USUAL_NAMES[Role.ENGINE][:-1], "file(?:name)?", "id"), ()) or rest
    if len(engines) != 1 or not (times or cycles or table.head.is_empty()):
        lacking = "engine" if len(engines) != 1 else "cycle"
        raise UserError(
            f"{table.source} needs an engine column, and a time or cycle column. Name one with "
            f"--rename OLD={lacking}. Its columns are {listed(names, 40)}"
        )
    found = {Role.ENGINE: engines, Role.TIME: times, Role.CLOCK: clocks * bool(times), Role.CYCLE: cycles}
    return {role: columns[0] for role, columns in found.items() if columns}


def _is_serial(name: str, cells: pl.Series) -> bool:
    numbers = to_numbers(cells, None).to_numpy()
    return bool(re.search("date|time", name, re.IGNORECASE)) and are_serial_dates(numbers)


def _kinds(table: Table, others: dict[int, pl.Series], kind: EventKind) -> list[EventKind | None] | None:
    """Where a column says what each row is, as in a log of all maintenance."""
    for at, cells in others.items():
        name = plain_name(table.names[at])
        inverse = bool(ONE_IS_CENSORED.fullmatch(name))
        codes = codes_of(cells, inverse or bool(ONE_IS_FAILED.fullmatch(name)), inverse)
        is_flag = (codes_of(cells, flags=False) != codes).any()
        if is_flag and kind == "failure" and {RUNNING, FAILED} <= set(codes) and UNREADABLE not in codes:
            return ["failure" if code == FAILED else None for code in codes]
        if not is_flag and FAILED in codes and len(set(codes)) > 1:
            if kind == "failure" and UNREADABLE in codes:
                words = cells.filter(codes == UNREADABLE).unique(maintain_order=True).to_list()
                log.warning("%s: only rows that say so are failures, and not %s", table.source, listed(words))
            return [_KINDS.get(code, kind if kind == "overhaul" or not code else None) for code in codes]
    return None


def _of_component(
    table: Table, others: dict[int, pl.Series], kind: EventKind, layout: Layout
) -> np.ndarray | None:
    """A list of overhauls that names no components is of whole engines."""
    if not layout.component:
        return None
    wanted = fold(layout.component)
    matches = {at: np.array([fold(cell) == wanted for cell in cells]) for at, cells in others.items()}
    named = [at for at in usual(table.names, _COMPONENT, ()) if at in matches]
    for at in named or [at for at, found in matches.items() if found.any()]:
        if matches[at].any() or kind == "overhaul":
            return matches[at]
    if kind == "overhaul":
        return None
    words = sorted({cell for at in named or others for cell in others[at].unique()} - {""})
    raise UserError(
        f"{table.source} has no component {quoted(layout.component)}. It has {listed(words, 20) or 'none'}"
    )


def _within_day(midnight: float, times: np.ndarray, counters: np.ndarray) -> float:
    """A date stands for the restart of the counter on that day, or else the longest stop that began in it."""
    first, stop = np.searchsorted(times, [midnight, midnight + DAY])
    if first == stop:
        return midnight
    first = max(first - 1, 0)
    if len(restarts := np.flatnonzero(np.diff(counters[first : stop + 1]) < 0)):
        return float(times[first + restarts[0]])
    pauses = np.diff(times[first : stop + 1], append=np.inf)[: stop - first]
    pauses[0] *= times[first] >= midnight
    return float(times[stop - 1 - np.argmax(pauses[::-1] >= 0.9 * pauses.max())])


def _loosely(engine: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)", "", engine.casefold().removesuffix(".csv"))
