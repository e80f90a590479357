"""Reads a list of failures or overhauls, as a maintenance system exports it."""

import logging
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from ruld.domain.channels import fold
from ruld.domain.readings import LARGEST_CYCLE, EventKind
from ruld.errors import UserError
from ruld.tables.columns import renamed
from ruld.tables.formats import open_table
from ruld.tables.ids import clean_ids
from ruld.tables.layout import Layout
from ruld.tables.numbers import decimal_marks, to_numbers
from ruld.tables.outcome_words import FAILED, PREVENTIVE, RETIRED, RUNNING, UNREADABLE, codes_of
from ruld.tables.request import Request
from ruld.tables.roles import ONE_IS_CENSORED, ONE_IS_FAILED, USUAL_NAMES, Role, called, plain_name, usual
from ruld.tables.sources import TableSource
from ruld.tables.table import ROW, Table, as_text, listed, quoted
from ruld.tables.times import DAY, are_clock_times, are_moments, are_serial_dates, read_times, with_clock

log = logging.getLogger(__name__)

MOST_ENTRIES = 1_000_000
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


def read_list(path: Path, kind: EventKind, request: Request) -> tuple[tuple[str, ...], list[ListEntry]]:
    """Its columns' names, and its entries."""
    layout = request.layout
    with open_table(TableSource(str(path), path), replace(layout, sheet=None)) as table:
        names, table = table.names, renamed(table, layout)
        batches, count = [], 0
        for batch in table.batches:
            if (count := count + len(batch)) > MOST_ENTRIES:
                raise UserError(f"{path} has more than the limit of {MOST_ENTRIES:,} rows")
            batches.append(batch)
    if not count:
        return names, []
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
    return names, [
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
