"""Single fields as plants really send them: numbers, times and qualities, and the JSON around them."""

import math
import re
from collections.abc import Iterable
from datetime import datetime, timezone
from functools import lru_cache
from typing import Any

import msgspec

from ruld.domain.readings import Unusable

EARLIEST_TIME, LATEST_TIME = 1e8, 1e11  # 1973 and 5138, in seconds; a later number is in a finer unit
BAD_TIME = '"time" must be like 2027-01-05T09:30:00Z, or seconds or ms since 1970'
LONGEST_CACHED = 64  # characters; what comes off the network must not pile up

_decode = msgspec.json.Decoder(float_hook=float).decode
_NUMBER = re.compile(r"\s*[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf|infinity)\s*", re.I | re.A)
_TEXT_OR_NON_NUMBER = re.compile(r'("(?:[^"\\]|\\.)*"?)|[-+]?\b(?:nan|infinity|inf)\b', re.I | re.S)


def parse_json(payload: bytes) -> Any:
    """Also as loggers write it: with NaN or Infinity, which become text, or with a C string's NUL."""
    try:
        try:
            return _decode(payload)
        except ValueError:
            return _decode(_TEXT_OR_NON_NUMBER.sub(lambda found: found[1] or f'"{found[0]}"', text(payload)))
    except ValueError as error:
        raise Unusable("malformed", f"not JSON in UTF-8: {error}") from None
    except RecursionError:
        raise Unusable("malformed", "the payload is nested too deeply") from None


def text(payload: bytes) -> str:
    return payload.decode("utf-8-sig", "replace").rstrip("\0 \t\r\n")


def number(value: Any) -> float | None:
    """A number, quoted or not. NaN if it is not finite, and None if it is no number at all."""
    if type(value) is float and -1e308 < value < 1e308:
        return value
    if type(value) is str:
        value = float(value) if _NUMBER.fullmatch(value) else None
    if type(value) not in (float, int):
        return None
    return float(value) if -1e308 < value < 1e308 else math.nan


def is_only_a_date(value: Any) -> bool:
    return type(value) is str and re.fullmatch(r"\d{4}-\d\d-\d\d", value) is not None


def seconds_since_1970(value: Any) -> float | None:
    """From a date, RFC 3339 (UTC unless it says), or seconds, ms, us or ns. None if it is not credible."""
    amount = value if type(value) in (float, int) else number(value)
    if amount is None and type(value) is str:
        try:
            moment = msgspec.convert(value + "T00:00:00" if is_only_a_date(value) else value, datetime)
            amount = (moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)).timestamp()
        except (ValueError, OverflowError):
            return None
        return amount if EARLIEST_TIME <= amount < LATEST_TIME else None
    if amount is not None and amount >= EARLIEST_TIME:
        for unit in (1, 10**3, 10**6, 10**9):
            if amount < LATEST_TIME * unit:
                return amount / unit
    return None


def whole(value: Any) -> Any:
    """31 for 31.0 and "31", which is how PLCs and Telegraf's tags give a counter. Anything else as it is."""
    amount = None if isinstance(value, int) else number(value)
    return int(amount) if amount is not None and amount.is_integer() else value


class Quality:
    def __init__(self, good: Iterable[object], optional: bool) -> None:
        self._good, self._optional = {_as_word(word) for word in good}, optional
        self._is_good_code = lru_cache(maxsize=256, typed=True)(lambda code: _as_word(code) in self._good)

    def is_good(self, quality: Any) -> bool:
        if quality is None or quality == {}:
            return self._optional
        if isinstance(quality, int) or (isinstance(quality, str) and len(quality) <= LONGEST_CACHED):
            return self._is_good_code(quality)
        # OPC UA's is an object, with a code and its name.
        words = quality.values() if isinstance(quality, dict) else (quality,)
        return any(_as_word(word) in self._good for word in words)


def _as_word(quality: Any) -> str | None:
    """So that `true`, "True" and "TRUE" agree, and `true` and `1` do not."""
    return str(whole(quality)).casefold() if isinstance(quality, str | int | float) else None
