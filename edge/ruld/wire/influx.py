"""InfluxDB's line protocol: `measurement,engine=017 T24=642.5,running=t 1798761600000000000`."""

import math
import re
from functools import lru_cache
from typing import Any, NamedTuple

from ruld.domain.readings import Unusable
from ruld.parsing.numbers import number
from ruld.wire.feed_settings import FeedSettings
from ruld.wire.fields import BAD_TIME, text
from ruld.wire.messages import Incoming
from ruld.wire.samples import LONGEST_TAG, Found, TagReader, check_count
from ruld.wire.series import Metrics, Series
from ruld.wire.sources import Sources
from ruld.wire.topics import engine_id

LONGEST_HEAD = 4 * LONGEST_TAG


def _without(stops: str) -> str:
    """A pattern for text in which these characters stand only after a backslash."""
    return rf"[^\\{stops}]*(?:\\.[^\\{stops}]*)*"


_NAME, _STRING = "(?=[^,= \n])" + _without(",= \n"), _without('"')
_HEAD = re.compile("(?! )(" + _without(" \n") + ") +").match
_MEASUREMENT = re.compile(_without(",")).match
_LABEL = re.compile(rf",({_NAME})=({_without(',')})").match
_FIELD = re.compile(rf'({_NAME})=(?:"({_STRING})"|([^", \r\n]*))(,?)').match
_END = re.compile(r"(?:[ \t]+(\S+))?[ \t\r]*(?:\n|\Z)").match
_BLANK = re.compile(r"(?:\s+|#[^\n]*)*").match
_ESCAPED = re.compile(r'\\([\\,= "])')
_BOOLEANS = {"t": 1.0, "true": 1.0, "f": 0.0, "false": 0.0}


class _Head(NamedTuple):
    """What stands before a line's fields."""

    engine: str | None
    labels: dict[str, str]
    series: Series


class InfluxFeed:
    def __init__(self, settings: FeedSettings) -> None:
        self._reader, self._sources = TagReader(settings, bool(settings.quality)), Sources(settings)
        self.dropped, self._metrics = self._reader.dropped, Metrics(settings)
        self._engine_label, self._needs_label = (settings.engine or ("engine",))[-1], bool(settings.engine)
        self._head = lru_cache(2**14)(self._read_head)

    def samples(self, message: Incoming, engine: str | None) -> Found:
        lines, at, count = text(message.payload), 0, 0
        found: Found = []
        while (blank := _BLANK(lines, at)) and (start := blank.end()) < len(lines):
            at, count = lines.find("\n", start) + 1 or len(lines), count + 1
            try:
                head, fields, stamp, at = self._line(lines, start)
                found += self._samples(message, head.engine or engine, head, fields, stamp)
            except Unusable as why:
                detail = f"{why}: {lines[start : min(at, start + 80)].strip()}"
                found.append(Unusable(why.reason, detail, engine))
            check_count(len(found))
        return found if count else [Unusable("malformed", "the message holds no line", engine)]

    def _line(self, lines: str, at: int) -> tuple[_Head, dict[str, Any], str | None, int]:
        fields: dict[str, Any] = {}
        if head := _HEAD(lines, at, at + LONGEST_HEAD):
            at = head.end()
            while field := _FIELD(lines, at):
                name, quoted, bare, more = field.groups()
                fields.setdefault(_unescaped(name), _value(bare) if quoted is None else _unescaped(quoted))
                at = field.end()
                if not more:
                    if end := _END(lines, at):
                        return self._head(head[1]), fields, end[1], end.end()
                    break
        raise Unusable("malformed", "not line protocol")

    def _read_head(self, head: str) -> _Head:
        measurement = found[0] if (found := _MEASUREMENT(head)) else ""
        labels, at = {}, len(measurement)
        while label := _LABEL(head, at):
            labels[_unescaped(label[1])], at = _unescaped(label[2]), label.end()
        if at < len(head):
            raise Unusable("malformed", "not line protocol")
        if (engine := labels.get(self._engine_label)) is None and self._needs_label:
            raise Unusable("bad_feed", f"the line has no tag {self._engine_label} (see feed.engine)")
        series = self._metrics.series(_unescaped(measurement), labels)
        return _Head(None if engine is None else engine_id(engine), labels, series)

    def _samples(
        self, message: Incoming, known: str | None, head: _Head, fields: dict[str, Any], stamp: str | None
    ) -> Found:
        reader, series, found = self._reader, head.series, Found()
        quality = self._metrics.take_quality(head.labels, fields)
        is_good = reader.is_good(quality)
        if (time := reader.seconds(stamp, (known, series), message.received)) is None and stamp:
            found.append(Unusable("bad_time", BAD_TIME, known))
        last_engine, accepted = None, set[str]()
        for name, value in self._metrics.named(series.measurement, head.labels, fields).items():
            if not (parts := reader.split(name)):
                self.dropped.count("not_in_pattern", name)
                continue
            engine, tag = parts[0] or known, parts[1]
            if engine is None:
                raise Unusable("bad_feed", "the line has no tag engine (see feed.engine)")
            if engine != last_engine:
                last_engine, accepted = engine, self._sources.accepted(engine, message.topic, series)
            if name not in accepted and (
                why := self._sources.refusal(engine, tag, (message.topic, series, name))
            ):
                found.append(why)
            elif is_good:
                found.append((engine, tag, time, reader.value(tag, value)))
            else:
                found += [*reader.discard(engine, tag, quality), (engine, tag, time, math.nan)]
        return found


def _value(bare: str) -> float:
    amount = number(bare[:-1] if bare[-1:] in "iu" else bare)
    return _BOOLEANS.get(bare.lower(), math.nan) if amount is None else amount


def _unescaped(words: str) -> str:
    return _ESCAPED.sub(r"\1", words) if "\\" in words else words
