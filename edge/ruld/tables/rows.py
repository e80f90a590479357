"""A table's rows as arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from ruld.errors import UserError
from ruld.tables.columns import Columns
from ruld.tables.roles import Role
from ruld.tables.table import Table

NO_WORDS = pl.DataFrame(schema={"at": pl.Int64, "text": pl.String})


@dataclass(frozen=True)
class Words:
    """A column with few distinct cells."""

    distinct: list[str]
    places: np.ndarray  # (n,) among them


@dataclass(frozen=True)
class Rows:
    """A table's data rows, in the file's order. Every array has an item for each."""

    table: Table
    columns: Columns
    numbers: np.ndarray  # as an editor numbers the rows
    engines: list[str]
    engine: np.ndarray  # index into `engines`
    counters: np.ndarray | None  # floats; NaN where a row has none
    times: np.ndarray | None  # seconds since 1970
    elapsed: np.ndarray | None  # where the time column holds plain numbers instead
    time_fault: UserError | None  # why it gave no times
    values: dict[int, np.ndarray]  # by column
    worded: dict[int, np.ndarray]  # the places where a value is missing because a status stands there
    text_columns: set[int]  # of `values`
    texts: dict[float, str]  # by `text_code`
    mixed: dict[Role, tuple[np.ndarray, pl.DataFrame]]  # numbers; and `at` and `text` of the other cells
    words: dict[Role, Words]
    cells: dict[Role, pl.Series]  # the other roles: floats (null where unreadable) or text
    flags: dict[int, pl.Series]  # text, by column
    sample: dict[int, np.ndarray]  # some values of every column that may be a channel

    @property
    def roles(self) -> dict[Role, int]:
        return self.columns.roles

    @cached_property
    def has_values(self) -> np.ndarray:
        found = np.zeros(len(self.numbers), bool)
        for at, values in self.values.items():
            if at not in self.text_columns and at not in self.columns.attributes.values():
                found |= ~np.isnan(values)
        return found

    def name(self, role: Role) -> str | None:
        return self.table.names[self.roles[role]] if role in self.roles else None

    def fault(self, at: int, role: Role, problem: str) -> UserError:
        if role not in self.roles:
            return UserError(f"{self.table.source}, row {self.numbers[at]}: {problem}")
        return self.table.fault(self.numbers[at], self.roles[role], problem)
