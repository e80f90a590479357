"""A file as named columns of cells, whatever its format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import polars as pl

from ruld.errors import UserError
from ruld.tables.numbers import MISSING

ROW = "row"  # as an editor or a spreadsheet numbers it
WIDTH = "width"  # cells in the row
HEAD_ROWS = 200
MOST_COLUMNS = 2000
MOST_ROWS = 20_000_000


@dataclass(frozen=True)
class Table:
    """Each batch has ROW, WIDTH, and a text or number column "0", "1", ... for each name."""

    source: str
    names: tuple[str, ...]
    batches: Iterator[pl.DataFrame]
    head: pl.DataFrame  # the first rows, which the batches have too

    @classmethod
    def of(cls, source: str, names: Sequence[str], batches: Iterator[pl.DataFrame]) -> "Table":
        first = next(filter(len, batches), None)
        if first is None:
            return cls(source, tuple(names), batches, pl.DataFrame(schema=[*map(str, range(len(names)))]))
        return cls(source, tuple(names), chain([first], batches), first.head(HEAD_ROWS))

    def first_cells(self, column: int) -> pl.Series:
        """As text, without the empty ones."""
        cells = as_text(self.head[str(column)]).str.strip_chars()
        return cells.filter(~cells.str.to_lowercase().is_in(MISSING))

    def fault(self, row: int, column: int, problem: str) -> UserError:
        return UserError(f"{self.source}, row {row}, column {quoted(self.names[column])}: {problem}")


def as_text(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).fill_null("")


def quoted(text: object) -> str:
    """A user's text, short and safe to print."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(items: Sequence[object], most: int = 8) -> str:
    shown = ", ".join(quoted(item) if isinstance(item, str) else str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
