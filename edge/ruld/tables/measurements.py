"""Chooses the columns that hold measurements, by their values, and names them."""

from collections.abc import Mapping

import numpy as np

from ruld.domain.channels import NASA_CHANNELS, NASA_SETTINGS, canonical, is_turbofan
from ruld.errors import UserError
from ruld.tables.layout import Layout
from ruld.tables.nasa import FEWEST_NASA_NAMES, NASA_RANGES, start_of_nasa_values
from ruld.tables.plausibility import MEND_HEADER, refuse_misplaced, warn_of_misfits
from ruld.tables.rows import Rows
from ruld.tables.table import listed, quoted

SHORTEST_INDEX = 20  # rows; in fewer, a measurement may count up by chance
AN_INDEX = "an index"


def measurements(
    rows: Rows, cycles: np.ndarray, known: Mapping[int, str], layout: Layout, keep_text: bool
) -> tuple[dict[str, int], dict[str, str]]:
    """Each one's name and column, and why each other column is none. `known` has a bundle's names."""
    names, columns = rows.table.names, rows.columns
    named, facts, ignored = [], [], {}
    for at, values in rows.values.items():
        reason = "text" if at in rows.text_columns else _why_no_measurement(values, cycles, rows.engine)
        if at in columns.attributes.values() or (keep_text and reason == "text"):
            facts.append((known.get(at, names[at]), at))
        elif reason and at not in columns.required.values():
            ignored[names[at]] = reason
        else:
            named.append((known.get(at, names[at]), at))

    nasa = {canonical(name): at for name, at in named if canonical(name) in NASA_CHANNELS}
    if len(nasa) >= FEWEST_NASA_NAMES and not (known or layout.settings or layout.sensors):
        remedy = f"{MEND_HEADER}. To train on them as they are, name the settings with --settings"
        refuse_misplaced(rows, nasa, NASA_RANGES, remedy)
        if not keep_text:
            _refuse_unnamed_settings(rows, [at for _, at in named], nasa)
        if is_turbofan(nasa):
            warn_of_misfits(rows, nasa, NASA_RANGES, "C-MAPSS's channels of those names")
    if is_turbofan(nasa):
        others = [(name, at) for name, at in named if canonical(name) not in nasa]
        if len(nasa) + len(others) == len(named):
            named = [*((name, nasa[name]) for name in NASA_CHANNELS if name in nasa), *others]

    channels = [name for name, _ in named + facts]
    if twice := next((name for name in channels if channels.count(name) > 1), None):
        raise UserError(
            f"{rows.table.source} has several columns {quoted(twice)}. Remove or rename all but one"
        )
    return dict(named + facts), ignored


def _refuse_unnamed_settings(rows: Rows, columns: list[int], nasa: Mapping[str, int]) -> None:
    """They would be taken for sensors, and the operating condition would drown the wear."""
    start = start_of_nasa_values([rows.sample[at] for at in columns])
    if start is None or not set(nasa).isdisjoint(NASA_SETTINGS):
        return
    names = [rows.table.names[at] for at in columns[start : start + len(NASA_SETTINGS)]]
    renames = " ".join(f"--rename {quoted(f'{a}={b}')}" for a, b in zip(names, NASA_SETTINGS, strict=True))
    raise UserError(
        f"{rows.table.source}: {listed(names)} hold C-MAPSS's operating settings, and would be taken for "
        f"sensors. Pass --settings {quoted(','.join(names))}, or {renames}"
    )


def _why_no_measurement(values: np.ndarray, cycles: np.ndarray, engine: np.ndarray) -> str | None:
    if np.isnan(values).all():
        return "empty"
    if (
        len(values) < SHORTEST_INDEX
        or not (values == np.floor(values)).all()
        or np.ptp(values) < SHORTEST_INDEX / 2
    ):
        return None
    within = np.diff(values)[np.diff(engine) == 0]
    counts_rows = len(within) >= SHORTEST_INDEX and (within == 1).all()
    if counts_rows or np.ptp(values - cycles) == 0 or (np.diff(np.sort(values)) == 1).all():
        return AN_INDEX
    return None
