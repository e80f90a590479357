"""Maintenance events written in a table, as they would be sent to the daemon."""

import logging

import numpy as np
import polars as pl

from ruld.domain.channels import ChannelIndex
from ruld.domain.ids import from_spreadsheet
from ruld.domain.readings import EVENT_KINDS, NO_CYCLE, Event, EventKind
from ruld.tables.numbers import MISSING
from ruld.tables.roles import Role
from ruld.tables.rows import Rows
from ruld.tables.table import as_text, listed

log = logging.getLogger(__name__)

EVENT_WORDS: dict[str, EventKind] = {kind: kind for kind in EVENT_KINDS}
EVENT_WORDS |= {"failed": "failure", "overhauled": "overhaul", "retired": "retire"}


def event_rows(rows: Rows) -> np.ndarray:
    """Which rows name an event. A column of numbers called `event` is a label, and names none."""
    if Role.EVENT not in rows.cells:
        return np.zeros(len(rows.engine), bool)
    return event_words(rows.cells[Role.EVENT]).is_in(list(EVENT_WORDS)).to_numpy()


def event_words(cells: pl.Series) -> pl.Series:
    return as_text(cells).str.strip_chars().str.to_lowercase().str.replace_all(r"\b[ -]\b", "_")


def read_events(
    rows: Rows, cycles: np.ndarray, sensors: tuple[str, ...], times: np.ndarray
) -> dict[int, Event]:
    """By place in `rows`."""
    if Role.EVENT not in rows.cells:
        return {}
    kinds = event_words(rows.cells[Role.EVENT])
    known = kinds.is_in(list(EVENT_WORDS))
    other = kinds.filter(~known & ~kinds.is_in([*MISSING, "true", "false", "yes", "no"])).unique(
        maintain_order=True
    )
    if len(other := other.filter(other.cast(pl.Float64, strict=False).is_null())):
        log.warning(
            "%s: passed over the events %s. The known ones are %s",
            rows.table.source,
            listed(other.to_list()),
            ", ".join(EVENT_KINDS),
        )
    index = ChannelIndex(sensors)
    events = {}
    for at in np.flatnonzero(known.to_numpy()).tolist():
        kind, sensor = EVENT_WORDS[kinds[at]], None
        if kind == "sensor_replaced":
            sensor = rows.cells[Role.EVENT_SENSOR][at].strip() if Role.EVENT_SENSOR in rows.cells else ""
            if not sensor:
                raise rows.fault(at, Role.EVENT, "name the sensor in a column called replaced_sensor")
            sensor = from_spreadsheet(sensor)
            if (position := index.find(sensor)) is not None:
                sensor = sensors[position]
            else:
                log.warning(
                    "%s", rows.fault(at, Role.EVENT_SENSOR, f"{listed([sensor])} is not a sensor in use")
                )
        cycle = int(cycles[at])
        if cycle == NO_CYCLE and np.isnan(times[at]):
            raise rows.fault(at, Role.EVENT, "an event needs a cycle or a time")
        events[at] = Event(kind, cycle, sensor, float(times[at]) if cycle == NO_CYCLE else None)
    return events
