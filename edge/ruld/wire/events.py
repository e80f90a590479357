"""Events and corrections, as they are sent."""

from collections.abc import Callable
from typing import Any

import msgspec

from ruld.domain.readings import EVENT_KINDS, LARGEST_CYCLE, NO_CYCLE, Event, EventKind, Unusable, timestamp
from ruld.wire.fields import BAD_TIME, is_only_a_date, number, parse_json, seconds_since_1970, whole
from ruld.wire.topics import LONGEST_ID, engine_id

UNDOABLE: tuple[EventKind, ...] = (*EVENT_KINDS, "rename", "forget")
SENDABLE: tuple[EventKind, ...] = (*UNDOABLE, "undo")


def read_event(payload: bytes, engine: str, retained: bool, sensor_named: Callable[[str], str]) -> Event:
    """Raises Unusable, as `sensor_named` does for a name that is no sensor's."""
    document = parse_json(payload)
    if not isinstance(document, dict):
        raise Unusable("malformed", "an event is a JSON object")
    fields = {key.lower(): value for key, value in document.items() if value is not None}
    kind = _kind(fields, "event", SENDABLE)
    of = _kind(fields, "of", UNDOABLE) if kind == "undo" else None
    time = seconds_since_1970(fields["time"]) if "time" in fields else None
    cycle = number(fields["cycle"]) if "cycle" in fields else NO_CYCLE
    if "cycle" in fields and not (cycle is not None and 0 <= cycle <= LARGEST_CYCLE and cycle == int(cycle)):
        raise Unusable("bad_cycle", '"cycle" must be a whole number from 0 to 2^53 - 1')
    if "time" in fields and time is None and "cycle" not in fields:
        raise Unusable("bad_time", BAD_TIME)
    identity = _word(fields, "id") if "id" in fields else None
    is_told_apart = cycle != NO_CYCLE or time is not None or identity is not None
    if kind in EVENT_KINDS and not is_told_apart and (kind != "retire" or retained):
        raise Unusable(
            "bad_event", 'the event needs a "cycle" or a "time", or it could not be told from a repeat'
        )
    needs_sensor = kind == "sensor_replaced" or (of == "sensor_replaced" and "sensor" in fields)
    sensor = sensor_named(_word(fields, "sensor")) if needs_sensor else None
    to = engine_id(_word(fields, "to")) if kind == "rename" or (of == "rename" and "to" in fields) else None
    if kind == "rename" and to == engine:
        raise Unusable("bad_event", '"to" is the id that it has already')
    is_date = time is not None and is_only_a_date(fields["time"])
    return Event(kind, int(cycle or 0), sensor, time, identity, of, to, is_date)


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
        **{name: getattr(event, name) for name in ("sensor", "of", "to", "id")},
    }
    return msgspec.json.encode({name: value for name, value in fields.items() if value is not None})


def _kind(fields: dict[str, Any], key: str, kinds: tuple[EventKind, ...]) -> EventKind:
    word = fields.get(key)
    for kind in kinds:
        if isinstance(word, str) and word.strip().lower() == kind:
            return kind
    raise Unusable("bad_event", f'"{key}" must be one of {", ".join(kinds)}')


def _word(fields: dict[str, Any], key: str) -> str:
    value = fields.get(key)
    word = str(whole(value)) if type(value) in (int, float) else value
    if not isinstance(word, str) or not 0 < len(word) <= LONGEST_ID:
        raise Unusable("bad_event", f'"{key}" must be text of 1 to {LONGEST_ID} characters')
    return word
