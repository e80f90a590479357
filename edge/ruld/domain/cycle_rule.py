"""What counts as one cycle, where a plant sends samples. A bundle remembers the rule of its training."""

import math
import re
from typing import NamedTuple

from msgspec import Struct

_UNITS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "min": 60, "s": 1, "ms": 0.001}
_DURATION = re.compile(r"(\d+(?:\.\d+)?)\s*(ms|min|[smhdw])")
_CONDITION = re.compile(r"([^<>=!]+?)\s*(?:(<=|>=|==|!=|<|>|=)\s*([^<>=!\s][^<>=!]*))?")
LONGEST_DURATION = 3650 * 86_400


class Condition(NamedTuple):
    """A bare tag has no operator, and holds while it is not zero."""

    tag: str
    operator: str | None
    operand: float | str

    @classmethod
    def parse(cls, text: str) -> "Condition":
        if parts := _CONDITION.fullmatch(text.strip()):
            tag, operator, operand = parts.groups()
            operator = "==" if operator == "=" else operator
            if (number := _number(operand or "0")) is not None:
                return cls(tag, operator, number)
            if operator in ("==", "!="):
                return cls(tag, operator, operand.strip("'\""))
        raise ValueError(
            f'running is a tag or one comparison, like "rpm > 500" or "mode == RUN", not {text!r}'
        )


class CycleRule(Struct, frozen=True):
    running: str | None = None
    every_seconds: float | None = None
    every_count: float | None = None  # on the counter
    settle_seconds: float = 0.0
    counter: str = "cycle"

    @classmethod
    def parse(
        cls,
        running: str | None = None,
        every: str | float | None = None,
        settle: str | float | None = None,
        counter: str | None = None,
    ) -> "CycleRule":
        """From the words of `[cycles]` or of the flags. Raises ValueError, with a message for the user."""
        if running is not None:
            Condition.parse(running)
        count = None if every is None else _number(every)
        period = None if every is None or count is not None else seconds(every)
        if every is not None and not (count or period or 0) > 0:
            raise ValueError("every must be above zero")
        settling = 0.0 if settle in (None, 0, "0") else seconds(settle or "")
        if period and settling >= period:
            raise ValueError("settle must be shorter than every, or nothing of a cycle is left")
        return cls(running and running.strip(), period, count, settling, counter or "cycle")

    @property
    def follows_counter(self) -> bool:
        """Whether it is the counter that ends a cycle, and not a stop or the clock."""
        return self.every_count is not None or (self.running is None and self.every_seconds is None)

    @property
    def period(self) -> int:
        """In microseconds, or 0 if cycles are not periods of time."""
        return round((self.every_seconds or 0) * 10**6)

    def __str__(self) -> str:
        if self.every_seconds:
            words = f"every {duration(self.every_seconds)}"
        elif self.every_count:
            words = f"every {self.every_count:g} on {self.counter}"
        else:
            words = "each run" if self.running else f"each value of {self.counter}"
        running = f" while {self.running}" if self.running else ""
        settle = f", less its first {duration(self.settle_seconds)}" if self.settle_seconds else ""
        return words + running + settle


def seconds(text: str | float) -> float:
    """5400 for "90m", "1.5h" and "1h 30m"."""
    words = str(text).lower()
    total = sum(float(amount) * _UNITS[unit] for amount, unit in _DURATION.findall(words))
    if _DURATION.sub("", words).strip() or not words.strip() or 0 < total < 0.001 or total > LONGEST_DURATION:
        raise ValueError(f'a time is from 1ms to 3650d, and has a unit, like "10s" or "1h": not {text!r}')
    return total


def duration(total: float) -> str:
    unit = next((unit for unit in "dhm" if total % _UNITS[unit] == 0), "s")
    return f"{total / _UNITS[unit]:g}{unit}"


def _number(text: str | float) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None
