"""A file as named columns of cells, whatever its format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from ruld.errors import UserError

ROW = "row"  # as an editor or a spreadsheet numbers it
WIDTH = "width"  # cells in the row
MOST_COLUMNS = 2000
MOST_ROWS = 20_000_000


@dataclass(frozen=True)
class Table:
    """Each batch has ROW, WIDTH, and a text or number column "0", "1", ... for each name."""

    source: str
    names: tuple[str, ...]
    batches: Iterator[pl.DataFrame]

    def fault(self, row: int, column: int, problem: str) -> UserError:
        return UserError(f"{self.source}, row {row}, column {quoted(self.names[column])}: {problem}")


def quoted(text: object) -> str:
    """A user's text, short and safe to print."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(items: Sequence[object], most: int = 8) -> str:
    shown = ", ".join(quoted(item) if isinstance(item, str) else str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
