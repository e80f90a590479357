"""A file as named columns of cells, whatever its format, and how messages show a user's text."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from ruld.errors import UserError

MOST_COLUMNS = 2000
MOST_ROWS = 20_000_000


@dataclass(frozen=True)
class Table:
    source: str
    names: tuple[str, ...]
    cells: list[pl.Series]  # text, unless the format has types
    rows: np.ndarray  # as an editor or a spreadsheet numbers them
    short_rows: dict[int, int] = field(default_factory=dict)  # how many cells each has
    sheet: str = ""  # its name, in a workbook
    title: str = ""  # the rows above the header


def check_size(source: str, rows: int, columns: int) -> None:
    if rows > MOST_ROWS or columns > MOST_COLUMNS:
        raise UserError(f"{source} is past the limit of {MOST_COLUMNS:,} columns or {MOST_ROWS:,} rows")


def quoted(text: object) -> str:
    """A user's text, short and safe to print."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(items: Sequence[object], most: int = 8) -> str:
    shown = ", ".join(quoted(item) if isinstance(item, str) else str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def option(flag: str, *values: str) -> str:
    """An option as a user can paste it into a shell."""
    value = ",".join(values)
    if not value.isprintable():
        return f"{flag} {quoted(value)}"
    return f"{flag} {shlex.quote(value)}" if "'" in value else f"{flag} '{value}'"
