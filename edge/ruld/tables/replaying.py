"""A table as the messages that its fleet would have sent."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from ruld.domain.lives import Origin
from ruld.domain.readings import Event, timestamp
from ruld.tables.history import History, Life
from ruld.wire.events import event_payload
from ruld.wire.topics import Topics

Message = tuple[str, bytes]  # topic and payload

_encode = msgspec.json.Encoder().encode  # which writes NaN as null


def fleet_messages(fleets: Iterable[tuple[History, Topics]]) -> Iterator[Message]:
    """The engines take turns, each with its readings and events in order."""
    turns = deque(
        _engine_messages(lives, history, topics.of("cycle", engine), topics.of("event", engine))
        for history, topics in fleets
        for engine, lives in history.by_engine().items()
    )
    while turns:
        if message := next(turns[0], None):
            yield message
            turns.rotate(-1)
        else:
            turns.popleft()


def _is_due(event: Event, cycle: int) -> bool:
    return event.cycle + event.ends_life <= cycle


def _engine_messages(
    lives: Sequence[Life], history: History, cycle_topic: str, event_topic: str
) -> Iterator[Message]:
    for life, following in zip(lives, [*lives[1:], None], strict=True):
        events = [*life.events, *life.component_events]
        if following and following.origin is not Origin.RESTART and not life.ending and len(life.cycles):
            events.append(Event("overhaul", int(life.counters[-1])))  # or the daemon would see one life
        # A new sensor counts from its own cycle. An ending names the life's last.
        due = deque(sorted(events, key=lambda event: event.cycle + event.ends_life))
        for row, cycle in enumerate(life.counters.tolist()):
            while row and due and (due[0].component or not due[0].ends_life) and _is_due(due[0], cycle):
                yield event_topic, event_payload(due.popleft())
            values = life.values[row].tolist()
            shown = [history.texts.get(value, value) for value in values] if history.texts else values
            reading = {"cycle": cycle, **dict(zip(history.channels, shown, strict=True))}
            if (
                life.times is not None
                and not math.isnan(life.times[row])
                and (life.stamped is None or life.stamped[row])
            ):
                reading["time"] = timestamp(life.times.item(row))
            yield cycle_topic, _encode(reading)
        for event in sorted(due, key=lambda event: event.ends_life):
            yield event_topic, event_payload(event)
