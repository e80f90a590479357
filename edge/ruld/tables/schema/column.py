"""One column or tag: its role, and its cells in each form that is asked for."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from ruld.cycles import text_value
from ruld.cycles.samples import LARGEST_VALUE
from ruld.domain.cycle_rule import Condition
from ruld.parsing.conditions import compare
from ruld.parsing.missing import MISSING_WORDS, is_status
from ruld.tables.numbers import is_amount, thinned, to_numbers
from ruld.tables.schema.roles import Role, is_usual

MOST_CODES = 8  # distinct whole numbers in a column that holds codes, and no amounts
_WITH_UNIT = r"^\s*([-+]?\d[\d.,]*(?:[eE][-+]?\d+)?)\s*([°\p{L}][°\p{L}/·²³]*|[a-z]+\d/[a-z]+|[a-z]+/s\d)\s*$"


@dataclass(eq=False)
class Column:
    name: str
    cells: pl.Series  # as the file has them; null where empty
    mark: str | None = None  # the decimal mark
    rows: np.ndarray | None = None  # a tag's places among the frame's rows; a column has a cell in each
    role: Role = Role.OPEN
    why: str = ""
    held: np.ndarray | None = None  # where a cycle's value was carried on from an earlier cycle

    def settled(self, role: Role, why: str) -> "Column":
        """A copy, which keeps what has been parsed so far."""
        column = copy(self)
        column.role, column.why = role, why
        return column

    def take(self, at: np.ndarray, rows: np.ndarray | None = None) -> "Column":
        return replace(self, cells=self.cells.gather(at), rows=rows)

    def blanked(self, bad: np.ndarray) -> "Column":
        """These cells are still samples, but have no value."""
        cells = self.cells if self.cells.dtype == pl.String else self.cells.cast(pl.Float64)
        return replace(self, cells=cells.zip_with(pl.Series(~bad), pl.Series([np.nan]).cast(cells.dtype)))

    @property
    def places(self) -> np.ndarray:
        return np.arange(len(self.cells)) if self.rows is None else self.rows

    @cached_property
    def text(self) -> pl.Series:
        return _as_text(self.cells)

    @cached_property
    def sample(self) -> pl.Series:
        """The text of some cells from all through it, with none that is missing."""
        text = _as_text(thinned(self.cells.drop_nulls() if self.cells.has_nulls() else self.cells))
        return text.filter(~text.str.to_lowercase().is_in(MISSING_WORDS))

    @cached_property
    def parsed(self) -> pl.Series:
        """NaN where a cell is missing, and null where it holds a word."""
        return _parsed(self.cells, self.mark).rechunk()  # so that `numbers` shares its memory

    @cached_property
    def numbers(self) -> np.ndarray:
        """NaN wherever there is no finite number."""
        numbers = self.parsed.to_numpy()
        return np.where(np.isinf(numbers), np.nan, numbers) if np.isinf(numbers).any() else numbers

    @cached_property
    def some_numbers(self) -> np.ndarray:
        numbers = to_numbers(self.sample, self.mark).to_numpy()
        return numbers[np.isfinite(numbers)]

    def numbers_in(self, rows: np.ndarray) -> np.ndarray:
        """NaN in those of the frame's rows that are another tag's."""
        if self.rows is None:
            return self.numbers[rows]
        cells = np.searchsorted(self.rows, rows).clip(max=len(self.rows) - 1)
        return (
            np.where(self.rows[cells] == rows, self.numbers[cells], np.nan)
            if len(self.rows)
            else rows * np.nan
        )

    @cached_property
    def words(self) -> pl.DataFrame:
        """The place (`at`) and `text` of each cell that is neither a number nor missing."""
        at = self.parsed.is_null().arg_true()
        return pl.DataFrame({"at": at, "text": _as_text(self.cells.gather(at))})

    @cached_property
    def is_text(self) -> bool:
        """Whether it has more words than numbers. A historian's status, such as `Bad`, is neither."""
        numbers = _parsed(self.sample, self.mark)
        counts = self.sample.filter(numbers.is_null()).value_counts(name="#").rows()
        amounts = numbers.count() + sum(count for word, count in counts if is_amount(word))
        statuses = sum(count for word, count in counts if is_status(word))
        return len(numbers) - statuses > 2 * amounts or (len(numbers) > 0 and not amounts)

    @cached_property
    def is_code(self) -> bool:
        """Whether it holds a few whole numbers."""
        codes = np.unique(self.some_numbers)
        return (
            0 < len(codes) <= MOST_CODES
            and len(self.some_numbers) == len(self.sample)
            and not (codes % 1).any()
        )

    @cached_property
    def coded(self) -> tuple[list[str], np.ndarray]:
        """Its distinct cells in order of appearance, and each cell's place among them."""
        cells = self.cells.cast(pl.String).fill_null("")
        distinct = cells.unique(maintain_order=True)
        codes = cells.cast(pl.Enum(distinct)).to_physical().to_numpy()
        text = distinct.str.strip_suffix(".0") if self.cells.dtype.is_float() else distinct
        return text.to_list(), codes.astype(np.int32)

    def drop_text(self) -> None:
        """A measurement's text takes twice the memory of its numbers. An empty cell stays null."""
        if self.cells.dtype == pl.String and not (self.is_code or self.parsed.has_nulls()):
            has_gaps = self.parsed.is_nan().any()
            self.cells = self.parsed.set(_as_text(self.cells) == "", None) if has_gaps else self.parsed

    def values(self, keep_words: bool = False) -> np.ndarray:
        """With `on` and `off` as 1 and 0. Other words are missing, unless they are kept for a comparison."""
        if self.words.is_empty():
            return self.numbers
        meanings = {word: text_value(word) for word in self.words["text"].unique()}
        for word, value in meanings.items():
            if value > LARGEST_VALUE and (is_status(word) or not keep_words):
                meanings[word] = np.nan
        values = self.numbers.copy()
        values[self.words["at"]] = self.words["text"].replace_strict(meanings, return_dtype=pl.Float64)
        return values

    def meets(self, condition: Condition) -> np.ndarray:
        """1, 0, or NaN where the value is missing."""
        operand = condition.operand
        values = self.values(isinstance(operand, str))
        holds = compare(condition, values, text_value(operand) if isinstance(operand, str) else operand)
        return np.where(np.isnan(values), np.nan, holds)


def by_names(patterns: Sequence[str], columns: Sequence[Column]) -> list[Column]:
    """Those with such names, the best first."""
    return [
        *dict.fromkeys(each for pattern in patterns for each in columns if is_usual(each.name, [pattern]))
    ]


def is_switch(condition: Condition) -> bool:
    return condition.operator in (None, "==", "!=")


def joint_codes(columns: Sequence[Column]) -> tuple[list[tuple[str, ...]], np.ndarray]:
    """As `Column.coded`, for the combinations of several columns' cells."""
    distinct, codes = [(word,) for word in columns[0].coded[0]], columns[0].coded[1]
    combinations: list[tuple[str, ...]] = list(distinct)
    for words, more in (column.coded for column in columns[1:]):
        pairs, codes = Column("", pl.Series(codes.astype(np.int64) * len(words) + more)).coded
        combinations = [(*combinations[int(p) // len(words)], words[int(p) % len(words)]) for p in pairs]
    return combinations, codes


def _as_text(cells: pl.Series) -> pl.Series:
    text = cells.cast(pl.String).fill_null("").str.strip_chars()
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def _parsed(cells: pl.Series, mark: str | None) -> pl.Series:
    """A unit may stand in the cells, if it is the same in all and most have it."""
    numbers = to_numbers(cells, mark)
    if 2 * numbers.null_count() <= numbers.is_not_nan().sum() + numbers.null_count():
        return numbers
    at = numbers.is_null().arg_true()
    amounts, units = cells.gather(at).cast(pl.String).str.extract_groups(_WITH_UNIT).struct.unnest()
    if units.drop_nulls().n_unique() != 1:
        return numbers
    return numbers.scatter(at, to_numbers(amounts, mark).set(amounts.is_null(), None))
