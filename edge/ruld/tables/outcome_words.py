"""Finds the column that says how lives ended, in words or as 0 and 1, and which way round it is."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from ruld.errors import UserError
from ruld.tables.layout import Layout
from ruld.tables.numbers import MISSING
from ruld.tables.roles import ONE_IS_CENSORED, ONE_IS_FAILED, Role, called, plain_name
from ruld.tables.rows import Rows
from ruld.tables.table import quoted

BLANK, RUNNING, UNEXPLAINED, PREVENTIVE, RETIRED, FAILED, UNREADABLE = range(7)
_WORDS = {
    **dict.fromkeys(MISSING, BLANK),
    "unknown": UNEXPLAINED,
    **dict.fromkeys(("running", "censored", "in service", "suspended", "suspension", "survived"), RUNNING),
    **dict.fromkeys(
        ("ok", "normal", "healthy", "active", "alive", "working", "not failed", "no failure"), RUNNING
    ),
    **dict.fromkeys(("preventive", "preventative", "overhaul", "overhauled", "planned"), PREVENTIVE),
    **dict.fromkeys(("retire", "retired"), RETIRED),
    **dict.fromkeys(("failed", "failure", "fail", "broken", "breakdown", "dead"), FAILED),
}
_ONES, _ZEROS = (
    ("1", "1.0", "1,0", "1.00", "true", "yes", "y"),
    ("0", "0.0", "0,0", "0.00", "false", "no", "n"),
)
_IN_ORDER = re.compile("(?:is|still)?(?:running|ok|healthy|normal|active|inservice|working)")


@dataclass(frozen=True)
class OutcomeColumn:
    at: int
    cells: pl.Series
    codes: np.ndarray
    is_inverse: bool
    is_certain: bool  # the user or its name `outcome` says what it is, so it may end a life in mid-table


def is_inverse(name: str, layout: Layout) -> bool:
    """Whether a 1 in it means that the engine did not fail."""
    plain = plain_name(name)
    return bool(
        called([name], layout.censored_column)
        or ONE_IS_CENSORED.fullmatch(plain)
        or _IN_ORDER.fullmatch(plain)
    )


def codes_of(cells: pl.Series, flags: bool, inverse: bool = False) -> np.ndarray:
    one, zero = (RUNNING, FAILED) if inverse else (FAILED, RUNNING)
    meanings = _WORDS | dict.fromkeys(_ONES, one) | dict.fromkeys(_ZEROS, zero) if flags else _WORDS
    known = {cell: meanings.get(cell.strip().lower(), UNREADABLE) for cell in cells.unique()}
    return cells.replace_strict(known, return_dtype=pl.Int8).to_numpy()


def find_outcome_column(rows: Rows, layout: Layout) -> OutcomeColumn | None:
    names = rows.table.names
    for role in (Role.CENSORED, Role.OUTCOME):
        if role in rows.cells:
            at, cells, is_named = rows.roles[role], rows.cells[role], bool(getattr(layout, role.value))
            inverse = is_inverse(names[at], layout)
            codes = codes_of(cells, flags=is_named, inverse=inverse)
            if codes.max() == UNREADABLE:
                bad = int(codes.argmax())
                problem = f"{quoted(cells[bad])} is not failed, preventive or running"
                raise rows.fault(
                    bad, role, f"{problem}. {advice(names[at], cells.unique().sort().to_list())}"
                )
            return OutcomeColumn(at, cells, codes, inverse, is_certain=True)
    found = []
    for at, cells in rows.flags.items():
        plain = plain_name(names[at])
        inverse = bool(ONE_IS_CENSORED.fullmatch(plain))
        has_meaning = inverse or bool(ONE_IS_FAILED.fullmatch(plain))
        codes, as_words = codes_of(cells, has_meaning, inverse), codes_of(cells, flags=False)
        is_flag = as_words.max() == UNREADABLE
        if codes.max() != UNREADABLE and (is_flag or (FAILED in codes and at != rows.roles.get(Role.EVENT))):
            found.append(OutcomeColumn(at, cells, codes, inverse and is_flag, is_certain=False))
    # `failure` is often a model's target, such as "fails within 30 cycles", where the others never are.
    return min(
        found, key=lambda each: (not each.is_inverse, plain_name(names[each.at]) != "event"), default=None
    )


def advice(name: str, values: list[str]) -> str:
    """The options that settle what a column with these values means."""
    shown, said = quoted(name), [value.strip() for value in values if value.strip().lower() not in MISSING]
    if all(value.lower() in _ONES + _ZEROS for value in said):
        choice = f"Pass --outcome-column {shown} if 1 means failed, --censored-column {shown} if it does not"
    else:
        choice = f"Pass --fails-at {quoted(f'{name} == VALUE')} with the value that means failed"
    return f"{choice}, or --ignore {shown}"


def doubt(source: str, name: str, values: list[str]) -> UserError:
    shown = " and ".join(map(quoted, sorted(values)))
    return UserError(
        f"{source}: {quoted(name)} is {shown} at the ends of lives, and may say which failed. "
        + advice(name, values)
    )
