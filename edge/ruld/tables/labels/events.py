"""Maintenance events written in a table, as they would be sent to the daemon."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ruld.domain.channels import ChannelIndex, fold
from ruld.domain.ids import from_spreadsheet
from ruld.domain.readings import EVENT_KINDS, NO_CYCLE, Event, EventKind
from ruld.tables.schema.column import Column
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.roles import USUAL_NAMES, Role
from ruld.tables.table import listed, quoted
from ruld.wire.events import LONGEST_NOTE
from ruld.wire.topics import LONGEST_ID

REMARKS: tuple[EventKind, ...] = ("acknowledge", "note")  # these bear on no cycle, so their own time counts
KNOWN: tuple[EventKind, ...] = (*EVENT_KINDS, "accept", *REMARKS)
EVENT_WORDS: dict[str, EventKind] = {kind: kind for kind in KNOWN}
EVENT_WORDS |= {"failed": "failure", "overhauled": "overhaul", "retired": "retire"}


def names_event(column: Column) -> np.ndarray:
    """A column of numbers called `event` is a label, and names none."""
    return _words(column).is_in(list(EVENT_WORDS)).to_numpy()


def event_rows(frame: Frame) -> np.ndarray:
    column = frame.column(Role.EVENT)
    return names_event(column) if column else np.zeros(len(frame.rows), bool)


def read_events(
    frame: Frame, cycles: np.ndarray, sensors: tuple[str, ...], times: np.ndarray
) -> dict[int, Event]:
    """By place in the frame. The events of `--component` become the engine's own."""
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
        has_time = (cycle == NO_CYCLE or kind in REMARKS) and not np.isnan(times[at])
        component = _detail(frame, at, Role.EVENT_COMPONENT)
        is_own = frame.request.merges_components or fold(component or "") == fold(
            frame.layout.component or ""
        )
        events[at] = Event(
            kind,
            cycle,
            sensor,
            float(times[at]) if has_time else None,
            component=None if is_own else component,
            by=_detail(frame, at, Role.EVENT_BY),
            note=_detail(frame, at, Role.EVENT_NOTE, LONGEST_NOTE),
        )
    return events


def components_named(frames: Sequence[Frame]) -> list[str]:
    """By the events of tables that have just been opened."""
    columns = [each for frame in frames for each in frame.usual(USUAL_NAMES[Role.EVENT_COMPONENT])]
    return [
        from_spreadsheet(name) for each in columns for name in each.text.unique(maintain_order=True) if name
    ]


def _detail(frame: Frame, at: int, role: Role, longest: int = LONGEST_ID) -> str | None:
    column = frame.column(role)
    if len(text := from_spreadsheet(column.text[at]) if column else "") > longest:
        raise frame.fault(at, column, f"longer than the limit of {longest:,} characters")
    return text or None


def _words(column: Column) -> pl.Series:
    return column.text.str.to_lowercase().str.replace_all(r"\b[ -]\b", "_")


def _sensor(frame: Frame, at: int, sensors: tuple[str, ...]) -> str:
    if not (name := _detail(frame, at, Role.EVENT_SENSOR)):
        raise frame.fault(at, frame.column(Role.EVENT), "name the sensor in a column called replaced_sensor")
    if (position := ChannelIndex(sensors).find(name)) is None:
        frame.warn(f"{quoted(name)} is not a sensor in use", [at])
    return name if position is None else sensors[position]
