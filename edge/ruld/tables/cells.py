"""One column's cells as the values of a channel, a batch at a time."""

import logging
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from ruld.domain.channels import text_code
from ruld.errors import UserError
from ruld.tables.numbers import is_number, to_numbers, why_unreadable
from ruld.tables.table import ROW, Table, as_text, quoted

log = logging.getLogger(__name__)

# What a historian writes in place of a value: `Bad`, `I/O Timeout`, `[-11059] No Good Data`.
STATUS = r"(?i)^\s*(?:\D*$|\[-?\d+\]|bad|err|uncertain)"
_WITH_UNIT = r"^\s*([-+]?\d[\d.,]*(?:[eE][-+]?\d+)?)\s*([°\p{L}][°\p{L}/·²³]*|[a-z]+\d/[a-z]+|[a-z]+/s\d)\s*$"


class Vocabulary:
    """Numbers the distinct cells of a column, so that its text is held once."""

    def __init__(self) -> None:
        self.places: dict[str, int] = {}

    def number(self, cells: pl.Series) -> np.ndarray:
        if cells.dtype.is_integer() and not cells.has_nulls():
            distinct = cells.unique().sort()
            local = np.searchsorted(distinct.to_numpy(), cells.to_numpy())
        else:
            cells = as_text(cells)
            distinct = cells.unique(maintain_order=True)
            local = cells.cast(pl.Enum(distinct)).to_physical().to_numpy()
        known = [self.places.setdefault(str(word), len(self.places)) for word in distinct]
        return np.array(known, np.int32)[local]


@dataclass
class ChannelCells:
    table: Table
    at: int
    is_attribute: bool
    keeps_text: bool  # in case the whole column turns out to be text
    parts: list[np.ndarray] = field(default_factory=list)
    statuses: Counter[str] = field(default_factory=Counter)
    texts: dict[float, str] = field(default_factory=dict)  # by `text_code`
    numbers: int = 0
    _coded: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)  # places, and their codes
    _units: Counter[str] = field(default_factory=Counter)
    _unreadable: int = 0
    _first: dict[str, tuple[int, str]] = field(default_factory=dict)  # row and cell, by unit or ""
    _count: int = 0

    def add(self, batch: pl.DataFrame, mark: str | None) -> None:
        cells = batch[str(self.at)]
        numbers = to_numbers(cells, mark)
        if numbers.has_nulls():
            places = numbers.is_null().arg_true()
            words = as_text(cells.gather(places))
            self._coded.append((places.to_numpy().astype(np.int64) + self._count, self._codes(words)))
            if not self.is_attribute:
                numbers = numbers.scatter(places, self._rescued(words, batch[ROW].gather(places), mark))
        values = numbers.to_numpy()
        finite = np.isfinite(values)
        self.numbers += int(finite.sum())
        self.parts.append(values if finite.all() else np.where(finite, values, np.nan))
        self._count += len(batch)

    @property
    def is_text(self) -> bool:
        """Of a column that may or may not be a channel. In any other, text is a status or a fault."""
        if "" in self._first and is_number(self._first[""][1]):
            return False
        return self._unreadable + self.statuses.total() > self.numbers

    def values(self, as_codes: bool) -> np.ndarray:
        values = np.concatenate(self.parts)
        self.parts.clear()
        for places, codes in self._coded if as_codes else ():
            values[places] = codes
        return values

    def worded(self) -> np.ndarray:
        """The places that hold a word, and so are not just empty."""
        return np.concatenate([np.zeros(0, np.int64), *(places for places, _ in self._coded)])

    def fault(self) -> UserError | None:
        """A unit may stand in the cells, if it is the same in all and most have it."""
        if "" in self._first:
            row, cell = self._first[""]
            return self.table.fault(row, self.at, f"{quoted(cell)} {why_unreadable(cell)}")
        for unit, count in self._units.most_common()[-1:]:
            if len(self._units) > 1 or 2 * count <= self.numbers:
                row, cell = self._first[unit]
                problem = f"{quoted(cell)} is not a number, and other cells have no such unit. Convert it"
                return self.table.fault(row, self.at, problem)
        return None

    def _codes(self, words: pl.Series) -> np.ndarray:
        if not (self.is_attribute or self.keeps_text):
            return np.zeros(0)
        codes = {word: text_code(word) for word in words.unique(maintain_order=True)}
        self.texts = {code: word.strip() for word, code in codes.items()} | self.texts
        return words.replace_strict(codes, return_dtype=pl.Float64).to_numpy()

    def _rescued(self, words: pl.Series, rows: pl.Series, mark: str | None) -> pl.Series:
        is_status = words.str.contains(STATUS)
        self.statuses.update(dict(words.filter(is_status).str.strip_chars().value_counts().iter_rows()))
        amounts, units = words.str.extract_groups(_WITH_UNIT).struct.unnest()
        numbers = to_numbers(amounts, mark)
        found = pl.DataFrame({"unit": units, ROW: rows, "cell": words, "number": numbers}).filter(~is_status)
        found = found.with_columns(unit=pl.when(pl.col("number").is_not_null()).then("unit").fill_null(""))
        for unit, row, cell, _ in found.unique("unit", keep="first").iter_rows():
            self._first.setdefault(unit, (row, cell))
        self._units.update(dict(found["unit"].value_counts().iter_rows()))
        self._unreadable += self._units.pop("", 0)
        return numbers


def report_statuses(source: str, statuses: Counter[str]) -> None:
    if statuses:
        found = ", ".join(f"{quoted(word)} ({count:,})" for word, count in statuses.most_common(8))
        log.warning(
            "%s: %s cells hold words, and count as missing values: %s", source, f"{statuses.total():,}", found
        )
