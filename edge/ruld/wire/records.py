"""Finds the records in a plant's own JSON, and each engine's tags in a record."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from msgspec import Struct

from ruld.cycles.measures import Measure, measures_of
from ruld.domain.channels import fold
from ruld.domain.readings import Unusable
from ruld.parsing.numbers import whole
from ruld.wire.feed_settings import NOT_MEASURED, OPC_UA_VALUES, TELEGRAF_VALUES, FeedSettings
from ruld.wire.samples import TagReader, check_count
from ruld.wire.series import Metrics, Series
from ruld.wire.sources import Sources
from ruld.wire.topics import ENGINE, engine_id

OPC_UA_HEADERS = ("DataSetWriterId", "DataSetWriterName", "SequenceNumber", "PublisherId", "MessageId")


class Tag(Struct, frozen=True, gc=False):
    whole_name: str
    engine: str | None  # if the name has one
    name: str
    measures: list[Measure]
    role: str | None  # "cycle", "engine" or "time", unless it is a measurement
    is_listed: bool = False  # in `[feed.tags]`


class Entry(Struct, gc=False):
    tag: Tag
    value: Any
    time: Any = None
    is_good: bool = True
    quality: Any = None


class Record(Struct, gc=False):
    """One engine's part of a record."""

    engine: str
    entries: list[Entry]
    time: Any


_CYCLE = Tag("cycle", None, "cycle", [Measure("cycle", "cycle")], "cycle")


class Records:
    def __init__(self, settings: FeedSettings, reader: TagReader) -> None:
        self._settings, self._reader, self._sources = settings, reader, Sources(settings)
        self._metrics = Metrics(settings) if settings.values == TELEGRAF_VALUES else None
        self._listed = settings.measures
        self.engine_is_a_tag = any(each.channel == "engine" for each in self._listed)
        self._value_key, self._time_key = settings.value_key or "v", settings.time_key
        self._quality_keys = settings.quality_key
        self._tag = lru_cache(2**15)(self._find_tag)

    def of(self, document: Any, topic: str, topic_engine: str | None) -> Iterator[Record | Unusable]:
        is_empty = True
        for engine, record in self._unwrapped(document, topic_engine):
            is_empty = False
            if skipped := self._reason_to_skip(record):
                self._reader.dropped.count("skipped", skipped)
                continue
            try:
                series, by_engine = self._entries(record)
            except Unusable as why:
                yield Unusable(why.reason, str(why), topic_engine)
                continue
            for named, entries in by_engine.items():
                try:
                    yield from self._owned(self._record(record, entries, named, engine), topic, series)
                except Unusable as why:
                    yield why
        if is_empty:
            yield misfit("the message holds no record")

    def _unwrapped(self, document: Any, engine: str | None) -> Iterator[tuple[str | None, Any]]:
        """A message may be an array of what others send singly, as from Microsoft's OPC Publisher."""
        path = self._settings.records or ()
        for message in _as_list(document) if path else [document]:
            if ENGINE in path:
                by_engine, inside = _find(message, path[: path.index(ENGINE)]), path[path.index(ENGINE) + 1 :]
                for name, records in by_engine.items() if isinstance(by_engine, dict) else ():
                    yield from ((name, record) for record in _as_list(_find(records, inside)))
            else:
                # Telegraf wraps its records only when it batches them.
                for record in _as_list(_find(message, path) or message):
                    yield engine, record

    def _reason_to_skip(self, record: Any) -> str | None:
        if not isinstance(record, dict):
            return None
        for key, values in self._settings.skip.items():
            if record.get(key) in values:
                return f"{key} = {record[key]}"
        is_empty = self._settings.values == OPC_UA_VALUES and not record.get("Payload")
        return "keep-alive" if is_empty and any(key in record for key in OPC_UA_HEADERS) else None

    def _entries(self, record: Any) -> tuple[Series | None, dict[str | None, list[Entry]]]:
        """From `{name: value}`, `{name: entry}` or `[entry]`, by the engine that the tags' names give."""
        settings, series = self._settings, None
        quality = _find(record, settings.quality) if settings.quality else None
        if settings.quality and quality is None and not settings.quality_optional:
            raise lacks(settings.quality, "quality")
        values = _require(record, settings.values, "values")
        if self._metrics and isinstance(values, dict):
            labels, values = record["tags"] if isinstance(record.get("tags"), dict) else {}, dict(values)
            stated = self._metrics.take_quality(labels, values)
            quality = stated if quality is None else quality
            series = self._metrics.series(str(record.get("name", "")), labels)
            values = self._metrics.named(series.measurement, labels, values)
        is_good = quality is None or self._reader.is_good(quality)
        by_engine: dict[str | None, list[Entry]] = defaultdict(list)
        find_tag = self._tag
        for name, given in self._pairs(values):
            if (tag := find_tag(name if type(name) is str else "")) is not None:
                entry = self._opened(tag, given) if type(given) is dict else Entry(tag, given)
                if not is_good and not tag.role:
                    entry.is_good, entry.quality = False, quality
                by_engine[tag.engine].append(entry)
            else:
                self._reader.dropped.count("not_in_pattern", name)
        if not by_engine:
            raise misfit(
                "no tag matches feed.tag_pattern" if settings.tag_pattern else "the record holds no tags"
            )
        return series, by_engine

    def _pairs(self, values: Any) -> Iterable[tuple[Any, Any]]:
        if not isinstance(values, dict | list):
            raise misfit("the tags are neither an object nor a list (see feed.values)")
        check_count(len(values))
        if isinstance(values, dict):
            return values.items()
        key = self._settings.tag_key or "id"
        try:
            return [(entry[key], entry) for entry in values]
        except (KeyError, TypeError):
            raise lacks((key,), "tag_key") from None

    def _opened(self, tag: Tag, entry: dict[str, Any]) -> Entry:
        value = entry.get(self._value_key, entry)
        if type(value) is dict:
            value = value.get("Body")  # OPC UA's variant, which has the value's type beside it
        time = entry.get(self._time_key) if self._time_key else None
        if not self._quality_keys:
            return Entry(tag, value, time)
        quality = None
        for key in self._quality_keys:
            if key in entry:
                quality = entry[key]
                break
        return Entry(tag, value, time, self._reader.is_good(quality), quality)

    def _find_tag(self, whole_name: str) -> Tag | None:
        if not (parts := self._reader.split(whole_name)):
            return None
        engine, name = parts
        measures = measures_of(name, self._listed)
        if measures == [Measure(name, name)] and fold(name) in NOT_MEASURED:
            measures = [Measure(name, fold(name))]
        role = measures[0].channel if measures[0].channel in NOT_MEASURED else None
        return Tag(whole_name, engine, name, measures, role, measures[0].tag in self._settings.tags)

    def _record(self, record: Any, entries: list[Entry], named: str | None, known: str | None) -> Record:
        settings = self._settings
        roles = {
            entry.tag.role: entry.value if entry.is_good else None for entry in entries if entry.tag.role
        }
        engine: Any = named or (roles.get("engine") if self.engine_is_a_tag else known)
        if settings.engine:
            engine = _require(record, settings.engine, "engine")
        engine = whole(engine) if isinstance(engine, float) else engine
        if isinstance(engine, bool) or not isinstance(engine, str | int):
            raise misfit("the record gives no engine id, as text or a whole number (see feed.engine)")
        if settings.cycle and (cycle := _find(record, settings.cycle)) is not None:
            entries = [*(entry for entry in entries if entry.tag.role != "cycle"), Entry(_CYCLE, cycle)]
        time = _find(record, settings.time) if settings.time else roles.get("time")
        return Record(engine_id(str(engine)), entries, time)

    def _owned(self, record: Record, topic: str, series: Series | None) -> list[Record | Unusable]:
        """The record without the tags that another source owns, after one rejection for them all."""
        if not (topic or series or self._settings.tag_pattern):  # the names are all that the sender said
            return [record]
        accepted = self._sources.accepted(record.engine, topic, series)
        if accepted.issuperset([entry.tag.whole_name for entry in record.entries]):
            return [record]
        kept, first = [], None
        for entry in record.entries:
            source = topic, series, entry.tag.whole_name
            why = (
                None
                if source[2] in accepted
                else self._sources.refusal(record.engine, entry.tag.name, source)
            )
            if why is None or entry.tag.role in ("engine", "time"):
                kept.append(entry)
            else:
                first = first or why
        if first is None:
            return [record]
        has_measurements = any(not entry.tag.role for entry in kept)
        return [first, Record(record.engine, kept, record.time)] if has_measurements else [first]


def _as_list(node: Any) -> list[Any]:
    return node if isinstance(node, list) else [node]


def _find(node: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        if not isinstance(node, dict):
            return None
        node = node.get(key)
    return node


def _require(node: Any, path: tuple[str, ...], setting: str) -> Any:
    if (found := _find(node, path)) is None:
        raise lacks(path, setting)
    return found


def lacks(path: tuple[str, ...], setting: str) -> Unusable:
    return misfit(f"the record has no {'.'.join(path) or 'content'} (see feed.{setting})")


def misfit(detail: str) -> Unusable:
    return Unusable("bad_feed", detail)
