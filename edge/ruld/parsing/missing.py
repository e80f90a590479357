"""Values that mean no value: the usual words, historians' statuses, and those that a user declares."""

import re
from collections.abc import Iterable

import numpy as np

from ruld.parsing.numbers import number

MISSING_WORDS = (
    *("", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", ".", "na", "n/a", "n.a.", "<na>", "nan", "nat"),
    *("null", "\\n", "none", "missing", "#n/a", "#nv", "#div/0!", "#value!", "#num!", "#ref!", "#null!"),
)
_STATUS = re.compile(r"\b(?:bad|timeout|no (?:good )?data|comm fail|not connect|scan off|uncertain)", re.I)
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


def is_status(text: str) -> bool:
    """Whether it is what a historian writes in place of a value, such as `I/O Timeout`."""
    return _STATUS.search(text) is not None


class Missing:
    """The values of `--missing`, or of `missing` in `[feed]`."""

    def __init__(self, values: Iterable[str | float] = ()) -> None:
        amounts = {value: number(value) for value in values}
        numbers = {amount for amount in amounts.values() if amount is not None}
        # A PLC holds 3276.7 in 32 bits, so it may arrive as 3276.699951171875.
        rounded = {float(np.float32(amount)) for amount in numbers if abs(amount) <= _LARGEST_FLOAT32}
        self.numbers = frozenset(numbers | rounded)
        self.words = frozenset(str(word).strip().casefold() for word in amounts if amounts[word] is None)

    def __bool__(self) -> bool:
        return bool(self.numbers or self.words)

    def __contains__(self, value: object) -> bool:
        if type(value) is float:
            return value in self.numbers
        if type(value) is str and value.strip().casefold() in self.words:
            return True
        return number(value) in self.numbers

    def mask(self, values: np.ndarray) -> np.ndarray:
        return np.isin(values, list(self.numbers))
