"""Any feed's messages in, readings out. Call it inside the journal's transaction."""

import logging
import sqlite3
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from msgspec import msgpack
from msgspec.structs import replace

from ruld.config import Settings
from ruld.cycles.measures import measures_of
from ruld.daemon.sample_tracks import Cut, Cutter, Tracks
from ruld.daemon.sampling import Sampler
from ruld.domain.cycle_rule import CycleRule
from ruld.domain.readings import Unusable
from ruld.model.catalog import DEFAULT, Catalog, kind_named_for
from ruld.store.log import LogWriter
from ruld.store.samples import SampleLog
from ruld.store.streams import SCHEMA
from ruld.wire.feed_settings import FeedSettings
from ruld.wire.feeds import Feed
from ruld.wire.influx import InfluxFeed
from ruld.wire.messages import Incoming, Outgoing
from ruld.wire.payloads import Decoder, check_size
from ruld.wire.samples import Found, SampleFeed, Why, about
from ruld.wire.tags import TagFeed
from ruld.wire.topics import ENGINE, Topics

if TYPE_CHECKING:
    from ruld.wire.sparkplug import SparkplugFeed

log = logging.getLogger(__name__)

DEVICE = "device"  # the key of a note for each of Sparkplug's
SENT_AS = "sent as"  # the key of a note for each engine that is sent on one kind's own topic
LONGEST_CACHED = 256  # characters of a topic
SHARE_OF_JOURNAL = 0.25  # that raw samples may take

Part = Cut | Outgoing


def scratch_journal() -> LogWriter:
    """In memory, for a run that stores nothing."""
    connection = sqlite3.connect(":memory:", isolation_level=None)
    connection.executescript(SCHEMA)
    journal = LogWriter(connection)
    journal.load()
    return journal


@dataclass(eq=False)
class _Input:
    """One way in which messages are read. Kinds share it where they share a topic and a feed."""

    topics: Topics
    feed: FeedSettings | None
    takes_samples: bool
    owner: str | None = None  # the only kind that is sent on its topic


class Intake:
    def __init__(
        self,
        journal: LogWriter,
        settings: Settings,
        catalog: Catalog,
        has_readings: Callable[[str], bool] = lambda _: False,
    ) -> None:
        self._has_readings = has_readings
        self._journal, self._limits, self.topics = journal, settings.limits, settings.all_topics()
        self._tables = {name: settings.of_kind(name) for name in (DEFAULT, *settings.kinds)}
        self._inputs = _inputs(self._tables)
        self.takes_samples = any(each.takes_samples for each in self._inputs.values())
        self._sampler: Sampler | None = None
        self._feeds: dict[_Input, SampleFeed] = {}
        self._sparkplugs: list[SparkplugFeed] = []
        self._sent_as: dict[str, str] = {}
        self._checksum: int | None = None
        self.switch(catalog)

    def switch(self, catalog: Catalog) -> None:
        """Follow other models, between batches."""
        specs, most_bytes = [bundle.spec for bundle in catalog.bundles], self._limits.max_payload_bytes
        self._catalog, self._input_of = catalog, lru_cache(2**15)(self._choose_input)
        self._decoders = {
            each: Decoder(specs, most_bytes, Feed(each.feed) if each.feed else None, self._has_readings)
            for each in set(self._inputs.values())
        }
        if (checksum := self._cutting_checksum()) != self._checksum:
            self._checksum, self._sampler, self._cutter = checksum, None, cache(self._make_cutter)
            for name, kind in catalog.kinds.items():  # so that a rule unlike a model's is warned of at once
                table = name if name in self._tables else DEFAULT
                if self._inputs[table].takes_samples and not kind.is_learnt:
                    self._cutter(table, name)

    def take(self, message: Incoming, engine: str | None) -> Iterable[Part]:
        """For a message on `topics.cycle`, or on a kind's own topic. `engine` is the one in the topic."""
        source = self._inputs[DEFAULT]
        try:
            if len(self._decoders) > 1:
                choose = self._input_of if len(message.topic) <= LONGEST_CACHED else self._choose_input
                source = choose(message.topic, engine)
            if not source.takes_samples:
                return self._decoders[source].readings(engine, message.payload, message.received)
            check_size(message.payload, self._limits.max_payload_bytes)
            parts = (self._feeds.get(source) or self._open_feed(source)).samples(message, engine)
            if not source.owner:
                return (self._sampler or self.sampler).add(parts, message)
            return self._add_of_kind(source.owner, parts, message)
        except Unusable as why:
            if source.takes_samples:
                self.sampler.count_unread(engine := engine or why.engine)
            return [about(engine, why.reason, str(why))]

    def cut_due(self, now: float) -> list[Part]:
        """Call it at the end of each batch, and about once a second when there is none."""
        if not self.takes_samples:
            return []
        parts: list[Part] = [*self.sampler.cut_due(now)]
        for source in self._decoders:
            if source.takes_samples and source not in self._feeds:
                self._open_feed(source)
        for sparkplug in self._sparkplugs:
            while sparkplug.changed:
                key, device = sparkplug.changed.popitem()
                self._journal.put_note("/".join(key), DEVICE, device)
            parts += sparkplug.rebirths.requests(now)
        return parts

    def hurry(self, engine: str) -> None:
        if self._sampler:
            self._sampler.hurry(engine)

    def lose_contact(self) -> None:
        for sparkplug in self._sparkplugs:
            sparkplug.lose_contact()

    def _newest_sample(self, engine: str) -> float | None:
        return self.sampler.newest(engine)

    def abandon(self) -> None:
        """After a transaction that was rolled back. All is read again from the journal."""
        self._sampler, self._feeds, self._sparkplugs = None, {}, []

    def forget(self, engine: str) -> None:
        if self.takes_samples:
            self.sampler.forget(engine)
        else:
            SampleLog(self._journal).forget(engine)
        if self._sent_as.pop(engine, None):
            self._journal.put_note(engine, SENT_AS, None)

    def is_sampled(self, engine: str) -> bool:
        """Whether its readings are made here, from samples."""
        if len(self._decoders) == 1 or not self.takes_samples:
            return self.takes_samples
        return self.sampler.has(engine)

    def cutter_of(self, engine: str, tags: tuple[str, ...] = ()) -> Cutter:
        """By the `[kinds]` table that lists the engine or on whose topic it is sent, else by its model."""
        name = kind_named_for(engine, self._catalog.patterns) or self._sent_as.get(engine)
        measures = _feed(self._table(name)).measures
        choice = self._catalog.choose(
            engine, [each.channel for tag in tags for each in measures_of(tag, measures)]
        )
        name, kind = name or choice.name, choice.kind
        table = name if name in self._tables else DEFAULT
        return self._cutter(table, kind.name if kind and not kind.is_learnt else None)

    @property
    def dropped(self) -> Counter[tuple[Why, str]]:
        """What the feeds of samples have left out since the start, by reason and tag."""
        return sum((Counter(feed.dropped) for feed in self._feeds.values()), Counter())

    @property
    def sampler(self) -> Sampler:
        if self._sampler is None:
            sent_as = self._journal.notes(SENT_AS, str).items()
            self._sent_as = {engine: kind for engine, kind in sent_as if kind in self._tables}
            room = SHARE_OF_JOURNAL * self._limits.max_journal_mb * 2**20
            tracks = Tracks(SampleLog(self._journal), self.cutter_of, room)
            self._sampler = Sampler(self._journal, tracks, self._limits.max_engines)
        return self._sampler

    def _table(self, name: str | None) -> Settings:
        return self._tables.get(name or DEFAULT) or self._tables[DEFAULT]

    def _choose_input(self, topic: str, engine: str | None) -> _Input:
        """Of those on this topic, the one of the engine's kind, or else the first."""
        pattern = (self.topics.of_input(topic) or self.topics).settings.cycle
        inputs = {name: each for name, each in self._inputs.items() if each.topics.settings.cycle == pattern}
        name = self._catalog.choose(engine, ()).name if engine else None
        return inputs.get(name or DEFAULT) or next(iter(inputs.values()), self._inputs[DEFAULT])

    def _add_of_kind(self, kind: str, parts: Found, message: Incoming) -> list[Unusable]:
        """A restart must know the kind of an engine that `engines` does not list, to cut its samples."""
        sampler = self._sampler or self.sampler
        refused = sampler.add(parts, message)
        for engine in {part[0] for part in parts if not isinstance(part, Unusable)}:
            if engine not in self._sent_as and sampler.has(engine):
                self._sent_as[engine] = kind
                self._journal.put_note(engine, SENT_AS, kind)
                sampler.reconsider(engine)
        return refused

    def _make_cutter(self, table_name: str, kind_name: str | None) -> Cutter:
        table, kind = self._table(table_name), self._catalog.kinds.get(kind_name or "")
        spec = next(iter(kind.parts.values())).spec if kind and kind.parts else None
        trained = spec.cycles if spec else None
        rule = table.cycles.rule if table.cycles and table.cycles.model_fields_set else trained or CycleRule()
        if spec and rule.counter == CycleRule().counter:
            rule = replace(rule, counter=trained.counter if trained else spec.cycle_column or rule.counter)
        if trained and replace(rule, counter=trained.counter) != trained:
            log.warning("[cycles] makes a cycle %s, but the model was trained on %s", rule, trained)
        return Cutter(rule, _feed(table).measures, _feed(table).keep_samples)

    def _cutting_checksum(self) -> int:
        """Changes with anything that `cutter_of` depends on, but for an engine's own tags."""
        tables = [
            (name, each.cycles and each.cycles.model_dump(), _feed(each).measures)
            for name, each in self._tables.items()
        ]
        kinds = [
            (name, sorted(kind.engines), kind.channels, kind.needed, each.spec.cycles, each.spec.cycle_column)
            for name, kind in self._catalog.kinds.items()
            for each in kind.parts.values()
            if not kind.is_learnt
        ]
        return zlib.crc32(msgpack.encode([tables, kinds, dict(self._catalog.patterns)]))

    def _open_feed(self, source: _Input) -> SampleFeed:
        settings, limits = source.feed or FeedSettings(), self._limits
        feed: SampleFeed
        if settings.format == "sparkplug":
            from ruld.wire.sparkplug import Device, SparkplugFeed  # protobuf is slow to import

            known = self._journal.notes(DEVICE, Device).values()
            feed = SparkplugFeed(
                settings, limits.max_payload_bytes, 2 * limits.max_engines, known, self._newest_sample
            )
            self._sparkplugs.append(feed)
        elif settings.format == "tags":
            feed = TagFeed(settings, source.topics)
        else:
            feed = InfluxFeed(settings) if settings.format == "influx" else Feed(settings)
        self._feeds[source] = feed
        return feed


def _feed(table: Settings) -> FeedSettings:
    return table.feed or FeedSettings()


def _inputs(tables: Mapping[str, Settings]) -> dict[str, _Input]:
    """By kind. A topic that names no engine is read in one way: as samples, if any kind needs that."""
    inputs, shared = {}, dict[object, _Input]()
    for name, table in tables.items():
        pattern = table.topics.cycle
        sharers = [each for each in tables.values() if each.topics.cycle == pattern]
        alike = [table] if ENGINE in pattern else sharers
        takes_samples = any(
            each.cycles is not None or _feed(each).format != "json" or each.feed != table.feed
            for each in alike
        )
        key = (pattern, takes_samples, _feed(alike[0]).model_dump_json())
        owner = name if len(sharers) == 1 and name != DEFAULT else None
        source = _Input(Topics(table.topics, table.instance), alike[0].feed, takes_samples, owner)
        inputs[name] = shared.setdefault(key, source)
    return inputs
