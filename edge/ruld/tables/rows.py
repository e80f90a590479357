"""Reads a table's cells into arrays, a batch at a time, so that the text is never all in memory."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ruld.domain.channels import text_code
from ruld.domain.readings import LARGEST_CYCLE, NO_CYCLE
from ruld.errors import UserError
from ruld.tables.columns import Columns, Role
from ruld.tables.ids import number_engines
from ruld.tables.numbers import MISSING, decimal_marks, is_number, to_numbers, why_unreadable
from ruld.tables.table import MOST_ROWS, ROW, WIDTH, Table, listed, quoted

log = logging.getLogger(__name__)

SAMPLE_ROWS = 200  # of each batch
_SUMMARY = r"(?i)^\s*(?:(?:grand |sub)?totals?|sum|summe|mean|average|count)\b[\s:]*$"
_NUMERIC_ROLES = (Role.RUL, Role.LIFE_LENGTH, Role.LIFE_NUMBER)


@dataclass(frozen=True)
class Rows:
    """A table's data rows, in the file's order."""

    table: Table
    roles: dict[Role, int]
    numbers: np.ndarray  # (n,) as an editor numbers the rows
    engines: list[str]
    engine: np.ndarray  # (n,) index into `engines`
    cycles: np.ndarray  # (n,)
    asked: Sequence[int | None]  # the table's column for each column of `values`; None where it has none
    values: np.ndarray
    text_columns: set[int]  # of those asked for
    cells: dict[Role, pl.Series]  # the other roles: floats (null where unreadable) or text
    sample: dict[int, np.ndarray]  # some values of every column that may be a channel
    texts: dict[float, str]  # by `text_code`

    def fault(self, at: int, role: Role, problem: str) -> UserError:
        return self.table.fault(self.numbers[at], self.roles[role], problem)


def read_rows(table: Table, columns: Columns, asked: Sequence[int | None], decimal: str | None) -> Rows:
    reader = _BatchReader(table, columns, asked, decimal)
    for batch in table.batches:
        reader.add(batch)
    return reader.finish()


class _BatchReader:
    def __init__(
        self, table: Table, columns: Columns, asked: Sequence[int | None], decimal: str | None
    ) -> None:
        self._table, self._columns, self._asked = table, columns, asked
        self._read = [at for at in asked if at is not None]
        self._marks = [decimal] * len(table.names)
        self._keys: list[pl.DataFrame] = []
        self._values: list[np.ndarray] = []
        self._samples: dict[int, list[np.ndarray]] = {at: [] for at in columns.channels}
        self._skipped: list[int] = []
        self._count = 0
        self._numeric_cells = dict.fromkeys(self._read, 0)
        self._text_cells = dict.fromkeys(self._read, 0)
        self._first_text: dict[int, tuple[int, str]] = {}
        self._first_short: tuple[int, int] | None = None
        self._shortest = len(table.names)
        self._texts: dict[float, str] = {}

    def add(self, batch: pl.DataFrame) -> None:
        self._count += len(batch)
        if self._count > MOST_ROWS:
            raise UserError(f"{self._table.source} has more than the limit of {MOST_ROWS:,} rows")
        if None in self._marks:
            shown = decimal_marks([batch[str(at)] for at in range(len(self._marks))])
            self._marks = [known or mark for known, mark in zip(self._marks, shown, strict=True)]
        batch, cycles = self._data_rows(batch)
        if not len(batch):
            return
        if (width := int(batch[WIDTH].to_numpy().min())) < self._shortest:
            self._shortest = width
            self._first_short = batch.filter(pl.col(WIDTH) == width)[ROW][0], width

        values = np.full((len(self._asked), len(batch)), np.nan)
        for into, at in zip(values, self._asked, strict=True):
            if at is not None:
                into[:] = self._channel(batch, at)
        values[np.isinf(values)] = np.nan
        self._values.append(values.T)
        some = batch.gather_every(len(batch) // SAMPLE_ROWS + 1)
        for at, sample in self._samples.items():
            sample.append(self._numbers(some, at).to_numpy())
        keys = {
            role.name: self._numbers(batch, at) if role in _NUMERIC_ROLES else _text(batch[str(at)])
            for role, at in self._columns.roles.items()
            if role is not Role.CYCLE
        }
        self._keys.append(pl.DataFrame({**keys, ROW: batch[ROW], Role.CYCLE.name: cycles}))

    def finish(self) -> Rows:
        table, roles = self._table, self._columns.roles
        if not self._keys:
            raise UserError(f"{table.source} has no rows with a cycle number under its header")
        text_columns = self._text_columns()
        used = [at for at in self._read if at not in text_columns and self._numeric_cells[at]]
        if self._first_short and self._shortest <= max(used, default=0):
            row, width = self._first_short
            raise table.fault(row, width, f"the row ends after {width} of its {len(table.names)} cells")
        if self._skipped:
            log.warning("%s: skipped rows that hold no reading: %s", table.source, listed(self._skipped))
        keys = pl.concat(self._keys)
        engines, engine = number_engines(keys[Role.ENGINE.name], verbatim=Role.ORIGIN in roles)
        for blank in ("",) if Role.ORIGIN in roles else ("", "NaN", "nan", "#N/A"):
            if blank in engines:
                row = keys[ROW][int(np.argmax(engine == engines.index(blank)))]
                raise table.fault(row, roles[Role.ENGINE], "the engine id is missing")
        values = np.concatenate(self._values, out=np.empty((len(keys), len(self._asked))))
        self._values.clear()
        return Rows(
            table=table,
            roles=roles,
            numbers=keys[ROW].to_numpy(),
            engines=engines,
            engine=engine,
            cycles=keys[Role.CYCLE.name].to_numpy(),
            asked=self._asked,
            values=values,
            text_columns=text_columns,
            cells={role: keys[role.name] for role in roles if role not in (Role.ENGINE, Role.CYCLE)},
            sample={at: np.concatenate(parts) for at, parts in self._samples.items()},
            texts=self._texts,
        )

    def _numbers(self, batch: pl.DataFrame, at: int) -> pl.Series:
        return to_numbers(batch[str(at)], self._marks[at])

    def _data_rows(self, batch: pl.DataFrame) -> tuple[pl.DataFrame, np.ndarray]:
        """The batch without its notes, units, totals and repeated headers; and its cycles."""
        at = self._columns.roles[Role.CYCLE]
        cycles = self._numbers(batch, at).to_numpy()
        idle = (
            _text(batch[str(self._columns.roles[Role.ENGINE])]).str.contains(_SUMMARY).to_numpy(writable=True)
        )
        idle &= Role.ORIGIN not in self._columns.roles
        if (uncounted := np.isnan(cycles)).any():
            idle[uncounted] |= self._are_notes(batch.filter(uncounted))
        if idle.any():
            self._skipped += batch[ROW].filter(idle).to_list()
            batch, cycles = batch.filter(~idle), cycles[~idle]
        sound = (cycles >= 0) & (cycles <= LARGEST_CYCLE) & (cycles == np.floor(cycles))
        if Role.TIME in self._columns.roles and (sound.any() or Role.ORIGIN in self._columns.roles):
            blank = np.isnan(cycles) & self._numbers(batch, at).is_not_null().to_numpy()
            cycles, sound = np.where(blank, NO_CYCLE, cycles), sound | blank
        if not sound.all():
            bad = batch.row(int(sound.argmin()), named=True)
            problem = f"{quoted(bad[str(at)] or '')} is not a cycle number (a whole number from 0 up)"
            if not sound.any():
                problem += ". Name the cycle column with --cycle-column, or add one"
            raise self._table.fault(bad[ROW], at, problem)
        return batch, cycles.astype(np.int64)

    def _are_notes(self, rows: pl.DataFrame) -> np.ndarray:
        """For rows with no cycle number, whether they hold no data either."""
        names = self._table.names
        for row, *cells in rows.select(ROW, *map(str, range(len(names)))).head(1000).iter_rows():
            header = tuple(str(cell or "").strip().lstrip("\ufeff") for cell in cells)
            if header != names and set(header) == set(names):
                raise UserError(
                    f"{self._table.source}, row {row}: a second header puts the columns in another order. "
                    "Save each part as a file of its own"
                )
        data = np.zeros(len(rows), bool)
        for at in self._columns.channels:
            data |= ~np.isnan(self._numbers(rows, at).to_numpy())
        if (event := self._columns.roles.get(Role.EVENT)) is not None:
            data |= ~_text(rows[str(event)]).str.strip_chars().is_in([*MISSING, names[event]]).to_numpy()
        first = _text(rows["0"])
        return ~data | (first.str.contains(r"^\s*#(?:\s|$)") | first.str.contains(_SUMMARY)).to_numpy()

    def _channel(self, batch: pl.DataFrame, at: int) -> np.ndarray:
        numbers = self._numbers(batch, at)
        if numbers.has_nulls() and at in self._columns.attributes.values():
            words = batch[str(at)].filter(numbers.is_null())
            codes = {word: text_code(word) for word in words.unique(maintain_order=True)}
            self._texts = {code: word.strip() for word, code in codes.items()} | self._texts
            numbers = numbers.scatter(numbers.is_null().arg_true(), words.replace_strict(codes))
        if numbers.has_nulls():
            self._text_cells[at] += numbers.null_count()
            first = numbers.is_null().arg_true()[0]
            row, cell = self._first_text.setdefault(at, (batch[ROW][first], batch[str(at)][first]))
            if at in self._columns.required.values():
                raise self._unreadable(at, row, cell)
        array = numbers.to_numpy()
        self._numeric_cells[at] += int(np.isfinite(array).sum())
        return array

    def _text_columns(self) -> set[int]:
        """Those that are mostly text. In any other, text is a fault."""
        for at, (row, cell) in sorted(self._first_text.items(), key=lambda item: item[1]):
            if self._text_cells[at] <= self._numeric_cells[at] or is_number(cell):
                raise self._unreadable(at, row, cell)
        return set(self._first_text)

    def _unreadable(self, at: int, row: int, cell: str) -> UserError:
        return self._table.fault(row, at, f"{quoted(cell)} {why_unreadable(cell)}")


def _text(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).fill_null("")
