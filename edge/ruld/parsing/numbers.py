"""One value as a number."""

import math
from typing import Any


def number(value: Any) -> float | None:
    """A number, quoted or not. NaN if it is not finite, and None if it is no number at all."""
    if type(value) is str and value.isascii() and "_" not in value:  # Python would read 1_000
        try:
            value = float(value)
        except ValueError:
            return None
    elif type(value) is not float and type(value) is not int:
        return None
    return float(value) if -1e308 < value < 1e308 else math.nan


def whole(value: Any) -> Any:
    """31 for 31.0 and "31", which is how PLCs and Telegraf's tags give a counter. Anything else as it is."""
    amount = None if isinstance(value, int) else number(value)
    return int(amount) if amount is not None and amount.is_integer() else value
