"""Reads files into one history."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from ruld.domain.channels import ChannelIndex, is_turbofan
from ruld.errors import UserError
from ruld.model.spec import ModelSpec
from ruld.tables.columns import Columns, Role, assign_columns, is_export, renamed
from ruld.tables.formats import open_table
from ruld.tables.history import History
from ruld.tables.keys import refuse_false_keys
from ruld.tables.layout import Layout
from ruld.tables.lives import LifeSplitter
from ruld.tables.measurements import measurements
from ruld.tables.nasa import FEWEST_NASA_NAMES, with_nasa_names
from ruld.tables.outcomes import Outcomes
from ruld.tables.plausibility import MEND_HEADER, refuse_misplaced, trained_ranges, warn_of_misfits
from ruld.tables.rows import Rows, read_rows
from ruld.tables.sources import Frame, find_sources
from ruld.tables.table import listed
from ruld.tables.times import UnclearDate, read_times

log = logging.getLogger(__name__)


def read_history(tables: object, layout: Layout, spec: ModelSpec | None = None) -> History:
    """`tables` is a path, a pandas or polars frame, or a list of them, each a fleet of its own.

    With a spec, values are in the order of its channels. Without, of every column of measurements.
    """
    histories, seen = [], list[str]()
    for path in find_sources(tables):
        rows, columns, own = _read_rows(path, layout, spec, others=not (spec or layout.sensors))
        seen += [name for name in rows.table.names if name not in seen]
        ignored: dict[str, str] = {}
        if spec:
            channels, values = spec.channels, rows.values
        else:
            channels, values, ignored = measurements(rows, columns, {})
        if not channels:
            names = listed(rows.table.names, 40)
            raise UserError(f"{path} has no column of measurements. Its columns are {names}")
        outcomes = Outcomes(rows, own, strict=spec is None)
        sensors = spec.sensors if spec else channels
        times = _times(rows, own, needed=False)
        lives = LifeSplitter(rows, sensors, values, times, outcomes, layout.max_gap).split()
        if not (lives := [life for life in lives if len(life.cycles)]):
            raise UserError(f"{path} has events and no readings")
        if outcomes.overruled:
            log.warning("%s says that %d lives did not fail, and that stands", path, outcomes.overruled)
        keys = (rows.table.names[columns.roles[role]] for role in (Role.ENGINE, Role.CYCLE))
        history = History(channels, lives, columns.ignored | ignored, *keys)
        histories.append(_with_attributes(history, rows, columns))
    merged = _merged(histories)
    if unknown := [name for name in layout.ignore if ChannelIndex(seen).find(name) is None]:
        raise UserError(f"--ignore names {listed(unknown)}, which is none of {listed(seen, 40)}")
    return merged


def read_recording(path: Path, layout: Layout, spec: ModelSpec | None) -> History:
    """All that a daemon would journal: the spec's channels by its names, and every other measurement.

    Unlike a history's, a life here may have events and no readings.
    """
    rows, columns, layout = _read_rows(path, layout, spec, others=True)
    channels, values, ignored = measurements(
        rows, columns, {at: name for name, at in columns.required.items()}
    )
    outcomes = Outcomes(rows, layout, strict=False)
    sensors = spec.sensors if spec else channels
    times = _times(rows, layout, needed=True)  # or an old reading would look fresh
    lives = LifeSplitter(rows, sensors, values, times, outcomes, layout.max_gap).split()
    if not channels and any(len(life.cycles) for life in lives):
        raise UserError(f"{path} has rows with neither measurements nor an event")
    return _with_attributes(History(channels, lives, columns.ignored | ignored), rows, columns)


def _with_attributes(history: History, rows: Rows, columns: Columns) -> History:
    """As on MQTT, an attribute holds until the engine's next value of it."""
    own = {rows.table.names[at] for at in columns.attributes.values()} | set(columns.attributes)
    places = [place for place, name in enumerate(history.channels) if name in own]
    for lives in history.by_engine().values() if places else ():
        held = np.full((1, len(places)), np.nan)
        for life in lives:
            stated = np.vstack((held, life.values[:, places]))
            latest = np.maximum.accumulate(np.arange(len(stated))[:, None] * ~np.isnan(stated))
            filled = np.take_along_axis(stated, latest, axis=0)
            life.values[:, places], held = filled[1:], filled[-1:]
    return replace(history, attributes=tuple(history.channels[at] for at in places), texts=rows.texts)


def _read_rows(
    path: Path | Frame, layout: Layout, spec: ModelSpec | None, others: bool
) -> tuple[Rows, Columns, Layout]:
    """`others` also reads the columns that neither the spec nor the user names.

    The layout that comes back is the one that holds for this file.
    """
    remembered = Layout()
    if spec:
        attributes = spec.channels[len(spec.settings) + len(spec.sensors) :]
        remembered = Layout(spec.engine_column, spec.cycle_column, attributes=attributes)
    wanted = spec.channels if spec else layout.channels
    with open_table(path, layout) as table:
        if is_export(table.names):
            layout, remembered = layout.for_export(table.names), remembered.for_export(table.names)
        table = replace(table, names=renamed(table.source, table.names, layout))
        columns = assign_columns(table.source, table.names, layout, wanted, remembered)
        if not wanted or (spec and is_turbofan(wanted)):
            # A new model must answer to the user's own names, unless most are NASA's already.
            table = with_nasa_names(table, columns.channels, 0 if spec else FEWEST_NASA_NAMES)
            columns = assign_columns(table.source, table.names, layout, wanted, remembered)
        asked = [*columns.channels] if others else [columns.required.get(name) for name in wanted]
        rows = read_rows(table, columns, asked, layout.decimal)
    if not (layout.engine_column or is_export(table.names)):
        refuse_false_keys(rows)
    if spec and (columns.channels or not others):
        ranges = trained_ranges(spec)
        measured = {name: at for name, at in columns.required.items() if name in ranges}
        refuse_misplaced(rows, measured, ranges, MEND_HEADER)
        if absent := [name for name in wanted if name not in columns.required]:
            log.warning("%s has no column for %s, which the model reads", path, listed(absent, 30))
        warn_of_misfits(rows, measured, ranges, "the training data")
    return rows, columns, layout


def _times(rows: Rows, layout: Layout, needed: bool) -> np.ndarray | None:
    if Role.TIME not in rows.cells:
        return None
    try:
        return read_times(rows, layout.date_order)
    except UserError as fault:
        if layout.time_column or (needed and isinstance(fault, UnclearDate)):
            raise
        log.warning("%s. The column is not used", fault)
        return None


def _merged(files: list[History]) -> History:
    """One history over the channels of all files. A channel that a file lacks is missing in its lives."""
    channels = list(files[0].channels)
    places = []
    for history in files:
        index = ChannelIndex(channels)
        own: list[int] = []
        for name in history.channels:
            place = index.find(name)
            if (
                place is None
                or place in own
                or (channels[place] != name and channels[place] in history.channels)
            ):
                place = len(channels)
                channels.append(name)
            own.append(place)
        places.append(own)

    lives = []
    for history, own in zip(files, places, strict=True):
        if lacking := [name for place, name in enumerate(channels) if place not in own]:
            log.warning("%s lacks %s, which another file has", history.lives[0].source, listed(lacking))
        for life in history.lives:
            if own != list(range(len(channels))):
                values = np.full((len(life.cycles), len(channels)), np.nan)
                values[:, own] = life.values
                life = replace(life, values=values)
            lives.append(life)
    ignored = {
        name: why for history in files for name, why in history.ignored.items() if name not in channels
    }
    texts = {code: text for history in files for code, text in history.texts.items()}
    return replace(files[0], channels=tuple(channels), lives=lives, ignored=ignored, texts=texts)
