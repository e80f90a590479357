"""Whether a quality code says that its value is good.

A bare 0 is good in OPC UA and bad in OPC DA, and 1 is good only by some makers' habit. So those two
are good only where the user lists them.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from ruld.parsing.numbers import whole

LONGEST_CODE = 256  # characters; Telegraf's hold a whole sentence

_GOOD_WORD = re.compile(r"good(?![\s_-]*not).*|ok(?: \(0x0+\))?|.* statusgood\w* \(0x\w+\)")
_BAD_WORD = re.compile(r"(?:bad|uncertain|stale|error).*|.* status(?:bad|uncertain)\w* \(0x\w+\)")
_HEX = re.compile(r"0x[0-9a-f]{1,8}")

_DA_GOOD = range(192, 220)
_UA_SEVERITY = 0xC000_0000  # both bits are clear in a good status
_UA_FIRST_GOOD_SUBCODE = 0x002D_0000  # below it lie OPC HDA's flags, which stand before a DA code
_UA_HAS_INFO_BITS = 0x400


def is_quality_word(text: str) -> bool:
    word = text[:LONGEST_CODE].strip().casefold()
    return bool(_GOOD_WORD.fullmatch(word) or _BAD_WORD.fullmatch(word))


class Quality:
    def __init__(self, good: Iterable[object] = (), optional: bool = True) -> None:
        """With no `good` codes, the standard ones are good. A listed code brings the rest of its
        standard: "Good" admits "GoodLocalOverride", and 0 admits every good status of OPC UA.

        `optional` says that a value with no quality is good.
        """
        self._listed = {_plain(code) for code in good}
        self._standards = {_standard(code) for code in self._listed} - {None}
        self._optional = optional
        self._is_good_code = lru_cache(maxsize=256, typed=True)(self._judge)

    def is_good(self, quality: Any) -> bool:
        if isinstance(quality, int):
            return self._is_good_code(quality)
        if quality is None or quality == "" or quality == {}:
            return self._optional
        if isinstance(quality, dict):  # OPC UA's has a code and its name
            return any(self.is_good(part) for part in quality.values() if isinstance(part, int | str))
        if isinstance(quality, str) and len(quality) > LONGEST_CODE:
            return False
        return isinstance(quality, float | str) and self._is_good_code(quality)

    def is_known(self, quality: Any) -> bool:
        """False for a code that counts as bad only because nothing says what it means."""
        if self._listed or self.is_good(quality) or not isinstance(quality, int | float | str):
            return True
        code = _plain(quality)
        if isinstance(code, int):
            return code not in (0, 1)
        return code in ("", "false") or _BAD_WORD.fullmatch(code[:LONGEST_CODE]) is not None

    def _judge(self, quality: float | str) -> bool:
        code = _plain(quality)
        if self._listed:
            return code in self._listed or _standard(code) in self._standards
        return code == "true" or (code != 0 and _standard(code) is not None)


def _plain(code: object) -> int | str:
    """So that 192, "192.0" and "0xC0" agree, as do `true` and "TRUE", while `true` and 1 do not."""
    if type(amount := whole(code)) is int:
        return amount
    word = str(code).strip().casefold()
    return int(word, 16) if _HEX.fullmatch(word) else word


def _standard(code: int | str) -> str | None:
    """The standard by which a code is good, if there is one."""
    if isinstance(code, str):
        return "words" if _GOOD_WORD.fullmatch(code) else None
    if not 0 <= code < 2**32 or code & _UA_SEVERITY:
        return None
    subcode, flags = code & 0xFFFF_0000, code & 0xFFFF
    has_ua_flags = flags & _UA_HAS_INFO_BITS or not flags & 0x3FF
    if has_ua_flags and (subcode == 0 or subcode >= _UA_FIRST_GOOD_SUBCODE):
        return "OPC UA"
    return "OPC DA" if flags in _DA_GOOD else None
