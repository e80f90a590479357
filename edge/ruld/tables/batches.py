"""Reads a table's cells into arrays, a batch at a time, so that the text is never all in memory."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from ruld.domain.readings import LARGEST_CYCLE
from ruld.errors import UserError
from ruld.tables.cells import ChannelCells, Vocabulary, report_statuses
from ruld.tables.columns import Columns
from ruld.tables.ids import number_engines
from ruld.tables.layout import Layout
from ruld.tables.notes import SUMMARY, are_notes
from ruld.tables.numbers import decimal_marks, to_numbers
from ruld.tables.roles import Role
from ruld.tables.rows import NO_WORDS, Rows, Words
from ruld.tables.table import MOST_ROWS, ROW, WIDTH, Table, as_text, listed, quoted
from ruld.tables.times import UnclearDate, quick_times, read_times, with_clock

log = logging.getLogger(__name__)

SAMPLE_ROWS = 200  # of each batch
_NUMERIC_ROLES = (Role.RUL, Role.LIFE_LENGTH, Role.LIFE_NUMBER)
_CODED_ROLES = (Role.ENGINE, Role.TAG, Role.QUALITY, Role.FLEET)
_READ_APART = (*_CODED_ROLES, Role.CYCLE, Role.TIME, Role.CLOCK, Role.VALUE, Role.RUNNING, Role.CRITERION)


def read_rows(table: Table, columns: Columns, asked: Sequence[int], layout: Layout, keep_text: bool) -> Rows:
    """`keep_text` gives columns of text as `text_code`s, and not as NaN."""
    reader = _BatchReader(table, columns, asked, layout, keep_text)
    for batch in table.batches:
        reader.add(batch)
    return reader.finish()


class _BatchReader:
    def __init__(
        self, table: Table, columns: Columns, asked: Sequence[int], layout: Layout, keep_text: bool
    ) -> None:
        self._table, self._columns, self._layout, self._roles = table, columns, layout, columns.roles
        self._channels = {
            at: ChannelCells(table, at, at in columns.attributes.values(), keep_text) for at in asked
        }
        self._marks: list[str | None] = [layout.decimal] * len(table.names)
        self._vocabularies = {role: Vocabulary() for role in _CODED_ROLES if role in self._roles}
        self._parts: list[dict[Role | int | str, pl.Series]] = []
        self._odd_cells: dict[Role, list[pl.DataFrame]] = {role: [] for role in Role}
        self._samples: dict[int, list[np.ndarray]] = {at: [] for at in columns.channels}
        self._skipped: list[int] = []
        self._count = self._kept = 0
        self._first_short: tuple[int, int] | None = None
        self._shortest = len(table.names)

    def add(self, batch: pl.DataFrame) -> None:
        self._count += len(batch)
        if self._count > MOST_ROWS:
            raise UserError(f"{self._table.source} has more than the limit of {MOST_ROWS:,} rows")
        self._find_marks(batch)
        part = self._keys(batch)
        if (idle := self._idle(batch, part)).any():
            self._skipped += batch[ROW].filter(idle).to_list()
            batch = batch.filter(~idle)
            part = self._keys(batch) if len(batch) else {}
        if not len(batch):
            return
        if (width := int(batch[WIDTH].to_numpy().min())) < self._shortest:
            self._shortest = width
            self._first_short = batch.filter(pl.col(WIDTH) == width)[ROW][0], width
        if Role.CYCLE in part:
            self._check_counters(batch, part[Role.CYCLE])
        for at, channel in self._channels.items():
            channel.add(batch, self._marks[at])
        some = batch.gather_every(len(batch) // SAMPLE_ROWS + 1) if self._samples else batch
        for at, sample in self._samples.items():
            sample.append(self._numbers(some, at).to_numpy())
        for role, at in self._roles.items():
            if role in (Role.VALUE, Role.RUNNING, Role.CRITERION):
                numbers = self._numbers(batch, at)
                part[role] = numbers.set(numbers.is_infinite(), np.nan)
                self._note_odd(role, batch[str(at)], part[role].is_null())
            elif role in _NUMERIC_ROLES:
                part[role] = self._numbers(batch, at)
            elif role not in _READ_APART:
                part[role] = as_text(batch[str(at)])
        if Role.TIME in part and part[Role.TIME].dtype == pl.String:
            self._note_odd(Role.TIME, part[Role.TIME], part[Role.TIME].is_not_null())
            part[Role.TIME] = pl.repeat(np.nan, len(batch), eager=True)
        self._parts.append(
            part | {at: as_text(batch[str(at)]) for at in self._columns.flags} | {ROW: batch[ROW]}
        )
        self._kept += len(batch)

    def finish(self) -> Rows:
        table, roles = self._table, self._roles
        if not self._parts:
            raise UserError(f"{table.source} has no rows of readings under its header")
        required = self._columns.required.values()
        text_columns = {at for at, each in self._channels.items() if each.is_text and at not in required}
        used = [at for at, each in self._channels.items() if at not in text_columns and each.numbers]
        if self._first_short and self._shortest <= max([*used, roles.get(Role.VALUE, 0)]):
            row, width = self._first_short
            raise table.fault(row, width, f"the row ends after {width} of its {len(table.names)} cells")
        _check_cells(table.source, [each for at, each in self._channels.items() if at not in text_columns])
        if self._skipped:
            log.warning("%s: skipped rows that hold no reading: %s", table.source, listed(self._skipped))
        whole = {key: pl.concat([part.pop(key) for part in self._parts]) for key in list(self._parts[0])}
        numbers = whole.pop(ROW).to_numpy()
        words = {
            role: Words(list(each.places), whole.pop(role).to_numpy())
            for role, each in self._vocabularies.items()
        }
        coded = {
            at
            for at, each in self._channels.items()
            if each.is_attribute or (each.keeps_text and at in text_columns)
        }
        times, elapsed, time_fault = self._times(whole.pop(Role.TIME, None), numbers)
        engines, engine = self._engines(words.pop(Role.ENGINE, None), numbers)
        return Rows(
            table=table,
            columns=self._columns,
            numbers=numbers,
            engines=engines,
            engine=engine,
            counters=whole.pop(Role.CYCLE).to_numpy() if Role.CYCLE in whole else None,
            times=times,
            elapsed=elapsed,
            time_fault=time_fault,
            values={at: each.values(at in coded) for at, each in self._channels.items()},
            worded={at: each.worded() for at, each in self._channels.items()},
            text_columns=text_columns,
            texts={code: text for at in coded for code, text in self._channels[at].texts.items()},
            mixed={
                role: (whole.pop(role).to_numpy(), self._odd(role))
                for role in (Role.VALUE, Role.RUNNING, Role.CRITERION)
                if role in whole
            },
            words=words,
            cells={role: cells for role, cells in whole.items() if isinstance(role, Role)},
            flags={at: whole[at] for at in self._columns.flags},
            sample={at: np.concatenate(parts) for at, parts in self._samples.items()},
        )

    def _find_marks(self, batch: pl.DataFrame) -> None:
        numeric = [
            *self._channels,
            *(at for role, at in self._roles.items() if role in (Role.VALUE, Role.CYCLE)),
        ]
        if not self._parts or any(self._marks[at] is None for at in numeric):
            shown = decimal_marks([batch[str(at)] for at in range(len(self._marks))])
            self._marks = [known or mark for known, mark in zip(self._marks, shown, strict=True)]

    def _numbers(self, batch: pl.DataFrame, at: int) -> pl.Series:
        return to_numbers(batch[str(at)], self._marks[at])

    def _keys(self, batch: pl.DataFrame) -> dict[Role | int | str, pl.Series]:
        """Times that have no common form stay text, as only the whole column shows how to read them."""
        roles = self._roles
        keys: dict[Role | int | str, pl.Series] = {
            role: pl.Series(each.number(batch[str(roles[role])])) for role, each in self._vocabularies.items()
        }
        if Role.CYCLE in roles:
            keys[Role.CYCLE] = self._numbers(batch, roles[Role.CYCLE])
        if Role.TIME in roles:
            cells = batch[str(roles[Role.TIME])]
            cells = with_clock(cells, batch[str(roles[Role.CLOCK])]) if Role.CLOCK in roles else cells
            keys[Role.TIME] = as_text(cells) if (times := quick_times(cells)) is None else pl.Series(times)
        return keys

    def _idle(self, batch: pl.DataFrame, keys: dict[Role | int | str, pl.Series]) -> np.ndarray:
        """Notes, units, totals and repeated headers."""
        idle = np.zeros(len(batch), bool)
        if Role.ENGINE in keys and Role.ORIGIN not in self._roles:
            firsts = keys[Role.ENGINE].arg_unique()
            totals = as_text(batch[str(self._roles[Role.ENGINE])].gather(firsts)).str.contains(SUMMARY)
            if totals.any():
                idle = np.isin(keys[Role.ENGINE].to_numpy(), keys[Role.ENGINE].gather(firsts).filter(totals))
        if Role.CYCLE in keys:
            suspect = np.isnan(keys[Role.CYCLE].to_numpy())
        elif Role.TIME in keys and keys[Role.TIME].dtype != pl.String:
            return idle
        elif Role.TIME in keys:
            suspect = ~keys[Role.TIME].str.contains(r"^\s*(?:\d|\w+,? \w* ?\d)").to_numpy()
        else:  # every row is a cycle, so an empty cell must not shift the count
            suspect = as_text(batch["0"]).str.contains(r"^[^\d]+$").to_numpy()
        if suspect.any():
            idle[suspect] |= are_notes(batch.filter(suspect), self._table, self._columns, self._marks)
        return idle

    def _check_counters(self, batch: pl.DataFrame, counters: pl.Series) -> None:
        at, numbers = self._roles[Role.CYCLE], counters.to_numpy()
        sound = (numbers >= 0) & (numbers <= LARGEST_CYCLE)
        if not (fine := sound | (np.isnan(numbers) & counters.is_not_null().to_numpy())).all():
            bad = batch.row(int(fine.argmin()), named=True)
            problem = f"{quoted(bad[str(at)])} is not a cycle number (a whole number from 0 up)"
            if not sound.any():
                problem += ". Name the cycle column with --cycle-column, or add one"
            raise self._table.fault(bad[ROW], at, problem)

    def _note_odd(self, role: Role, cells: pl.Series, odd: pl.Series) -> None:
        if odd.any():
            places = odd.arg_true().cast(pl.Int64) + self._kept
            self._odd_cells[role].append(pl.DataFrame({"at": places, "text": as_text(cells.filter(odd))}))

    def _odd(self, role: Role) -> pl.DataFrame:
        return pl.concat([NO_WORDS, *self._odd_cells[role]])

    def _times(
        self, quick: pl.Series | None, numbers: np.ndarray
    ) -> tuple[np.ndarray | None, np.ndarray | None, UserError | None]:
        if quick is None:
            return None, None, None
        times, (places, text) = quick.to_numpy(writable=True), self._odd(Role.TIME)
        column = self._roles[Role.TIME]
        try:
            if len(places):
                times[places] = read_times(
                    text,
                    self._table.names[column],
                    self._layout.date_order,
                    lambda at, problem: self._table.fault(numbers[places[at]], column, problem),
                )
        except UserError as fault:
            elapsed = to_numbers(text, self._marks[column]).to_numpy()
            counts = (
                len(text) == len(times) and np.isfinite(elapsed).all() and not isinstance(fault, UnclearDate)
            )
            return None, elapsed if counts else None, fault
        return None if np.isnan(times).all() else times, None, None

    def _engines(self, ids: Words | None, numbers: np.ndarray) -> tuple[list[str], np.ndarray]:
        if ids is None:
            return [""], np.zeros(len(numbers), np.int32)
        verbatim = Role.ORIGIN in self._roles
        engines, engine = number_engines(ids.distinct, ids.places, verbatim)
        for blank in ("",) if verbatim else ("", "NaN", "nan", "#N/A"):
            if blank in engines:
                row = numbers[np.argmax(engine == engines.index(blank))]
                raise self._table.fault(row, self._roles[Role.ENGINE], "the engine id is missing")
        return engines, engine


def _check_cells(source: str, channels: Sequence[ChannelCells]) -> None:
    for channel in channels:
        if fault := channel.fault():
            raise fault
    report_statuses(source, sum((channel.statuses for channel in channels), Counter()))
