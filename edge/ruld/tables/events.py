"""Maintenance events written in a table, as they would be sent to the daemon."""

import logging

import numpy as np
import polars as pl

from ruld.domain.channels import ChannelIndex
from ruld.domain.ids import from_spreadsheet
from ruld.domain.readings import EVENT_KINDS, NO_CYCLE, Event, EventKind
from ruld.tables.columns import Role
from ruld.tables.numbers import MISSING
from ruld.tables.rows import Rows
from ruld.tables.table import listed

log = logging.getLogger(__name__)

_KINDS: dict[str, EventKind] = {kind: kind for kind in EVENT_KINDS}
_KINDS |= {"failed": "failure", "overhauled": "overhaul", "retired": "retire"}


def read_events(rows: Rows, sensors: tuple[str, ...], times: np.ndarray) -> dict[int, Event]:
    """By place in `rows`. A column of numbers called `event` is a label, and holds none."""
    if Role.EVENT not in rows.cells:
        return {}
    words = rows.cells[Role.EVENT].str.strip_chars().str.to_lowercase()
    kinds = words.str.replace_all("[ -]", "_")
    known = kinds.is_in(list(_KINDS))
    other = words.filter(~known & ~words.is_in([*MISSING, "true", "false"])).unique(maintain_order=True)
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
        kind, sensor = _KINDS[kinds[at]], None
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
        cycle = int(rows.cycles[at])
        if cycle == NO_CYCLE and np.isnan(times[at]):
            raise rows.fault(at, Role.EVENT, "an event needs a cycle or a time")
        events[at] = Event(kind, cycle, sensor, float(times[at]) if cycle == NO_CYCLE else None)
    return events
