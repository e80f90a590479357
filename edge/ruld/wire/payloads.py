"""Bytes from the network to readings and events. Whatever cannot be used is `Unusable`, never a crash."""

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timezone
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import msgspec

from ruld.domain.channels import fold
from ruld.domain.readings import EVENT_KINDS, LARGEST_CYCLE, ChannelMap, EventKind, Reading, Unusable
from ruld.model.spec import ModelSpec
from ruld.wire.topics import engine_id

MOST_UNKNOWN_KEYS = 256
LONGEST_KEY = 128  # characters
MOST_EXTRA_BYTES = 4096  # of unknown keys that are not numbers
DEEPEST = 8  # levels of nesting under an unknown key
EARLIEST_TIME, LATEST_TIME = 1e8, 1e11  # 1973 and 5138, in seconds; a later number is in a finer unit
CYCLE_KEYS = ("cycle", "cycles", "timecycles", "timeincycles")

_FlatObject = dict[str, float | str | None]
_decode_flat = msgspec.json.Decoder(_FlatObject | list[_FlatObject]).decode

Decoded = tuple[str, Reading] | Unusable


class Feed(Protocol):
    def unpack(self, document: Any, topic_engine: str | None) -> Sequence[object]:
        """Pairs of an engine and a flat reading. Anything else has a `detail` on what is wrong."""


class EventMessage(NamedTuple):
    kind: EventKind
    cycle: int | None  # only `retire` may leave it out
    sensor: str | None


class _Layout(NamedTuple):
    names: tuple[str, ...]
    pack: Callable[..., bytes]
    twins: list[tuple[str, str]]  # two spellings of one channel


class Decoder:
    def __init__(self, spec: ModelSpec, max_payload_bytes: int, feed: Feed | None = None) -> None:
        self._spec, self._max_bytes, self._feed = spec, max_payload_bytes, feed
        self._channels = ChannelMap(spec.channels)
        self._cycle_keys = {*CYCLE_KEYS, fold(spec.cycle_column or "cycle")}
        self._layout = lru_cache(maxsize=256)(self._plan)

    def readings(self, engine: str | None, payload: bytes, received: float) -> Iterator[Decoded]:
        """Each reading with its engine, or why it cannot be used. Raises Unusable for the whole payload."""
        if self._feed is not None:
            yield from self._from_feed(self._feed, engine, payload, received)
            return
        if engine is None:
            raise Unusable("bad_engine_id", "topics.cycle has no {engine}, and there is no [feed] to find it")
        document, flat = self._parse(payload, _decode_flat)
        if document == []:
            raise Unusable("malformed", "the array has no readings")
        is_array = type(document) is list
        for place, each in enumerate(document if is_array else (document,)):
            try:
                yield engine, self._reading(each, received, flat)
            except Unusable as why:
                yield Unusable(why.reason, f"item {place} of the array: {why}") if is_array else why

    def event(self, payload: bytes, retained: bool) -> EventMessage:
        document = self._parse(payload, msgspec.json.decode)[0]
        if not isinstance(document, dict):
            raise Unusable("malformed", "an event is a JSON object")
        fields = {key.lower(): value for key, value in document.items()}
        name = fields.get("event")
        kind = next((kind for kind in EVENT_KINDS if isinstance(name, str) and name.lower() == kind), None)
        if kind is None:
            raise Unusable("bad_event", f'"event" must be one of {", ".join(EVENT_KINDS)}')
        cycle = fields.get("cycle")
        if cycle is None and (kind != "retire" or retained):
            raise Unusable("bad_event", 'the event needs a "cycle", or it could not be told from a repeat')
        sensor = self._sensor(fields.get("sensor")) if kind == "sensor_replaced" else None
        return EventMessage(kind, None if cycle is None else _cycle(cycle), sensor)

    def _sensor(self, name: object) -> str:
        named = isinstance(name, str) and len(name) <= LONGEST_KEY
        position = self._channels.position(name) if named else None
        if position is None or position < len(self._spec.settings):
            raise Unusable("bad_event", f'"sensor" must be one of {", ".join(self._spec.sensors)}')
        return self._spec.channels[position]

    def _parse(self, payload: bytes, decode: Callable[[bytes], Any]) -> tuple[Any, bool]:
        """The document, and whether `decode` took it as it is."""
        if len(payload) > self._max_bytes:
            raise Unusable("too_large", f"the payload is over limits.max_payload_bytes ({self._max_bytes})")
        try:
            try:
                return decode(payload), True
            except msgspec.ValidationError:
                return msgspec.json.decode(payload), False
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise Unusable("malformed", f"not JSON in UTF-8 with finite numbers: {error}") from None
        except RecursionError:
            raise Unusable("malformed", "the payload is nested too deeply") from None

    def _from_feed(
        self, feed: Feed, engine: str | None, payload: bytes, received: float
    ) -> Iterator[Decoded]:
        for part in feed.unpack(self._parse(payload, msgspec.json.decode)[0], engine):
            try:
                if type(part) is not tuple:
                    raise Unusable("bad_feed", str(getattr(part, "detail", part)))
                yield engine_id(part[0]), self._reading(part[1], received, flat=False)
            except Unusable as why:
                yield why

    def _reading(self, document: Any, received: float, flat: bool) -> Reading:
        """`flat` promises that every value is a finite float, text or None."""
        if type(document) is not dict:
            raise Unusable("malformed", "a reading is a JSON object")
        if len(document) > len(self._channels.channels) + MOST_UNKNOWN_KEYS:
            raise Unusable("too_large", f"a reading may have {MOST_UNKNOWN_KEYS} keys beside its channels")
        cycle, time = document.pop("cycle", None), document.pop("time", None)
        if cycle is None:
            cycle = _pop_spelling(document, self._cycle_keys)
            if cycle is None and "time" in self._cycle_keys:
                cycle, time = time, None
        if time is None and ("Time" in document or "TIME" in document):
            time = _pop_spelling(document, {"time"})
        cycle, time = _cycle(cycle), None if time is None else _seconds(time)
        if flat:
            layout = self._layout(tuple(document))
            if not layout.twins:
                try:
                    return Reading(cycle, layout.names, layout.pack(*document.values()), received, time)
                except struct.error:
                    pass
        numbers, extra = self._separate(document)
        layout = self._layout(tuple(numbers))
        for one, other in layout.twins:
            if document[one] != document[other]:
                raise Unusable("bad_value", f"{one} and {other} are the same channel, and differ")
        return Reading(cycle, layout.names, layout.pack(*numbers.values()), received, time, extra)

    def _plan(self, names: tuple[str, ...]) -> _Layout:
        first_spelling: dict[int, str] = {}
        twins = []
        for name in names:
            position = self._position(name)
            if position is not None and first_spelling.setdefault(position, name) != name:
                twins.append((first_spelling[position], name))
        return _Layout(names, struct.Struct(f"<{len(names)}d").pack, twins)

    def _position(self, name: str) -> int | None:
        if len(name) > LONGEST_KEY:
            raise Unusable("too_large", f"a key may have {LONGEST_KEY} characters")
        return self._channels.position(name)

    def _separate(self, document: dict[str, Any]) -> tuple[dict[str, float], bytes | None]:
        """The numbers, and the rest as JSON."""
        numbers, rest = {}, {}
        for name, value in document.items():
            if value is None:
                numbers[name] = math.nan
            elif type(value) in (float, int) and -1e308 < value < 1e308:
                numbers[name] = float(value)
            elif self._position(name) is None:
                rest[name] = value
            else:
                raise Unusable("bad_value", f"{name} must be a finite number or null")
        if not rest:
            return numbers, None
        _check_depth(rest)
        extra = msgspec.json.encode(rest)
        if len(extra) > MOST_EXTRA_BYTES:
            raise Unusable(
                "too_large", f"unknown keys that are not numbers may take {MOST_EXTRA_BYTES} bytes"
            )
        return numbers, extra


def _pop_spelling(document: dict[str, Any], spellings: set[str]) -> Any:
    key = next((key for key in document if len(key) <= LONGEST_KEY and fold(key) in spellings), None)
    return None if key is None else document.pop(key)


def _check_depth(document: dict[str, Any]) -> None:
    level: list[Any] = [document]
    for _ in range(DEEPEST + 1):
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        level = [value for values in inside for value in values if isinstance(value, dict | list)]
        if not level:
            return
    raise Unusable("malformed", "the payload is nested too deeply")


def _cycle(value: Any) -> int:
    if type(value) in (float, int) and 0 <= value <= LARGEST_CYCLE and value == (cycle := int(value)):
        return cycle
    raise Unusable("bad_cycle", '"cycle" must be there, as a whole number from 0 to 2^53 - 1')


def _seconds(value: Any) -> float:
    """From RFC 3339 (UTC unless it says), or from seconds, ms, us or ns since 1970."""
    if type(value) is str:
        try:
            moment = msgspec.convert(value, datetime)
            seconds = (moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)).timestamp()
        except (ValueError, OverflowError, msgspec.ValidationError):
            seconds = math.nan
        if 0 <= seconds < LATEST_TIME:
            return seconds
    elif type(value) in (float, int):
        for unit in (1, 10**3, 10**6, 10**9):
            if EARLIEST_TIME <= value < LATEST_TIME * unit:
                return value / unit
    raise Unusable("bad_time", '"time" must be like 2027-01-05T09:30:00Z, or seconds or ms since 1970')
