"""Engine ids are text: `017` is not `17`. Only a number format's `1.0` is `1`."""

import re
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import polars as pl

from ruld.domain.ids import for_spreadsheet, from_spreadsheet, natural_order  # noqa: F401

_FLOAT = re.compile(r"-?(?:0|[1-9]\d{0,18})[.,](\d{1,20})(?:[eE]\+?(\d{1,2}))?", re.ASCII)
_FORCED_TEXT = re.compile(r"""="([^"]+)"|'([0-9]+)""")


def number_engines(cells: pl.Series, verbatim: bool) -> tuple[list[str], np.ndarray]:
    """The ids in natural order, and each cell's place among them. `verbatim` is for what ruld wrote."""
    written = cells.unique().to_list()
    if verbatim:
        ids = [from_spreadsheet(text) for text in written]
    else:
        ids = _without_fractions([_unforced(text.strip()) for text in written])
    engines = sorted(set(ids), key=natural_order)
    place = {engine: at for at, engine in enumerate(engines)}
    places = cells.replace_strict(written, [place[engine] for engine in ids], return_dtype=pl.Int64)
    return engines, places.to_numpy()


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
