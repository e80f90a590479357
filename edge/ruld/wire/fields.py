"""JSON and text as plants really send them."""

import re
from typing import Any

import msgspec

from ruld.domain.readings import Unusable
from ruld.parsing.numbers import number, whole
from ruld.parsing.times import EARLIEST_TIME, LATEST_TIME, is_only_a_date, seconds_since_1970

__all__ = [
    "EARLIEST_TIME",
    "LATEST_TIME",
    "is_only_a_date",
    "number",
    "seconds_since_1970",
    "whole",
]

BAD_TIME = '"time" must be like 2027-01-05T09:30:00Z, or seconds or ms since 1970'

_decode = msgspec.json.Decoder(float_hook=float).decode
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
