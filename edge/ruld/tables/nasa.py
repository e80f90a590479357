"""Recognises C-MAPSS's columns by their order and values, where their names do not say."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ruld.domain.channels import NASA_CHANNELS, canonical
from ruld.tables.numbers import decimal_marks, to_numbers
from ruld.tables.table import Table, listed

log = logging.getLogger(__name__)

NASA_COLUMNS = ("engine", "cycle", *NASA_CHANNELS)
FEWEST_NASA_NAMES = 9  # fewer may be another machine's
FITTING_SHARE = 0.8

# What each column spans in NASA's training files, with a margin.
_SPANS = (
    *((-0.1, 42.1), (-0.01, 0.85), (59, 101), (444, 520), (530, 650), (1230, 1630), (1010, 1455)),
    *((3.8, 14.7), (5.6, 21.7), (134, 575), (1910, 2395), (7950, 9300), (0.9, 1.35), (35.5, 49)),
    *((126, 542), (2020, 2395), (7800, 8350), (8.1, 11.2), (0.015, 0.035), (298, 404), (1910, 2390)),
    *((84, 101), (10, 40.5), (6, 24.3)),
)
NASA_RANGES = {name: np.array([span]) for name, span in zip(NASA_CHANNELS, _SPANS, strict=True)}


def fits(values: np.ndarray, spans: np.ndarray) -> bool:
    """Whether most values lie in one of the spans, which are rows of lowest and highest."""
    inside = (values[:, None] >= spans[:, 0]) & (values[:, None] <= spans[:, 1])
    return inside.any(axis=1).mean() >= FITTING_SHARE


def start_of_nasa_values(columns: Sequence[np.ndarray]) -> int | None:
    """Where a run of columns starts that holds all of NASA's channels, in NASA's order."""
    for start in range(len(columns) - len(NASA_CHANNELS) + 1):
        if all(map(fits, columns[start:], NASA_RANGES.values())):
            return start
    return None


def start_of_nasa_cells(columns: Sequence[pl.Series]) -> int | None:
    marked = zip(columns, decimal_marks(columns), strict=True)
    return start_of_nasa_values([to_numbers(column, mark).to_numpy() for column, mark in marked])


def with_nasa_names(table: Table, candidates: Sequence[int], fewest_known: int) -> Table:
    """Names the channels that have unknown names. A known name in another's place leaves all as it is."""
    meanings = [canonical(table.names[at]) for at in candidates]
    if not fewest_known:  # `p2` beside `s5` is not NASA's P2, which `s5` is
        meanings = [each if each not in meanings[at + 1 :] else "" for at, each in enumerate(meanings)]
    known = sum(meaning in NASA_CHANNELS for meaning in meanings)
    if not fewest_known <= known < len(NASA_CHANNELS) <= len(candidates):
        return table
    if table.head.is_empty():
        return table
    start = start_of_nasa_cells([table.head[str(at)] for at in candidates])
    if start is None:
        return table
    placed = zip(candidates[start:], meanings[start:], NASA_CHANNELS, strict=False)
    changes = {at: channel for at, meaning, channel in placed if meaning != channel}
    if known + len(changes) != len(NASA_CHANNELS):
        return table
    log.warning(
        "%s has C-MAPSS's values in NASA's order, so %s are read as %s. If not, pass --rename",
        table.source,
        listed([table.names[at] for at in changes], 4),
        listed(list(changes.values()), 4),
    )
    return replace(table, names=tuple(changes.get(at, name) for at, name in enumerate(table.names)))
