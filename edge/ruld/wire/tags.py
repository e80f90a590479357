"""A topic for each tag. The payload is a bare value, `{"value": 3.1, "time": ...}`, or an array of those."""

import math
from typing import Any

import msgspec

from ruld.domain.readings import Unusable
from ruld.wire.feed_settings import FeedSettings
from ruld.wire.fields import BAD_TIME, Quality, parse_json, seconds_since_1970, text
from ruld.wire.messages import Incoming
from ruld.wire.samples import Sample, TagNames, about, check_count, sample_value
from ruld.wire.topics import Topics


class _Plain(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    value: float
    time: float | str | None = None


_decode_plain = msgspec.json.Decoder(float | _Plain).decode


class TagFeed:
    def __init__(self, settings: FeedSettings, topics: Topics) -> None:
        self._topics, self._names = topics, TagNames(settings.tag_pattern)
        self._value_keys = (settings.value_key,) if settings.value_key else ("value", "v")
        self._time_keys = (settings.time_key,) if settings.time_key else ("time", "timestamp", "ts", "t")
        self._quality_keys = settings.quality_key or ("quality", "q")
        self._quality = Quality(settings.good_quality, settings.quality_optional or not settings.quality_key)
        self._has_usual_keys = not (settings.value_key or settings.time_key or settings.quality_key)

    def samples(self, message: Incoming, engine: str | None) -> list[Sample | Unusable]:
        payload = message.payload
        # An empty payload only clears a retained value.
        if not payload or not (parts := self._names.split(self._topics.tag(message.topic))):
            return []
        if (engine := parts[0] or engine) is None:
            raise Unusable("bad_engine_id", "neither the topic nor feed.tag_pattern names an engine")
        tag = parts[1]
        try:
            plain = _decode_plain(payload)
        except ValueError:
            pass
        else:
            if isinstance(plain, float):
                return [(engine, tag, None, plain)]
            if self._has_usual_keys and (time := seconds_since_1970(plain.time)):
                return [(engine, tag, time, plain.value)]
        if not (words := text(payload).strip()).startswith(("{", "[", '"')) and words != "null":
            return [(engine, tag, None, sample_value(words))]
        document = parse_json(payload)
        entries = document if type(document) is list else [document]
        check_count(len(entries))
        return [part for entry in entries for part in self._entry(engine, tag, entry, entry is document)]

    def _entry(self, engine: str, tag: str, entry: Any, is_alone: bool) -> list[Sample | Unusable]:
        if is_alone and type(entry) is not dict:
            return [(engine, tag, None, sample_value(entry))]
        if type(entry) is not dict or not any(key in entry for key in self._value_keys):
            return [about(engine, "bad_feed", f'{tag} has no "{self._value_keys[0]}" (see feed.value_key)')]
        value, stamp, quality = (
            next((entry[key] for key in keys if key in entry), None)
            for keys in (self._value_keys, self._time_keys, self._quality_keys)
        )
        time = seconds_since_1970(stamp)
        sample = (engine, tag, time, sample_value(value) if self._quality.is_good(quality) else math.nan)
        return (
            [about(engine, "bad_time", BAD_TIME), sample] if time is None and stamp is not None else [sample]
        )
