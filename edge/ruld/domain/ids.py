"""Engine ids in lists and spreadsheets."""

import re

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_DIGITS = re.compile(r"([0-9]+)")


def natural_order(engine: str) -> tuple[list[tuple[int, str]], str]:
    """Sorts `A2` before `A10`."""
    parts = _DIGITS.split(engine)
    return [(len(p.lstrip("0")), p.lstrip("0")) if at % 2 else (0, p) for at, p in enumerate(parts)], engine


def for_spreadsheet(text: str) -> str:
    """Text that no spreadsheet takes for a formula. `from_spreadsheet` undoes it."""
    return "'" + text if _FORMULA.match(text) else text


def from_spreadsheet(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
