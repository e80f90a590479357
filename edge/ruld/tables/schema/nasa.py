"""Recognises C-MAPSS's columns by their order and values, where their names do not say."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ruld.domain.channels import NASA_CHANNELS, canonical, is_turbofan
from ruld.tables.numbers import to_numbers
from ruld.tables.schema.column import Column
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.roles import Role, why_no_feature
from ruld.tables.table import listed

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
    return len(values) > 0 and inside.any(axis=1).mean() >= FITTING_SHARE


def start_of_nasa_values(columns: Sequence[np.ndarray]) -> int | None:
    """Where a run of columns starts that holds all of NASA's channels, in NASA's order."""
    for start in range(len(columns) - len(NASA_CHANNELS) + 1):
        if all(map(fits, columns[start:], NASA_RANGES.values())):
            return start
    return None


def some_values(column: Column) -> np.ndarray:
    values = to_numbers(column.sample, column.mark).to_numpy()
    return values[np.isfinite(values)]


def with_nasa_names(frame: Frame) -> Frame:
    """Names the channels that have unknown names. A known name in another's place leaves all as it is."""
    spec = frame.request.spec
    if not is_turbofan(spec.settings + spec.sensors) if spec else frame.layout.channels:
        return frame
    columns = [each for each in frame.having(Role.OPEN) if not why_no_feature(each.name)]
    meanings = [canonical(each.name) for each in columns]
    if spec:  # `p2` beside `s5` is not NASA's P2, which `s5` is
        meanings = [each if each not in meanings[at + 1 :] else "" for at, each in enumerate(meanings)]
    known = sum(meaning in NASA_CHANNELS for meaning in meanings)
    # A new model must answer to the user's own names, unless most are NASA's already.
    if not (0 if spec else FEWEST_NASA_NAMES) <= known < len(NASA_CHANNELS) <= len(columns):
        return frame
    if (start := start_of_nasa_values([some_values(each) for each in columns])) is None:
        return frame
    placed = zip(columns[start:], meanings[start:], NASA_CHANNELS, strict=False)
    changes = {column: replace(column, name=name) for column, meaning, name in placed if meaning != name}
    if known + len(changes) != len(NASA_CHANNELS):
        return frame
    old, new = (listed([each.name for each in side], 4) for side in (changes, changes.values()))
    frame.warn(
        f"the values are C-MAPSS's, in NASA's order, so {old} are read as {new}. If not, pass --rename"
    )
    return frame.swapped(changes)
