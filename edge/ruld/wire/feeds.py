"""A plant's own JSON, mapped onto readings or onto samples.

This module only reshapes: a reading that it returns is checked like any other. A value whose quality is
not known to be good is missing.
"""

import math
from collections.abc import Iterator
from typing import Any

from ruld.cycles.measures import Measure
from ruld.domain.readings import Unusable
from ruld.parsing.numbers import number
from ruld.wire.feed_settings import NOT_MEASURED, FeedSettings
from ruld.wire.fields import BAD_TIME, parse_json
from ruld.wire.messages import Incoming
from ruld.wire.records import Record, Records, lacks, misfit
from ruld.wire.samples import Found, TagReader, check_count

FlatReading = tuple[str, dict[str, Any]]
_NOT_ABOUT_SHAPE = {"format", "keep_samples", "timezone", "date_order", "missing"}


class Feed:
    def __init__(self, settings: FeedSettings) -> None:
        self._settings = settings
        self.reader = TagReader(settings, bool(settings.quality or settings.quality_key))
        self.dropped, self._records = self.reader.dropped, Records(settings, self.reader)
        self.reshapes = not settings.model_fields_set <= _NOT_ABOUT_SHAPE

    def samples(self, message: Incoming, engine: str | None) -> Found:
        reader, received, found = self.reader, message.received, Found()
        is_local = self._settings.timezone is not None
        for record in self._records.of(parse_json(message.payload), message.topic, engine):
            if isinstance(record, Unusable):
                found.append(record)
                continue
            engine, stamp, time = record.engine, None, None
            for entry in record.entries:
                if entry.tag.role in ("engine", "time"):
                    continue
                tag, is_new = entry.tag.name, (entry.time or record.time) != stamp
                if is_new or is_local:  # each tag has its own way through a repeated hour
                    stamp = entry.time or record.time
                    time = reader.seconds(stamp, (engine, tag), received)
                    if is_new and time is None and stamp is not None:
                        found.append(Unusable("bad_time", BAD_TIME, engine))
                if entry.is_good:
                    found.append((engine, tag, time, reader.value(tag, entry.value)))
                else:
                    found += [*reader.discard(engine, tag, entry.quality), (engine, tag, time, math.nan)]
            found += reader.doubts(engine)
            check_count(len(found))
        return found

    def readings(self, document: Any, topic_engine: str | None) -> Iterator[FlatReading | Unusable]:
        """Where a record is one whole cycle."""
        for record in _joined(list(self._records.of(document, "", topic_engine))):
            if isinstance(record, Unusable):
                yield record
                continue
            try:
                yield from self._reading(record)
            except Unusable as why:
                yield Unusable(why.reason, str(why), record.engine)

    def _reading(self, record: Record) -> Iterator[FlatReading | Unusable]:
        reading: dict[str, Any] = {}
        time, missing = record.time, self.reader.missing or None
        for entry in record.entries:
            tag, given = entry.tag, entry.value
            if not entry.is_good:
                yield from self.reader.discard(record.engine, tag.name, entry.quality)
                given = None
            elif missing and not tag.role and given in missing:
                self.dropped.count("declared_missing", tag.name)
                given = None
            for each in tag.measures:
                channel, value = each.channel, given
                if tag.is_listed and channel not in NOT_MEASURED:
                    value = _converted(given, each)
                if reading.setdefault(channel, value) != value:
                    raise misfit(
                        f"{tag.name} has two values in one record: for samples, add a [cycles] table"
                    )
                if entry.time and channel == "cycle":
                    time = entry.time
        if "cycle" not in reading:
            raise misfit(f"engine {record.engine} has no cycle tag (see feed.cycle, feed.tags, [cycles])")
        if self._records.engine_is_a_tag:
            reading.pop("engine", None)
        # Once set, the time is required: without it a delayed reading would look fresh.
        if time is None and self._settings.time:
            raise lacks(self._settings.time, "time")
        reading["time"] = time
        yield record.engine, reading


def _joined(records: list[Record | Unusable]) -> list[Record | Unusable]:
    """A record with no cycle joins the one record of its engine and time that has one.

    Telegraf's OPC UA input makes a record for each tag.
    """
    if len(records) == 1:
        return records
    counted: dict[tuple[str, str], list[Record]] = {}
    uncounted = []
    for record in records:
        if isinstance(record, Record) and record.time is not None:
            if any(entry.tag.role == "cycle" for entry in reversed(record.entries)):
                counted.setdefault((record.engine, str(record.time)), []).append(record)
            else:
                uncounted.append(record)
    joined = set()
    for record in uncounted:
        if len(hosts := counted.get((record.engine, str(record.time)), [])) == 1:
            hosts[0].entries += record.entries
            joined.add(id(record))
    return [record for record in records if id(record) not in joined]


def _converted(given: Any, measure: Measure) -> Any:
    """Text that is only renamed is an attribute, such as a material."""
    if (amount := number(given)) is None:
        return given if type(given) is str and (measure.scale, measure.offset) == (1, 0) else None
    return None if math.isnan(amount) else amount * measure.scale + measure.offset
