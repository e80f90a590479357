"""Bytes from the network to readings. One bad field costs that field, and is reported beside the rest.

What a reading holds does not depend on the model, which only decides what is worth reporting.
"""

import math
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from ruld.cycles.assembler import COUNTER_NAMES
from ruld.domain.channels import ChannelIndex, fold
from ruld.domain.readings import LARGEST_CYCLE, NO_CYCLE, Reading, Unusable
from ruld.model.spec import ModelSpec
from ruld.parsing.numbers import number
from ruld.wire.feed_settings import FeedSettings
from ruld.wire.feeds import Feed
from ruld.wire.fields import BAD_TIME, parse_json
from ruld.wire.samples import TagReader

MOST_KEYS = 1024
LONGEST_KEY = 128  # characters
MOST_EXTRA_BYTES = 4096  # of values that are not numbers
DEEPEST = 8  # levels of nesting under a key
BAD_CYCLE = '"cycle" must be a whole number from 0 to 2^53 - 1'

_FlatObject = dict[str, float | str | None]
_decode_flat = msgspec.json.Decoder(_FlatObject | list[_FlatObject]).decode
_ABSENT = object()

Decoded = tuple[str, Reading] | Unusable


class _Layout(NamedTuple):
    names: tuple[str, ...]
    pack: Callable[..., bytes]
    twins: list[tuple[str, str]]  # two spellings of one channel


def check_size(payload: bytes, most_bytes: int) -> None:
    if len(payload) > most_bytes:
        raise Unusable("too_large", f"the payload is over limits.max_payload_bytes ({most_bytes})")


class Decoder:
    def __init__(
        self,
        specs: Sequence[ModelSpec],
        max_payload_bytes: int,
        feed: Feed | None = None,
        has_readings: Callable[[str], bool] = lambda _: False,
    ) -> None:
        """A message with no cycle is taken for a sample, unless its engine `has_readings`."""
        self._max_bytes, self._feed, self._has_readings = max_payload_bytes, feed, has_readings
        self._reader = feed.reader if feed else TagReader(FeedSettings())
        self._has_missing = bool(self._reader.missing)
        measured = dict.fromkeys(name for spec in specs for name in spec.settings + spec.sensors)
        self._channels = tuple(measured | dict.fromkeys(name for spec in specs for name in spec.attributes))
        self._most_keys = max(MOST_KEYS, 2 * len(self._channels))
        self._measured = len(measured)  # the rest may be text
        self._position = lru_cache(maxsize=4096)(ChannelIndex(self._channels).find)
        self._cycle_keys = {*COUNTER_NAMES, "cycle", *(fold(spec.cycle_column or "cycle") for spec in specs)}
        self._layout = lru_cache(maxsize=256)(self._plan)

    def readings(self, engine: str | None, payload: bytes, received: float) -> Iterable[Decoded]:
        """Each reading with its engine, after any fields that it lost; or why it cannot be used."""
        try:
            check_size(payload, self._max_bytes)
            if self._feed and self._feed.reshapes:
                document, flat = parse_json(payload), False
            else:
                try:
                    document, flat = _decode_flat(payload), True
                except ValueError:
                    document, flat = parse_json(payload), False
            if self._feed and not flat:
                return self._of_feed(self._feed, engine, document, received)
            if engine is None:
                raise Unusable("bad_engine_id", "topics.cycle has no {engine}, and no [feed] finds it")
            if type(document) is not list:
                return self._parts(engine, document, received, flat)
            if not document:
                raise Unusable("malformed", "the array has no readings")
            return self._of_array(engine, document, received, flat)
        except Unusable as why:
            return [Unusable(why.reason, str(why), engine)]

    def _of_array(self, engine: str, array: list[Any], received: float, flat: bool) -> Iterator[Decoded]:
        for place, each in enumerate(array):
            for found in self._parts(engine, each, received, flat):
                if isinstance(found, Unusable):
                    found = Unusable(found.reason, f"item {place} of the array: {found}", engine)
                yield found

    def _of_feed(self, feed: Feed, engine: str | None, document: Any, received: float) -> Iterator[Decoded]:
        try:
            for part in feed.readings(document, engine):
                yield from [part] if isinstance(part, Unusable) else self._reshaped(*part, received)
        except Unusable as why:
            yield Unusable(why.reason, str(why), engine)

    def _reshaped(self, engine: str, document: dict[str, Any], received: float) -> list[Decoded]:
        values = [value for name, value in document.items() if name != "time"]
        flat = {float, int}.issuperset(map(type, values)) and -1e308 < min(values) <= max(values) < 1e308
        return self._parts(engine, document, received, flat, is_screened=True)

    def _parts(
        self, engine: str, document: Any, received: float, flat: bool, is_screened: bool = False
    ) -> list[Decoded]:
        """`flat` promises that every value is a finite number, text or None.

        A feed's readings are screened for `feed.missing` before their units are converted.
        """
        if type(document) is not dict:
            return [Unusable("malformed", "a reading is a JSON object", engine)]
        if len(document) > self._most_keys:
            return [Unusable("too_large", f"a reading may have {MOST_KEYS} keys", engine)]
        counter, stamp = document.pop("cycle", _ABSENT), document.pop("time", None)
        if counter is _ABSENT or counter is None:
            counter = _pop_spelling(document, self._cycle_keys, counter)
            if counter is _ABSENT and "time" in self._cycle_keys:
                counter, stamp = stamp, None
        if stamp is None and ("Time" in document or "TIME" in document):
            stamp = _pop_spelling(document, {"time"}, None)
        if counter is _ABSENT and (stamp is None or not self._has_readings(engine)):
            return [Unusable("bad_cycle", 'there is no "cycle": for samples, add a [cycles] table', engine)]

        parts: list[Decoded] = []
        cycle, time = (
            _cycle(counter),
            None if stamp is None else self._reader.seconds(stamp, engine, received),
        )
        if cycle is None:
            if time is None:
                return [Unusable("bad_cycle", BAD_CYCLE, engine)]
            parts.append(Unusable("bad_cycle", f"{BAD_CYCLE}; the reading is placed by its time", engine))
            cycle = NO_CYCLE
        if time is None and stamp is not None:
            parts.append(Unusable("bad_time", f"{BAD_TIME}; the reading is used without it", engine))
        if self._has_missing and not is_screened:
            for name in [name for name, value in document.items() if value in self._reader.missing]:
                self._reader.dropped.count("declared_missing", name)
                document[name] = None
        if flat and (layout := self._layout(tuple(document))) and not layout.twins:
            try:
                parts.append(
                    (engine, Reading(cycle, layout.names, layout.pack(*document.values()), received, time))
                )
                return parts
            except struct.error:
                pass
        numbers, extra, lost = self._separate(document)
        layout = self._layout(tuple(numbers))
        assert layout
        lost += [
            ("bad_value", f"{one} and {other} are the same channel, and differ")
            for one, other in layout.twins
            if abs(numbers[one] - numbers[other]) > 0
        ]
        reading = Reading(cycle, layout.names, layout.pack(*numbers.values()), received, time, extra)
        return [*parts, *(Unusable(*why, engine) for why in lost), (engine, reading)]

    def _plan(self, names: tuple[str, ...]) -> _Layout | None:
        if any(len(name) > LONGEST_KEY for name in names):
            self._layout.cache_clear()  # keys come off the network, so huge ones must not pile up
            return None
        first_spelling: dict[int, str] = {}
        twins = []
        for name in names:
            position = self._position(name)
            if position is not None and first_spelling.setdefault(position, name) != name:
                twins.append((first_spelling[position], name))
        return _Layout(names, struct.Struct(f"<{len(names)}d").pack, twins)

    def _separate(
        self, document: dict[str, Any]
    ) -> tuple[dict[str, float], bytes | None, list[tuple[str, str]]]:
        """The numbers, the rest as JSON, and the reason and detail for each field that was lost."""
        numbers, rest, room, lost = {}, {}, MOST_EXTRA_BYTES, []
        for name, value in document.items():
            if len(name) > LONGEST_KEY:
                lost.append(
                    ("too_large", f"a key may have {LONGEST_KEY} characters; a longer one is left out")
                )
                continue
            amount = math.nan if value is None else number(value)
            if amount is not None:
                numbers[name] = amount
            elif _is_shallow(value) and (size := len(msgspec.json.encode([name, value]))) <= room:
                rest[name], room = value, room - size
            else:
                limits = f"{MOST_EXTRA_BYTES} bytes and {DEEPEST} levels"
                lost.append(("too_large", f"{name} is left out: what is not a number may take {limits}"))
            if value is not None and (amount is None or math.isnan(amount)):
                position = self._position(name)
                if position is not None and (position < self._measured or type(value) is not str):
                    lost.append(("bad_value", f"{name} is not a finite number, so it is missing"))
        return numbers, msgspec.json.encode(rest) if rest else None, lost


def _pop_spelling(document: dict[str, Any], spellings: set[str], default: Any) -> Any:
    key = next((key for key in document if len(key) <= LONGEST_KEY and fold(key) in spellings), None)
    return default if key is None else document.pop(key)


def _is_shallow(value: Any) -> bool:
    level = [value]
    for _ in range(DEEPEST):
        inside = (
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        )
        if not (level := [value for values in inside for value in values]):
            return True
    return not any(isinstance(each, dict | list) for each in level)


def _cycle(value: Any) -> int | None:
    amount = value if type(value) is float else number(value)
    return (
        int(amount) if amount is not None and 0 <= amount <= LARGEST_CYCLE and amount.is_integer() else None
    )
