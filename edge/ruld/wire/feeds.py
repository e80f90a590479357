"""A plant's own JSON, mapped onto readings or onto samples.

A message holds records, and a record holds tags of one or more engines. This module only reshapes: a
reading that it returns is checked like any other. A value whose quality is not known to be good is missing.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from ruld.cycles.measures import Measure, measures_of
from ruld.domain.channels import fold
from ruld.domain.readings import Unusable
from ruld.wire.feed_settings import NOT_MEASURED, FeedSettings
from ruld.wire.fields import BAD_TIME, Quality, number, parse_json, seconds_since_1970, whole
from ruld.wire.messages import Incoming
from ruld.wire.samples import Sample, TagNames, about, check_count, sample_value
from ruld.wire.topics import ENGINE, engine_id

FlatReading = tuple[str, dict[str, Any]]


class _Entry(Struct, gc=False):
    tag: str
    measures: list[Measure]
    value: Any
    time: Any


class _EngineRecord(NamedTuple):
    """One engine's part of a record."""

    engine: str
    entries: list[_Entry]
    time: Any


class Feed:
    def __init__(self, settings: FeedSettings) -> None:
        self._settings, self._names = settings, TagNames(settings.tag_pattern)
        self._quality = Quality(settings.good_quality, settings.quality_optional)
        self._listed = settings.measures
        self._engine_is_a_tag = any(each.channel == "engine" for each in self._listed)
        self._measures = lru_cache(4096)(self._find_measures)

    def readings(self, document: Any, topic_engine: str | None) -> Iterator[FlatReading | Unusable]:
        """Where a record is one whole cycle."""
        for record in self._records(document, topic_engine):
            try:
                yield record if isinstance(record, Unusable) else (record.engine, self._reading(record))
            except Unusable as why:
                yield about(getattr(record, "engine", None), why.reason, str(why))

    def samples(self, message: Incoming, engine: str | None) -> list[Sample | Unusable]:
        found: list[Sample | Unusable] = []
        for record in self._records(parse_json(message.payload), engine):
            if isinstance(record, Unusable):
                found.append(record)
                continue
            stamp, time = None, None
            for tag, measures, value, own in map(astuple, record.entries):
                if (own or record.time) != stamp:
                    stamp = own or record.time
                    if (time := seconds_since_1970(stamp)) is None and stamp is not None:
                        found.append(about(record.engine, "bad_time", BAD_TIME))
                if measures[0].channel not in ("engine", "time"):
                    found.append((record.engine, tag, time, sample_value(value)))
            check_count(len(found))
        return found

    def _reading(self, record: _EngineRecord) -> dict[str, Any]:
        reading: dict[str, Any] = {}
        time, listed = record.time, self._settings.tags
        for tag, measures, given, stamp in map(astuple, record.entries):
            for each in measures:
                value = given
                if each.tag in listed and each.channel not in NOT_MEASURED:
                    amount = number(given)
                    is_attribute = (
                        amount is None and type(given) is str and (each.scale, each.offset) == (1, 0)
                    )
                    if not is_attribute:
                        value = (
                            None
                            if amount is None or math.isnan(amount)
                            else amount * each.scale + each.offset
                        )
                if reading.setdefault(each.channel, value) != value:
                    raise _misfit(f"{tag} has two values in one record: for samples, add a [cycles] table")
                if each.channel == "cycle" and stamp:
                    time = stamp
        if "cycle" not in reading:
            raise _misfit(f"engine {record.engine} has no cycle tag (see feed.cycle, feed.tags, [cycles])")
        if self._engine_is_a_tag:
            reading.pop("engine", None)
        # Once set, the time is required: without it a delayed reading would look fresh.
        if time is None and self._settings.time:
            raise _lacks(self._settings.time, "time")
        return reading | {"time": time}

    def _records(self, document: Any, topic_engine: str | None) -> Iterator[_EngineRecord | Unusable]:
        is_empty = True
        for known, record in self._unwrapped(document, topic_engine):
            is_empty = False
            if any(_find(record, (key,)) in values for key, values in self._settings.skip.items()):
                continue
            try:
                by_engine = self._entries(record)
            except Unusable as why:
                yield about(topic_engine, why.reason, str(why))
                continue
            for named, entries in by_engine.items():
                try:
                    yield self._record(record, entries, named, known)
                except Unusable as why:
                    yield why
        if is_empty:
            yield _misfit("the message holds no record")

    def _unwrapped(self, document: Any, engine: str | None) -> Iterator[tuple[str | None, Any]]:
        path, lists = self._settings.records or (), {engine: document}
        if ENGINE in path:
            by_engine, inside = _find(document, path[: path.index(ENGINE)]), path[path.index(ENGINE) + 1 :]
            pairs = by_engine.items() if isinstance(by_engine, dict) else ()
            lists = {name: _find(records, inside) for name, records in pairs}
        elif (wrapped := _find(document, path)) is not None:
            lists = {engine: wrapped}  # Telegraf wraps its records only when it batches them
        for name, records in lists.items():
            for record in records if isinstance(records, list) else [records]:
                yield name, record

    def _entries(self, record: Any) -> dict[str | None, list[_Entry]]:
        """From `{name: value}`, `{name: entry}` or `[entry]`, by the engine that the tags' names give."""
        settings, is_good = self._settings, True
        if settings.quality:
            if (quality := _find(record, settings.quality)) is None and not settings.quality_optional:
                raise _lacks(settings.quality, "quality")
            is_good = self._quality.is_good(quality)
        values = _require(record, settings.values, "values")
        if isinstance(values, dict):
            pairs = list(values.items())
        elif isinstance(values, list):
            name_at = (settings.tag_key or "id",)
            pairs = [(_require(entry, name_at, "tag_key"), entry) for entry in values]
        else:
            raise _misfit("the tags are neither an object nor a list (see feed.values)")
        check_count(len(pairs))
        by_engine: dict[str | None, list[_Entry]] = {}
        split, measures_of_tag = self._names.split, self._measures
        for name, entry in pairs:
            if parts := split(name if isinstance(name, str) else ""):
                measures = measures_of_tag(parts[1])
                value, stamp = self._opened(entry) if isinstance(entry, dict) else (entry, None)
                value = value if is_good or measures[0].channel in NOT_MEASURED else None
                by_engine.setdefault(parts[0], []).append(_Entry(parts[1], measures, value, stamp))
        if not by_engine:
            raise _misfit(
                "no tag matches feed.tag_pattern" if settings.tag_pattern else "the record holds no tags"
            )
        return by_engine

    def _opened(self, entry: dict[str, Any]) -> tuple[Any, Any]:
        settings = self._settings
        value = entry.get(settings.value_key or "v")
        if isinstance(value, dict):
            value = value.get("Body")  # OPC UA's variant, which has the value's type beside it
        quality = None
        for key in reversed(settings.quality_key):
            quality = entry.get(key, quality)
        is_good = not settings.quality_key or self._quality.is_good(quality)
        return value if is_good else None, entry.get(settings.time_key) if settings.time_key else None

    def _find_measures(self, tag: str) -> list[Measure]:
        measures = measures_of(tag, self._listed)
        return (
            [Measure(tag, fold(tag))]
            if measures == [Measure(tag, tag)] and fold(tag) in NOT_MEASURED
            else measures
        )

    def _record(
        self, record: Any, entries: list[_Entry], named: str | None, known: str | None
    ) -> _EngineRecord:
        settings = self._settings
        roles = {entry.measures[0].channel: entry.value for entry in entries}
        engine: Any = named or (roles.get("engine") if self._engine_is_a_tag else known)
        if settings.engine:
            engine = _require(record, settings.engine, "engine")
        engine = whole(engine) if isinstance(engine, float) else engine
        if isinstance(engine, bool) or not isinstance(engine, str | int):
            raise _misfit("the record gives no engine id, as text or a whole number (see feed.engine)")
        if settings.cycle and (cycle := _find(record, settings.cycle)) is not None:
            entries = [entry for entry in entries if entry.measures[0].channel != "cycle"]
            entries.append(_Entry("cycle", [Measure("cycle", "cycle")], cycle, None))
        time = _find(record, settings.time) if settings.time else roles.get("time")
        return _EngineRecord(engine_id(str(engine)), entries, time)


def _find(node: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        if not isinstance(node, dict):
            return None
        node = node.get(key)
    return node


def _require(node: Any, path: tuple[str, ...], setting: str) -> Any:
    if (found := _find(node, path)) is None:
        raise _lacks(path, setting)
    return found


def _lacks(path: tuple[str, ...], setting: str) -> Unusable:
    return _misfit(f"the record has no {'.'.join(path) or 'content'} (see feed.{setting})")


def _misfit(detail: str) -> Unusable:
    return Unusable("bad_feed", detail)
