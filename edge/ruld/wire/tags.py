"""A topic for each tag. The payload is a bare value, `{"value": 3.1, "time": ...}`, or an array of those."""

import math
from functools import lru_cache
from typing import Any

import msgspec

from ruld.domain.readings import Unusable
from ruld.wire.feed_settings import FeedSettings
from ruld.wire.fields import BAD_TIME, parse_json, text
from ruld.wire.messages import Incoming
from ruld.wire.samples import LONGEST_TAG, Found, TagReader, check_count
from ruld.wire.sources import Sources
from ruld.wire.topics import Topics


class _Plain(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    value: float
    time: float | str | None = None


_decode_plain = msgspec.json.Decoder(float | _Plain).decode


class TagFeed:
    def __init__(self, settings: FeedSettings, topics: Topics) -> None:
        self._reader, self._sources = TagReader(settings, bool(settings.quality_key)), Sources(settings)
        self.dropped, self._topics = self._reader.dropped, topics
        self._value_keys = (settings.value_key,) if settings.value_key else ("value", "v")
        self._time_keys = (settings.time_key,) if settings.time_key else ("time", "timestamp", "ts", "t")
        self._quality_keys = settings.quality_key or ("quality", "q")
        self._has_usual_keys = not (settings.value_key or settings.time_key or settings.quality_key)
        self._cached_series = lru_cache(2**15)(self._series)

    def samples(self, message: Incoming, engine: str | None) -> Found:
        topic, payload, reader = message.topic, message.payload, self._reader
        if not payload:  # it only clears a retained value
            return []
        series = (self._cached_series if len(topic) <= LONGEST_TAG else self._series)(topic, engine)
        if series is None:
            self.dropped.count("not_in_pattern", self._topics.tag(topic))
            return []
        engine, tag = series
        try:
            plain = _decode_plain(payload)
        except ValueError:
            pass
        else:
            if isinstance(plain, float):
                return [(engine, tag, None, reader.value(tag, plain))]
            if self._has_usual_keys and (time := reader.seconds(plain.time, series, message.received)):
                return [*reader.doubts(engine), (engine, tag, time, reader.value(tag, plain.value))]
        if not (words := text(payload).strip()).startswith(("{", "[", '"')) and words != "null":
            return [(engine, tag, None, reader.value(tag, words))]
        document = parse_json(payload)
        if type(document) not in (list, dict):
            return [(engine, tag, None, reader.value(tag, document))]
        entries = document if type(document) is list else [document]
        check_count(len(entries))
        return [part for entry in entries for part in self._entry(engine, tag, entry, message.received)]

    def _series(self, topic: str, engine: str | None) -> tuple[str, str] | None:
        """A topic's engine and tag. None if `tag_pattern` drops it."""
        name = self._topics.tag(topic)
        if not (parts := self._reader.split(name)):
            return None
        if (engine := parts[0] or engine) is None:
            raise Unusable("bad_engine_id", "neither the topic nor feed.tag_pattern names an engine")
        if why := self._sources.refusal(engine, parts[1], (topic, None, name)):
            raise why
        return engine, parts[1]

    def _entry(self, engine: str, tag: str, entry: Any, received: float) -> Found:
        if type(entry) is not dict or not any(key in entry for key in self._value_keys):
            return [
                Unusable("bad_feed", f'{tag} has no "{self._value_keys[0]}" (see feed.value_key)', engine)
            ]
        value, stamp, quality = (
            _first(entry, keys) for keys in (self._value_keys, self._time_keys, self._quality_keys)
        )
        reader, found = self._reader, Found()
        if (time := reader.seconds(stamp, (engine, tag), received)) is None and stamp is not None:
            found.append(Unusable("bad_time", BAD_TIME, engine))
        found += reader.doubts(engine)
        if reader.is_good(quality):
            return [*found, (engine, tag, time, reader.value(tag, value))]
        return [*found, *reader.discard(engine, tag, quality), (engine, tag, time, math.nan)]


def _first(entry: dict[str, Any], keys: tuple[str, ...]) -> Any:
    for key in keys:
        if key in entry:
            return entry[key]
    return None
