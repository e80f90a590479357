"""Engine ids are text: `017` is not `17`. Only a number format's `1.0` is `1`."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from ruld.domain.ids import from_spreadsheet, natural_order

_FLOAT = re.compile(r"-?(?:0|[1-9]\d{0,18})[.,](\d{1,20})(?:[eE]\+?(\d{1,2}))?", re.ASCII)
_INVISIBLE = re.compile(r"[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_FORCED_TEXT = re.compile(r"""="([^"]+)"|'([0-9]+)""")


def number_engines(ids: Sequence[str], codes: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The distinct ids in natural order, and each row's place among them."""
    engines = sorted(set(ids), key=natural_order)
    place = {engine: at for at, engine in enumerate(engines)}
    return engines, np.array([place[engine] for engine in ids], np.int32)[codes]


def clean_ids(cells: Sequence[str]) -> list[str]:
    """Ids that look alike are alike, whatever invisible characters a copy and paste left in them."""
    shown = (" ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split()) for text in cells)
    return _without_fractions([_unforced(text) for text in shown])


def _unforced(text: str) -> str:
    """`'017` and `="017"` are how people keep a spreadsheet from dropping the zero."""
    forced = _FORCED_TEXT.fullmatch(text)
    return forced[1] or forced[2] if forced else from_spreadsheet(text)


def _without_fractions(ids: Sequence[str]) -> list[str]:
    """Where ids such as `1.1` and `1.10` show that the fraction is part of the name, all stay as they are."""
    whole = {}
    for engine in ids:
        if match := _FLOAT.fullmatch(engine):
            number = Decimal(engine.replace(",", "."))
            digits_lost = int(match[2] or 0) > len(match[1])
            thousands = match[1] == "000" and str(int(number)) in ids
            if number != int(number) or digits_lost or thousands:
                return list(ids)
            whole[engine] = str(int(number))
    return [whole.get(engine, engine) for engine in ids]
