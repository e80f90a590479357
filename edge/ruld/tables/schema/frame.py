"""The typed frame: rows that each have an engine and perhaps a time, and columns that each have a role."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ruld.errors import UserError
from ruld.tables.layout import Layout, flag
from ruld.tables.request import Request
from ruld.tables.schema.column import Column, by_names
from ruld.tables.schema.roles import FIELDS, Role, called, renamed, why_no_feature
from ruld.tables.table import listed, quoted

log = logging.getLogger(__name__)

ROWS_OF_A_FILE = 2**32  # in `Frame.rows`


@dataclass(frozen=True)
class Frame:
    """Every array has an item for each row, in the order of the files."""

    request: Request
    files: tuple[str, ...]
    rows: np.ndarray  # the row's number in its file, plus ROWS_OF_A_FILE for each earlier file
    columns: tuple[Column, ...]
    engines: Sequence[str]  # in natural order
    engine: np.ndarray  # places among them
    times: np.ndarray | None = None  # seconds since 1970
    elapsed: np.ndarray | None = None  # where the time column holds plain numbers instead
    is_export: bool = False
    is_long: bool = False  # a row holds only some of the channels of its time
    is_one_engine: bool = False  # named after its file
    title: str = ""  # the rows above its header

    @property
    def source(self) -> str:
        return self.files[0] + (f" and {len(self.files) - 1} more" if len(self.files) > 1 else "")

    @property
    def layout(self) -> Layout:
        return self.request.layout

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def counters(self) -> np.ndarray | None:
        """NaN where a row has none. A counter that is a tag is the assembler's concern."""
        column = self.column(Role.CYCLE)
        return column.numbers if column and column.rows is None else None

    @cached_property
    def has_values(self) -> np.ndarray:
        found = np.zeros(len(self.rows), bool)
        for column in self.having(Role.CHANNEL):
            found[slice(None) if column.rows is None else column.rows] |= ~np.isnan(column.numbers)
        return found

    @property
    def controls(self) -> list[Column]:
        """The one that says when the engine runs, if there is one."""
        return self.called(self.request.running.tag) if self.request.running else []

    @property
    def numeric(self) -> list[Column]:
        """The undecided columns that may be measurements."""
        numbers = [each for each in self.having(Role.OPEN) if not each.is_text]
        return [
            c
            for c in numbers
            if c.name in self.request.channels or not why_no_feature(c.name) or self.trusts(c)
        ]

    def trusts(self, column: Column) -> bool:
        return bool(self.layout.trust) and self.request.trusts([column.name, *self.names])

    def having(self, *roles: Role) -> list[Column]:
        return [column for column in self.columns if column.role in roles]

    def column(self, role: Role) -> Column | None:
        return next(iter(self.having(role)), None)

    def names_of(self, role: Role) -> list[str]:
        return [column.name for column in self.having(role)]

    def name(self, role: Role) -> str | None:
        return ",".join(self.names_of(role)) or None

    def called(self, name: str | None, *roles: Role) -> list[Column]:
        among = self.having(*roles) if roles else self.columns
        return [among[at] for at in called([column.name for column in among], name)]

    def usual(self, patterns: Sequence[str], among: Sequence[Column] | None = None) -> list[Column]:
        """The undecided columns with such names, the best first."""
        found = by_names(patterns, self.having(Role.OPEN) if among is None else among)
        return [each for each in found if not self.trusts(each)]

    def named(self, field: str) -> list[Column]:
        """The columns that an option names: one, or several with commas between."""
        given = getattr(self.layout, field)
        if not given:
            return []
        names = [given] if self.called(given) else [name.strip() for name in given.split(",")]
        names = [name if self.called(name) else renamed([name], self.layout.renames)[0] for name in names]
        if absent := [name for name in names if not self.called(name)]:
            raise self.refusal(f"there is no column {listed(absent)}, which {flag(field)} names", True)
        return [column for name in names for column in self.called(name)]

    def swapped(self, changes: dict[Column, Column]) -> "Frame":
        return replace(self, columns=tuple(changes.get(column, column) for column in self.columns))

    def settled(self, columns: Iterable[Column], role: Role, why: str) -> "Frame":
        return self.swapped({column: column.settled(role, why) for column in columns})

    def with_named(self, role: Role) -> "Frame":
        """With the role given to the columns that its option names."""
        columns, option = self.named(FIELDS[role]), flag(FIELDS[role])
        if taken := [column.name for column in columns if column.role not in (Role.OPEN, role)]:
            raise self.refusal(f"{option} names {listed(taken)}, which has another use")
        return self.settled(columns, role, f"named by {option}")

    def take(self, kept: np.ndarray) -> "Frame":
        """Only the rows where `kept` is true, and their engines."""
        at, place = np.flatnonzero(kept), np.cumsum(kept) - 1
        columns = tuple(
            each.take(at)
            if each.rows is None
            else each.take(own := np.flatnonzero(kept[each.rows]), place[each.rows[own]])
            for each in self.columns
        )
        is_used = np.bincount(self.engine[at], minlength=len(self.engines)) > 0
        return replace(
            self,
            rows=self.rows[at],
            columns=columns,
            engines=[self.engines[place] for place in np.flatnonzero(is_used).tolist()],
            engine=(np.cumsum(is_used, dtype=np.int32) - 1)[self.engine[at]],
            times=None if self.times is None else self.times[at],
            elapsed=None if self.elapsed is None else self.elapsed[at],
        )

    def record(self) -> "Frame":
        """Writes the roles so far into the account."""
        for at, column in enumerate(self.columns):
            self.request.account.columns[column.name or f"column {at + 1}"] = column.role.value, column.why
        return self

    def refusal(self, problem: str, with_names: bool = False) -> UserError:
        self.record()
        names = f". Its columns are {listed(self.names, 40)}" if with_names else ""
        return UserError(f"{self.source}: {problem}{names}")

    def fault(self, at: int, column: Column | None, problem: str) -> UserError:
        """`at` is a place among the column's cells."""
        place = at if column is None or column.rows is None else column.rows[at]
        file, row = divmod(int(self.rows[place]), ROWS_OF_A_FILE)
        what = f", {'column' if column.rows is None else 'tag'} {quoted(column.name)}" if column else ""
        return UserError(f"{self.files[file]}, row {row}{what}: {problem}")

    def warn(self, doubt: str, places: np.ndarray | Sequence[int] = ()) -> None:
        files, rows = np.divmod(np.sort(self.rows[np.asarray(places, int)]), ROWS_OF_A_FILE)
        for file in np.unique(files):
            log.warning("%s: %s: row %s", self.files[file], doubt, listed(rows[files == file].tolist()))
        if not len(rows):
            log.warning("%s: %s", self.source, doubt)

    def leave_out(self, places: np.ndarray | Sequence[int], which: str) -> None:
        """Reports rows that end up in no life."""
        if len(places):
            self.request.account.left_out[which] += len(places)
            self.warn(f"rows {which} are left out", places)
