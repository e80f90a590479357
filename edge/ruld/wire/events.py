"""Events and corrections, as they are sent."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from ruld.domain.readings import EVENT_KINDS, LARGEST_CYCLE, NO_CYCLE, Event, EventKind, Unusable, timestamp
from ruld.parsing.numbers import number, whole
from ruld.parsing.times import is_only_a_date, seconds_since_1970
from ruld.wire.fields import BAD_TIME, parse_json
from ruld.wire.topics import LONGEST_ID, component_name, engine_id

ANSWERS: tuple[EventKind, ...] = ("accept", "acknowledge", "note")  # they end no life
UNDOABLE: tuple[EventKind, ...] = (*EVENT_KINDS, *ANSWERS, "rename", "forget")
SENDABLE: tuple[EventKind, ...] = (*UNDOABLE, "undo")
LONGEST_NOTE = 2000  # characters

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def read_event(
    payload: bytes,
    engine: str,
    retained: bool,
    sensor_named: Callable[[str], str],
    timezone: str | None = None,
) -> Event:
    """Raises Unusable, as `sensor_named` does for a name that is no sensor's."""
    document = parse_json(payload)
    if not isinstance(document, dict):
        raise Unusable("malformed", "an event is a JSON object")
    fields = {key.lower(): value for key, value in document.items() if value is not None}
    kind = _kind(fields, "event", SENDABLE)
    undoes = _word(fields, "undoes") if kind == "undo" and "undoes" in fields else None
    of = _kind(fields, "of", UNDOABLE) if kind == "undo" and ("of" in fields or not undoes) else None
    cycle, time = _place(fields, timezone)
    identity = _word(fields, "id") if "id" in fields else None
    may_mean_now = kind in ("retire", *ANSWERS) and not retained
    is_told_apart = cycle != NO_CYCLE or time is not None or identity is not None
    if kind in (*EVENT_KINDS, *ANSWERS) and not (is_told_apart or may_mean_now):
        raise Unusable(
            "bad_event", 'the event needs a "cycle" or a "time", or it could not be told from a repeat'
        )
    needs_sensor = kind == "sensor_replaced" or (of == "sensor_replaced" and "sensor" in fields)
    sensor = sensor_named(_word(fields, "sensor")) if needs_sensor else None
    to = engine_id(_word(fields, "to")) if kind == "rename" or (of == "rename" and "to" in fields) else None
    if kind == "rename" and to == engine:
        raise Unusable("bad_event", '"to" is the id that it has already')
    is_date = time is not None and is_only_a_date(fields["time"])
    by, note = _remark(fields, "by", LONGEST_ID), _remark(fields, "note", LONGEST_NOTE)
    if kind == "note" and note is None:
        raise Unusable("bad_event", 'a note needs its text in "note"')
    component = _remark(fields, "component", LONGEST_ID)
    if component and kind in ("retire", "rename", "forget"):
        raise Unusable("bad_event", f'{kind} is for a whole machine, and takes no "component"')
    component = component and component_name(component)
    return Event(kind, cycle, sensor, time, identity, of, to, is_date, component, by, note, undoes)


def event_id(payload: bytes) -> str | None:
    """For the receipt of an event that is rejected."""
    try:
        document = parse_json(payload)
        return _word(document, "id") if isinstance(document, dict) else None
    except Unusable:
        return None


def event_payload(event: Event) -> bytes:
    fields = {
        "event": event.kind,
        "cycle": None if event.cycle == NO_CYCLE else event.cycle,
        "time": None
        if event.time is None
        else timestamp(event.time)[: len("2027-01-05") if event.is_date else None],
        **{
            name: getattr(event, name)
            for name in ("sensor", "of", "to", "id", "component", "by", "note", "undoes")
        },
    }
    return msgspec.json.encode({name: value for name, value in fields.items() if value is not None})


def _place(fields: dict[str, Any], timezone: str | None) -> tuple[int, float | None]:
    time = seconds_since_1970(fields["time"], timezone) if "time" in fields else None
    if "cycle" not in fields:
        if "time" in fields and time is None:
            raise Unusable("bad_time", BAD_TIME)
        return NO_CYCLE, time
    cycle = number(fields["cycle"])
    if cycle is None or not 0 <= cycle <= LARGEST_CYCLE or cycle != int(cycle):
        raise Unusable("bad_cycle", '"cycle" must be a whole number from 0 to 2^53 - 1')
    return int(cycle), time


def _remark(fields: dict[str, Any], key: str, longest: int) -> str | None:
    """Text that a form may leave empty. Only a note may have several lines."""
    if fields.get(key, "") == "":
        return None
    lines = _word(fields, key, longest).strip().splitlines()
    text = ("\n" if key == "note" else " ").join(lines)
    return _CONTROL.sub(" ", text).strip() or None


def _kind(fields: dict[str, Any], key: str, kinds: tuple[EventKind, ...]) -> EventKind:
    word = fields.get(key)
    for kind in kinds:
        if isinstance(word, str) and word.strip().lower() == kind:
            return kind
    raise Unusable("bad_event", f'"{key}" must be one of {", ".join(kinds)}')


def _word(fields: dict[str, Any], key: str, longest: int = LONGEST_ID) -> str:
    value = fields.get(key)
    word = str(whole(value)) if type(value) in (int, float) else value
    if not isinstance(word, str) or not 0 < len(word) <= longest:
        raise Unusable("bad_event", f'"{key}" must be text of 1 to {longest:,} characters')
    return word
