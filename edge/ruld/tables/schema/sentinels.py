"""Finds the numbers that instruments send in place of a value, such as 65535."""

import re

import numpy as np

from ruld.tables.layout import NONE
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.roles import Role
from ruld.tables.table import listed, option

# The ends of 16 and 32 bits and of a float, and rows of nines, at any scale.
_SENTINEL = re.compile(r"3276[78]|6553[456]|214748364[78]|429496729[56]|3402[89]\d*|9{3,}")
FAR_RATIO = 2  # of the span of the other values
FEWEST_REPEATS, RARE_SHARE = 3, 0.1  # of a far value that is no known pattern


def doubt_sentinels(frame: Frame, is_averaged: bool) -> None:
    """A cycle's own value meets the model's screen. In a mean or a condition, it would pass unseen."""
    found: dict[float, str] = {}
    for column in frame.having(Role.CHANNEL):
        values = column.numbers
        if column.name in frame.layout.trust or not len(values):
            continue
        for end in (np.fmin.reduce(values), np.fmax.reduce(values)):
            digits = f"{abs(end):.10e}".partition("e")[0].replace(".", "").rstrip("0")
            short = f"{abs(end):.6e}".partition("e")[0].replace(".", "").rstrip("0")  # as 32 bits hold it
            if abs(end) > 300 and (_SENTINEL.fullmatch(digits) or _SENTINEL.fullmatch(short)):
                others = values[(values != end) & ~np.isnan(values)]
                low, high = np.quantile(others, (0.01, 0.99)) if len(others) > 3 else (end, end)
                if max(low - end, end - high) > FAR_RATIO * max(high - low, abs(high)):
                    found[float(end)] = column.name
            elif end and not column.is_code and _stands_alone(values, end):
                found[float(end)] = column.name
    if not found or NONE in frame.layout.missing:
        return
    shown = [repr(value).removesuffix(".0") for value in found]
    doubt = (
        f"{listed([*dict.fromkeys(found.values())])}: {' and '.join(shown)} may stand for a missing value. "
        f"If so, pass {option('--missing', *frame.layout.missing, *shown)}"
    )
    if is_averaged or frame.layout.fails_at:
        raise frame.refusal(f"{doubt}. If not, pass {option('--missing', *frame.layout.missing, NONE)}")
    frame.warn(doubt)


def _stands_alone(values: np.ndarray, end: float) -> bool:
    """Whether it comes again exactly, with nothing near it, as the 850 of a Pt100 whose wire is broken."""
    if not FEWEST_REPEATS <= np.count_nonzero(values == end) < RARE_SHARE * len(values):
        return False
    others = values[(values != end) & ~np.isnan(values)]
    return len(others) > 0 and bool(np.abs(others - end).min() > FAR_RATIO * np.abs(others).max() > 0)
