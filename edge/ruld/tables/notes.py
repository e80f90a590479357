"""Tells rows of notes, units, totals and repeated headers from readings that lack a cycle or time."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ruld.errors import UserError
from ruld.tables.columns import Columns
from ruld.tables.numbers import MISSING, to_numbers
from ruld.tables.roles import Role
from ruld.tables.table import ROW, Table, as_text

SUMMARY = r"(?i)^\s*(?:(?:grand |sub)?totals?|sum|summe|mean|average|count)\b[\s:]*$"


def are_notes(rows: pl.DataFrame, table: Table, columns: Columns, marks: Sequence[str | None]) -> np.ndarray:
    names, roles = table.names, columns.roles
    for row, *cells in rows.select(ROW, *map(str, range(len(names)))).head(1000).iter_rows():
        header = tuple(str(cell or "").strip().lstrip("\ufeff") for cell in cells)
        if header != names and set(header) == set(names):
            raise UserError(
                f"{table.source}, row {row}: a second header puts the columns in another order. "
                "Save each part as a file of its own"
            )
    data = np.zeros(len(rows), bool)
    for at in [*columns.channels, *([roles[Role.VALUE]] if Role.VALUE in roles else [])]:
        data |= ~np.isnan(to_numbers(rows[str(at)], marks[at]).to_numpy())
    for at in (roles[role] for role in (Role.EVENT, Role.OUTCOME) if role in roles):
        data |= ~as_text(rows[str(at)]).str.strip_chars().is_in([*MISSING, names[at]]).to_numpy()
    first = as_text(rows["0"])
    return ~data | (first.str.contains(r"^\s*#(?:\s|$)") | first.str.contains(SUMMARY)).to_numpy()
