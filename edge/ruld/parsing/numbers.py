"""One value as a number."""

import math
import re
from typing import Any

_NUMBER = re.compile(r"\s*[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf|infinity)\s*", re.I | re.A)


def number(value: Any) -> float | None:
    """A number, quoted or not. NaN if it is not finite, and None if it is no number at all."""
    if type(value) is float and -1e308 < value < 1e308:
        return value
    if type(value) is str:
        value = float(value) if _NUMBER.fullmatch(value) else None
    if type(value) not in (float, int):
        return None
    return float(value) if -1e308 < value < 1e308 else math.nan


def whole(value: Any) -> Any:
    """31 for 31.0 and "31", which is how PLCs and Telegraf's tags give a counter. Anything else as it is."""
    amount = None if isinstance(value, int) else number(value)
    return int(amount) if amount is not None and amount.is_integer() else value
