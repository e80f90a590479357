"""Any feed's messages in, readings out. Call it inside the journal's transaction."""

import logging
import sqlite3
from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ruld.daemon.sample_log import SampleLog
from ruld.daemon.sample_tracks import Cut, Tracks
from ruld.daemon.sampling import Sampler
from ruld.domain.cycle_rule import CycleRule
from ruld.domain.readings import Unusable
from ruld.fleet.limits import Limits
from ruld.model.spec import ModelSpec
from ruld.store.log import LogWriter
from ruld.store.streams import SCHEMA
from ruld.wire.feed_settings import CycleSettings, FeedSettings
from ruld.wire.feeds import Feed
from ruld.wire.influx import InfluxFeed
from ruld.wire.messages import Incoming, Outgoing
from ruld.wire.payloads import Decoder, check_size
from ruld.wire.samples import SampleFeed, about
from ruld.wire.tags import TagFeed
from ruld.wire.topics import Topics

if TYPE_CHECKING:
    from ruld.wire.sparkplug import SparkplugFeed

log = logging.getLogger(__name__)

DEVICE = "device"  # the key of a note for each of Sparkplug's
SHARE_OF_JOURNAL = 0.25  # that raw samples may take

Part = Cut | Outgoing


def scratch_journal() -> LogWriter:
    """In memory, for a run that stores nothing."""
    connection = sqlite3.connect(":memory:", isolation_level=None)
    connection.executescript(SCHEMA)
    journal = LogWriter(connection)
    journal.load()
    return journal


class Intake:
    def __init__(
        self,
        journal: LogWriter,
        spec: ModelSpec | None,
        topics: Topics,
        limits: Limits,
        feed: FeedSettings | None = None,
        cycles: CycleSettings | None = None,
    ) -> None:
        self._journal, self._topics, self._limits, self._cycles = journal, topics, limits, cycles
        self._settings, self._records = feed or FeedSettings(), Feed(feed) if feed else None
        self.takes_samples = cycles is not None or self._settings.format != "json"
        self.rule = CycleRule()
        self._sampler: Sampler | None = None
        self._feed: SampleFeed | None = None
        self._sparkplug: SparkplugFeed | None = None
        self.switch(spec)

    def switch(self, spec: ModelSpec | None) -> None:
        """Follow another model, between batches."""
        self._decoder = Decoder(spec, self._limits.max_payload_bytes, self._records)
        trained = spec.cycles if spec else None
        rule = self._cycles.rule if self._cycles and self._cycles.model_fields_set else trained or CycleRule()
        if spec and rule.counter == CycleRule().counter:
            rule = replace(rule, counter=trained.counter if trained else spec.cycle_column or rule.counter)
        if trained and self.takes_samples and replace(rule, counter=trained.counter) != trained:
            log.warning("[cycles] makes a cycle %s, but the model was trained on %s", rule, trained)
        if rule != self.rule:
            self.rule, self._sampler = rule, None

    def take(self, message: Incoming) -> Iterable[Part]:
        """For a message on `topics.cycle`."""
        engine = None
        try:
            if (route := self._topics.route(message.topic)) is None:
                return ()
            engine = route[1]
            if not self.takes_samples:
                return self._decoder.readings(engine, message.payload, message.received)
            check_size(message.payload, self._limits.max_payload_bytes)
            parts = (self._feed or self._open_feed()).samples(message, engine)
            return (self._sampler or self.sampler).add(parts, message)
        except Unusable as why:
            return [about(engine, why.reason, str(why))]

    def settle(self, now: float) -> list[Part]:
        """Call it at the end of each batch, and about once a second when there is none."""
        if not self.takes_samples:
            return []
        parts: list[Part] = [*self.sampler.settle(now)]
        if (self._feed or self._open_feed()) and (sparkplug := self._sparkplug):
            while sparkplug.changed:
                key, device = sparkplug.changed.popitem()
                self._journal.put_note("/".join(key), DEVICE, device)
            parts += sparkplug.rebirths.requests(now)
        return parts

    def abandon(self) -> None:
        """After a transaction that was rolled back. All is read again from the journal."""
        self._sampler = self._feed = self._sparkplug = None

    def forget(self, engine: str) -> None:
        if self.takes_samples:
            self.sampler.forget(engine)
        else:
            SampleLog(self._journal).forget(engine)

    @property
    def sampler(self) -> Sampler:
        if self._sampler is None:
            settings, room = self._settings, SHARE_OF_JOURNAL * self._limits.max_journal_mb * 2**20
            tracks = Tracks(
                SampleLog(self._journal), self.rule, settings.measures, settings.keep_samples, room
            )
            self._sampler = Sampler(self._journal, tracks, self._limits.max_engines)
        return self._sampler

    def _open_feed(self) -> SampleFeed:
        settings, limits = self._settings, self._limits
        if settings.format == "sparkplug":
            from ruld.wire.sparkplug import Device, SparkplugFeed  # protobuf is slow to import

            known = self._journal.notes(DEVICE, Device).values()
            self._feed = self._sparkplug = SparkplugFeed(
                settings, limits.max_payload_bytes, 2 * limits.max_engines, known
            )
        elif settings.format == "tags":
            self._feed = TagFeed(settings, self._topics)
        else:
            self._feed = InfluxFeed(settings) if settings.format == "influx" else Feed(settings)
        return self._feed
