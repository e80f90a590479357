"""Reads files into one history."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ruld.core.channels import NASA_CHANNELS, ChannelIndex, canonical, is_turbofan
from ruld.core.spec import ModelSpec
from ruld.errors import UserError
from ruld.tables.columns import Columns, Role, assign_columns, renamed
from ruld.tables.formats import open_table
from ruld.tables.history import History
from ruld.tables.layout import Layout
from ruld.tables.lives import LifeSplitter
from ruld.tables.outcomes import Outcomes
from ruld.tables.plausibility import NASA_RANGES, refuse_misplaced, trained_ranges, warn_of_misfits
from ruld.tables.rows import Rows, read_rows
from ruld.tables.table import listed, quoted
from ruld.tables.times import read_times

log = logging.getLogger(__name__)

_MEND_HEADER = "Correct the header, or pass --rename OLD=NEW for each column"


def read_history(
    paths: Sequence[Path | str],
    layout: Layout,
    spec: ModelSpec | None = None,
    *,
    events_suffice: bool = False,
) -> History:
    """With a spec, values are in the order of its channels. Without, of every column of measurements."""
    files = [Path(path) for path in paths]
    if len({path.resolve() for path in files}) < len(files):
        raise UserError("the same file is named twice, which would count its engines twice")
    return _merged([_read_file(path, layout, spec, events_suffice) for path in files])


def _read_file(path: Path, layout: Layout, spec: ModelSpec | None, events_suffice: bool) -> History:
    remembered = Layout(spec.engine_column, spec.cycle_column) if spec else Layout()
    wanted = spec.channels if spec else layout.channels
    with open_table(path, layout) as table:
        table = replace(table, names=renamed(table.source, table.names, layout))
        columns = assign_columns(table.source, table.names, layout, wanted, remembered)
        asked: list[int | None] = [columns.required.get(name) for name in wanted]
        if spec is None and not layout.sensors:
            asked = [*columns.channels]
        rows = read_rows(table, columns, asked, layout.decimal)

    ignored = dict(columns.ignored)
    if spec:
        ranges = trained_ranges(spec)
        refuse_misplaced(rows, columns.required, ranges, _MEND_HEADER)
        warn_of_misfits(rows, columns.required, ranges)
        channels, values = spec.channels, rows.values
    else:
        channels, values = _choose_channels(rows, columns, [at for at in asked if at is not None], ignored)
    outcomes = Outcomes(rows, layout, strict=spec is None)
    lives = LifeSplitter(rows, channels, values, _times(rows, layout), outcomes, layout.max_gap).split()
    measured = [life for life in lives if len(life.cycles)]
    if not measured and not events_suffice:
        raise UserError(f"{path} has events and no readings")
    if outcomes.overruled:
        log.warning(
            "%s says that %d lives have not failed, so they do not count as failed", path, outcomes.overruled
        )
    engine_column, cycle_column = (table.names[columns.roles[role]] for role in (Role.ENGINE, Role.CYCLE))
    return History(
        channels,
        measured,
        ignored,
        engine_column,
        cycle_column,
        [life for life in lives if not len(life.cycles)],
    )


def _times(rows: Rows, layout: Layout) -> np.ndarray | None:
    if Role.TIME not in rows.cells:
        return None
    try:
        return read_times(rows)
    except UserError as fault:
        if layout.time_column:
            raise
        log.warning("%s. The column is not used", fault)
        return None


def _choose_channels(
    rows: Rows, columns: Columns, read: list[int], ignored: dict[str, str]
) -> tuple[tuple[str, ...], np.ndarray]:
    """The columns that may be features, named and with their values. The rest join `ignored`."""
    names = rows.table.names
    kept = []
    for place, at in enumerate(read):
        reason = "text" if at in rows.text_columns else _why_no_measurement(rows, rows.values[:, place])
        if reason and at not in columns.required.values():
            ignored[names[at]] = reason
        else:
            kept.append(at)
    if not kept:
        raise UserError(
            f"{rows.table.source} has no column of measurements. Its columns are {listed(names, 40)}"
        )

    nasa = {canonical(names[at]): at for at in kept if canonical(names[at]) in NASA_CHANNELS}
    if len(nasa) > 8 and not columns.required:
        remedy = f"{_MEND_HEADER}. If the names are right, give the settings with --settings"
        refuse_misplaced(rows, nasa, NASA_RANGES, remedy)
    named = [(names[at], at) for at in kept]
    if is_turbofan(nasa):
        others = [(name, at) for name, at in named if canonical(name) not in nasa]
        if len(nasa) + len(others) == len(kept):
            named = [*((name, nasa[name]) for name in NASA_CHANNELS if name in nasa), *others]
    channels = tuple(name for name, _ in named)
    if twice := next((name for name in channels if channels.count(name) > 1), None):
        raise UserError(
            f"{rows.table.source} has several columns {quoted(twice)}. Remove or rename all but one"
        )
    places = [read.index(at) for _, at in named]
    return channels, rows.values if places == list(range(len(read))) else rows.values.take(places, axis=1)


def _why_no_measurement(rows: Rows, values: np.ndarray) -> str | None:
    if np.isnan(values).all():
        return "empty"
    if len(values) >= 20 and (values == np.floor(values)).all():
        ordered = np.sort(values)
        if (np.diff(ordered) == 1).all() or np.ptp(values - rows.cycles) == 0:
            return "an index"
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
    unmeasured = [life for history in files for life in history.unmeasured]
    return replace(files[0], channels=tuple(channels), lives=lives, ignored=ignored, unmeasured=unmeasured)
