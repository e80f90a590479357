"""Maintenance events written in a table, as they would be sent to the daemon."""

import numpy as np
import polars as pl

from ruld.domain.channels import ChannelIndex
from ruld.domain.ids import from_spreadsheet
from ruld.domain.readings import EVENT_KINDS, NO_CYCLE, Event, EventKind
from ruld.tables.schema.column import Column
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.roles import Role
from ruld.tables.table import listed, quoted

KNOWN: tuple[EventKind, ...] = (*EVENT_KINDS, "accept")
EVENT_WORDS: dict[str, EventKind] = {kind: kind for kind in KNOWN}
EVENT_WORDS |= {"failed": "failure", "overhauled": "overhaul", "retired": "retire"}
EVENT_DETAILS = (Role.EVENT_SENSOR,)


def names_event(column: Column) -> np.ndarray:
    """A column of numbers called `event` is a label, and names none."""
    return _words(column).is_in(list(EVENT_WORDS)).to_numpy()


def event_rows(frame: Frame) -> np.ndarray:
    column = frame.column(Role.EVENT)
    return names_event(column) if column else np.zeros(len(frame.rows), bool)


def read_events(
    frame: Frame, cycles: np.ndarray, sensors: tuple[str, ...], times: np.ndarray
) -> dict[int, Event]:
    """By place in the frame."""
    if (column := frame.column(Role.EVENT)) is None:
        return {}
    kinds = _words(column)
    other = kinds.gather(column.words["at"]).unique(maintain_order=True)
    if len(other := other.filter(~other.is_in([*EVENT_WORDS, "true", "false", "yes", "no"]))):
        frame.warn(f"passed over the events {listed(other.to_list())}. The known ones are {', '.join(KNOWN)}")
    events = {}
    for at in np.flatnonzero(names_event(column)).tolist():
        kind, cycle = EVENT_WORDS[kinds[at]], int(cycles[at])
        if cycle == NO_CYCLE and np.isnan(times[at]):
            raise frame.fault(at, column, "an event needs a cycle or a time")
        sensor = _sensor(frame, at, sensors) if kind == "sensor_replaced" else None
        events[at] = Event(kind, cycle, sensor, float(times[at]) if cycle == NO_CYCLE else None)
    return events


def _words(column: Column) -> pl.Series:
    return column.text.str.to_lowercase().str.replace_all(r"\b[ -]\b", "_")


def _sensor(frame: Frame, at: int, sensors: tuple[str, ...]) -> str:
    column = frame.column(Role.EVENT_SENSOR)
    if not (name := from_spreadsheet(column.text[at]) if column else ""):
        raise frame.fault(at, frame.column(Role.EVENT), "name the sensor in a column called replaced_sensor")
    if (position := ChannelIndex(sensors).find(name)) is None:
        frame.warn(f"{quoted(name)} is not a sensor in use", [at])
    return name if position is None else sensors[position]
