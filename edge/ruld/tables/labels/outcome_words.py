"""Finds the column that says how lives ended, in words or as 0 and 1, and which way round it is."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from ruld.parsing.missing import MISSING_WORDS
from ruld.tables.schema.column import Column
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.roles import ONE_IS_CENSORED, ONE_IS_FAILED, Role, plain_name
from ruld.tables.table import option, quoted

BLANK, RUNNING, UNEXPLAINED, PREVENTIVE, RETIRED, FAILED, UNREADABLE = range(7)
_WORDS = {
    **dict.fromkeys(MISSING_WORDS, BLANK),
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
    column: Column
    codes: np.ndarray
    is_inverse: bool
    is_certain: bool  # the user or its name `outcome` says what it is, so it may end a life in mid-table


def is_inverse(column: Column) -> bool:
    """Whether a 1 in it means that the engine did not fail."""
    name = plain_name(column.name)
    return bool(column.role is Role.CENSORED or ONE_IS_CENSORED.fullmatch(name) or _IN_ORDER.fullmatch(name))


def codes_of(cells: pl.Series, flags: bool, inverse: bool = False) -> np.ndarray:
    one, zero = (RUNNING, FAILED) if inverse else (FAILED, RUNNING)
    meanings = _WORDS | dict.fromkeys(_ONES, one) | dict.fromkeys(_ZEROS, zero) if flags else _WORDS
    known = {cell: meanings.get(cell.strip().lower(), UNREADABLE) for cell in cells.unique()}
    return cells.replace_strict(known, return_dtype=pl.Int8).to_numpy()


def find_outcome_column(frame: Frame) -> OutcomeColumn | None:
    if column := frame.column(Role.CENSORED) or frame.column(Role.OUTCOME):
        is_named = bool(frame.layout.outcome_column or frame.layout.censored_column)
        codes = codes_of(column.text, is_named, is_inverse(column))
        if codes.max() == UNREADABLE:
            problem = f"{quoted(column.text[int(codes.argmax())])} is not failed, preventive or running"
            raise frame.fault(
                int(codes.argmax()), column, f"{problem}. {advice(column.name, column.coded[0])}"
            )
        return OutcomeColumn(column, codes, is_inverse(column), is_certain=True)
    found = []
    for column in frame.having(Role.FLAG, Role.EVENT):
        inverse = bool(ONE_IS_CENSORED.fullmatch(plain_name(column.name)))
        has_meaning = inverse or bool(ONE_IS_FAILED.fullmatch(plain_name(column.name)))
        codes = codes_of(column.text, has_meaning, inverse)
        is_flag = codes_of(column.text, flags=False).max() == UNREADABLE
        if codes.max() != UNREADABLE and (is_flag or (FAILED in codes and column.role is Role.FLAG)):
            found.append(OutcomeColumn(column, codes, inverse and is_flag, is_certain=False))
    # `failure` is often a model's target, such as "fails within 30 cycles", where the others never are.
    return min(found, key=lambda each: (not each.is_inverse, each.column.role is Role.FLAG), default=None)


def advice(name: str, values: list[str]) -> str:
    """The options that settle what a column with these values means."""
    if all(value.strip().lower() in (*_ONES, *_ZEROS, *MISSING_WORDS) for value in values):
        failed, censored = option("--outcome-column", name), option("--censored-column", name)
        choice = f"Pass {failed} if 1 means failed, {censored} if it does not"
    else:
        choice = f"Pass {option('--fails-at', f'{name} == VALUE')} with the value that means failed"
    return f"{choice}, or {option('--ignore', name)}"
