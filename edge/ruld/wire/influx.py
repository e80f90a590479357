"""InfluxDB's line protocol: `measurement,engine=017 T24=642.5,running=t 1798761600000000000`.

Each field is a tag of ours. What the protocol calls tags are labels here.
"""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from ruld.domain.readings import Unusable
from ruld.wire.feed_settings import FeedSettings
from ruld.wire.fields import BAD_TIME, Quality, number, seconds_since_1970, text
from ruld.wire.messages import Incoming
from ruld.wire.samples import LONGEST_TAG, Sample, TagNames, about, check_count, sample_value
from ruld.wire.topics import engine_id

MOST_REMEMBERED = 2**17  # engines' fields, in the search for one name in two series
LONGEST_SERIES = 4 * LONGEST_TAG

_NAME = r"(?:[^\\,= \n]|\\.)+"
_SERIES = re.compile(r"((?:[^\\ \n]|\\.)+) +").match
_MEASUREMENT = re.compile(r"(?:[^\\,]|\\.)*").match
_LABEL = re.compile(rf",({_NAME})=((?:[^\\,]|\\.)*)").match
_FIELD = re.compile(rf'({_NAME})=(?:"((?:[^"\\]|\\.)*)"|([^", \r\n]*))(,?)').match
_END = re.compile(r"(?:[ \t]+(\S+))?[ \t\r]*(?:\n|\Z)").match
_BLANK = re.compile(r"(?:\s+|#[^\n]*)*").match
_ESCAPED = re.compile(r'\\([\\,= "])')
_BOOLEANS = {"t": 1.0, "true": 1.0, "f": 0.0, "false": 0.0}


class _Series(NamedTuple):
    engine: str | None
    name: str  # the measurement, or the label that `tag_key` names


class InfluxFeed:
    def __init__(self, settings: FeedSettings) -> None:
        self._settings, self._names = settings, TagNames(settings.tag_pattern)
        self._engine_label = settings.engine[-1] if settings.engine else "engine"
        self._quality_field = settings.quality[-1] if settings.quality else None
        self._quality = Quality(settings.good_quality, settings.quality_optional or not settings.quality)
        self._series = lru_cache(2**14)(self._read_series)
        self._sources: dict[tuple[str, str], str] = {}

    def samples(self, message: Incoming, engine: str | None) -> list[Sample | Unusable]:
        lines, at = text(message.payload), 0
        found: list[Sample | Unusable] = []
        while (blank := _BLANK(lines, at)) and (start := blank.end()) < len(lines):
            at = lines.find("\n", start) + 1 or len(lines)
            try:
                series, fields, stamp, at = self._line(lines, start)
                found += self._samples(series.engine or engine, series.name, fields, stamp)
            except Unusable as why:
                found.append(
                    about(engine, why.reason, f"{why}: {lines[start : min(at, start + 80)].strip()}")
                )
            check_count(len(found))
        return found or [about(engine, "malformed", "the message holds no line")]

    def _line(self, lines: str, at: int) -> tuple[_Series, dict[str, float | str], str, int]:
        fields: dict[str, float | str] = {}
        if head := _SERIES(lines, at, at + LONGEST_SERIES):
            at = head.end()
            while field := _FIELD(lines, at):
                name, quoted, bare, more = field.groups()
                value = _value(bare) if quoted is None else sample_value(_unescaped(quoted))
                fields.setdefault(_unescaped(name), value)
                at = field.end()
                if not more:
                    if end := _END(lines, at):
                        return self._series(head[1]), fields, end[1] or "", end.end()
                    break
        raise Unusable("malformed", "not line protocol")

    def _read_series(self, series: str) -> _Series:
        measurement = found[0] if (found := _MEASUREMENT(series)) else ""
        labels, at = {}, len(measurement)
        while label := _LABEL(series, at):
            labels[_unescaped(label[1])], at = _unescaped(label[2]), label.end()
        if at < len(series):
            raise Unusable("malformed", "not line protocol")
        if (engine := labels.get(self._engine_label)) is None and self._settings.engine:
            raise Unusable("bad_feed", f"the line has no tag {self._engine_label} (see feed.engine)")
        name = labels.get(self._settings.tag_key or "", _unescaped(measurement))
        return _Series(None if engine is None else engine_id(engine), name)

    def _samples(
        self, known: str | None, series: str, fields: dict[str, float | str], stamp: str
    ) -> list[Sample | Unusable]:
        found: list[Sample | Unusable] = []
        if (time := seconds_since_1970(stamp)) is None and stamp:
            found.append(about(known, "bad_time", BAD_TIME))
        is_good = self._quality.is_good(fields.pop(self._quality_field or "", None))
        for field, value in fields.items():
            name = series if field == "value" else field
            if self._settings.tags and f"{series}.{field}" in self._settings.tags:
                name = f"{series}.{field}"
            if not (parts := self._names.split(name)):
                continue
            if (engine := parts[0] or known) is None:
                raise Unusable("bad_feed", "the line has no tag engine (see feed.engine)")
            if len(self._sources) > MOST_REMEMBERED:
                self._sources.clear()
            if (source := self._sources.setdefault((engine, name), series)) == series or name == "cycle":
                found.append((engine, parts[1], time, value if is_good else math.nan))
            else:
                advice = f'tell them apart by listing "{series}.{field}" in [feed.tags]'
                found.append(about(engine, "bad_feed", f"{field} is in both {source} and {series}: {advice}"))
        return found


def _value(bare: str) -> float:
    amount = number(bare[:-1] if bare.endswith(("i", "u")) else bare)
    return _BOOLEANS.get(bare.lower(), math.nan) if amount is None else amount


def _unescaped(words: str) -> str:
    return _ESCAPED.sub(r"\1", words) if "\\" in words else words
