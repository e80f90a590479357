"""Chooses the columns that hold measurements, by their values, and names them."""

from collections.abc import Mapping

import numpy as np

from ruld.domain.channels import NASA_CHANNELS, canonical, is_turbofan
from ruld.errors import UserError
from ruld.tables.columns import Columns
from ruld.tables.nasa import FEWEST_NASA_NAMES, NASA_RANGES
from ruld.tables.plausibility import MEND_HEADER, refuse_misplaced, warn_of_misfits
from ruld.tables.rows import Rows
from ruld.tables.table import quoted

SHORTEST_INDEX = 20  # rows; in fewer, a measurement may count up by chance


def measurements(
    rows: Rows, columns: Columns, known: Mapping[int, str]
) -> tuple[tuple[str, ...], np.ndarray, dict[str, str]]:
    """Their names and values, and why each other column is none. `known` has a bundle's names for some."""
    names = rows.table.names
    places, ignored = {}, {}
    for place, at in enumerate(rows.asked):
        assert at is not None
        reason = "text" if at in rows.text_columns else _why_no_measurement(rows, rows.values[:, place])
        if reason and at not in columns.required.values():
            ignored[names[at]] = reason
        else:
            places[at] = place

    named = [(known.get(at, names[at]), at) for at in places]
    facts = [(name, at) for name, at in named if at in columns.attributes.values()]
    named = [each for each in named if each not in facts]
    nasa = {canonical(name): at for name, at in named if canonical(name) in NASA_CHANNELS}
    if len(nasa) >= FEWEST_NASA_NAMES and not columns.required:
        remedy = f"{MEND_HEADER}. To train on them as they are, name the settings with --settings"
        refuse_misplaced(rows, nasa, NASA_RANGES, remedy)
        if is_turbofan(nasa):
            warn_of_misfits(rows, nasa, NASA_RANGES, "C-MAPSS's channels of those names")
    if is_turbofan(nasa):
        others = [(name, at) for name, at in named if canonical(name) not in nasa]
        if len(nasa) + len(others) == len(named):
            named = [*((name, nasa[name]) for name in NASA_CHANNELS if name in nasa), *others]

    named += facts
    channels = tuple(name for name, _ in named)
    if twice := next((name for name in channels if channels.count(name) > 1), None):
        raise UserError(
            f"{rows.table.source} has several columns {quoted(twice)}. Remove or rename all but one"
        )
    order = [places[at] for _, at in named]
    values = rows.values if order == list(range(len(rows.asked))) else rows.values.take(order, axis=1)
    return channels, values, ignored


def _why_no_measurement(rows: Rows, values: np.ndarray) -> str | None:
    if np.isnan(values).all():
        return "empty"
    whole = len(values) >= SHORTEST_INDEX and (values == np.floor(values)).all()
    if whole and ((np.diff(np.sort(values)) == 1).all() or np.ptp(values - rows.cycles) == 0):
        return "an index"
    return None
