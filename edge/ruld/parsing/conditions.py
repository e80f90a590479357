"""Conditions on values, such as `rpm > 500`, and on a list's rows, such as `WORKTYPE in CM, EM`."""

import operator
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ruld.domain.cycle_rule import Condition
from ruld.parsing.numbers import number

_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    None: operator.ne,
}
_SPELLINGS = {"=": "==", "in": "==", "<>": "!=", "not in": "!="}
_NO = (0.0, "", "false", "no", "n", "off")
_QUOTED = r"\"[^\"]*\"|(?<!\w)'[^']*'"
_SYMBOL = re.compile(rf"({_QUOTED}|[^<>=!]+?)\s*(<=|>=|==|!=|<>|<|>|=)\s*([^<>=\s].*)")
_IN = re.compile(rf"({_QUOTED}|[^<>=!\"]+?)\s+(not in|in)\s+(.+)", re.I)
_BARE = re.compile(rf"{_QUOTED}|[^<>=!]+")


def compare(condition: Condition, values: np.ndarray, operand: float) -> np.ndarray:
    return np.asarray(_COMPARISONS[condition.operator](values, operand))


class _Clause(NamedTuple):
    column: str
    operator: str
    operands: tuple[float | str, ...]

    def holds(self, cell: Any) -> bool:
        value = _comparable(cell)
        if self.operator in ("==", "!="):
            return any(_matches(value, each) for each in self.operands) == (self.operator == "==")
        return isinstance(value, float) and bool(_COMPARISONS[self.operator](value, self.operands[0]))


class RowFilter(NamedTuple):
    """Which rows of a list count. A row must meet every clause of one of the alternatives."""

    alternatives: tuple[tuple[_Clause, ...], ...]

    @classmethod
    def parse(cls, text: str) -> "RowFilter":
        """Raises ValueError, with a message for the user."""
        if text.strip().casefold() == "all":
            return cls(((),))
        alternatives = _split(text, r"\s(?:or|OR)\s")
        return cls(tuple(tuple(map(_clause, _split(each, r"\s(?:and|AND)\s"))) for each in alternatives))

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(clause.column for clauses in self.alternatives for clause in clauses))

    def excludes_nothing(self, column: str, cells: Iterable[Any]) -> bool:
        """Whether a `!=` on this column names a value that none of its cells has, as a misspelt one."""
        present = set(map(_comparable, cells))
        clauses = [each for own in self.alternatives for each in own if each.column == column]
        named = (each for c in clauses if c.operator == "!=" and c.operands is not _NO for each in c.operands)
        return not all(any(_matches(value, each) for value in present) for each in named)

    def accepts(self, row: Mapping[str, Any]) -> bool:
        return any(all(each.holds(row[each.column]) for each in clauses) for clauses in self.alternatives)


def _matches(value: float | str, operand: float | str) -> bool:
    """`CM*` stands for any text that begins with CM."""
    if isinstance(operand, str) and operand.endswith("*"):
        return value != "" and str(value).startswith(operand[:-1])
    return value == operand


def _clause(text: str) -> _Clause:
    if parts := _SYMBOL.fullmatch(text) or _IN.fullmatch(text):
        column, sign, given = parts.groups()
        values = _split(given.strip("()[]"), ",") if parts.re is _IN else [given]
        operands = tuple(_comparable(_unquoted(value)) for value in values)
        sign = _SPELLINGS.get(sign.lower(), sign)
        is_one_value = not re.search("[<>=]", re.sub(_QUOTED, "", given))
        if is_one_value and (sign in ("==", "!=") or isinstance(operands[0], float)):
            return _Clause(_unquoted(column), sign, operands)
    elif _BARE.fullmatch(text):
        return _Clause(_unquoted(text), "!=", _NO)
    raise ValueError(
        f'{text!r} is not a condition like "WORKTYPE == CM", "WORKTYPE in CM, EM and STATUS != CAN", '
        '"hours > 2" or "all"'
    )


def _split(text: str, separator: str) -> list[str]:
    """Splits at each separator that is outside quotes."""
    cuts = [found for found in re.finditer(f"{_QUOTED}|({separator})", text) if found[1]]
    starts, ends = [0, *(cut.end() for cut in cuts)], [*(cut.start() for cut in cuts), len(text)]
    return [text[start:end].strip() for start, end in zip(starts, ends, strict=True)]


def _unquoted(text: str) -> str:
    return text[1:-1] if re.fullmatch(_QUOTED, text) else text


def _comparable(cell: Any) -> float | str:
    """A number, or else text with no case or padding. An empty cell is empty text."""
    amount = number(cell)
    if amount is None:
        return "" if cell is None else str(cell).strip().casefold()
    return "" if np.isnan(amount) else amount
