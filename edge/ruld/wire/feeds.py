"""A plant's own JSON, mapped onto readings.

A message holds records, and a record holds the tags of one whole cycle of one or more engines.
This module only reshapes: what it returns is checked like any other reading. A value whose quality
is not known to be good, or that cannot be converted to the model's unit, is missing.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from ruld.domain.channels import canonical, fold

LONGEST_TAG = 512
CACHED_TAGS = 4096
NOT_MEASURED = ("cycle", "engine", "time")
_CYCLE_STAMP = ""  # holds the cycle tag's own time in a reading; no tag has an empty name

# "tags.engine", or ["tags", "engine.id"] where a key holds a dot.
KeyPath = Annotated[
    tuple[str, ...], BeforeValidator(lambda path: path.split(".") if isinstance(path, str) else path)
]


class Tag(BaseModel):
    """channel = tag * scale + offset"""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    channel: str = Field(min_length=1)
    scale: float = 1.0
    offset: float = 0.0

    @model_validator(mode="before")
    @classmethod
    def _may_be_a_name(cls, given: object) -> object:
        return {"channel": given} if isinstance(given, str) else given

    @field_validator("scale")
    @classmethod
    def _keeps_the_signal(cls, scale: float) -> float:
        if scale == 0:
            raise ValueError("a scale of 0 would make the channel a constant")
        return scale

    @model_validator(mode="after")
    def _converts_a_measurement(self) -> "Tag":
        if self.channel in NOT_MEASURED and (self.scale, self.offset) != (1, 0):
            raise ValueError(f"the {self.channel} takes no scale or offset")
        return self


class FeedSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    records: KeyPath | None = None
    engine: KeyPath | None = None
    cycle: KeyPath | None = None
    time: KeyPath | None = None
    quality: KeyPath | None = None
    values: KeyPath = ()
    tag_key: str = "id"
    value_key: str = "v"
    quality_key: str | None = None
    time_key: str | None = None
    good_quality: tuple[bool | int | str, ...] = Field(default=(True, 192, "good"), min_length=1)
    tag_pattern: str | None = None
    tags: dict[str, Tag] = {}

    @field_validator("tag_pattern")
    @classmethod
    def _names_its_parts(cls, pattern: str) -> str:
        try:
            groups = set(re.compile(pattern).groupindex)
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        if groups - {"engine"} != {"tag"}:
            raise ValueError("it needs a group (?P<tag>...), and may have (?P<engine>...) too")
        return pattern

    @field_validator("tags")
    @classmethod
    def _one_tag_a_channel(cls, tags: dict[str, Tag]) -> dict[str, Tag]:
        sources: dict[str, str] = {}
        for name, tag in tags.items():
            if (other := sources.setdefault(fold(tag.channel), name)) != name:
                raise ValueError(f"{other} and {name} are both mapped to {tag.channel}")
        return tags

    @property
    def names_engines(self) -> bool:
        """Whether the payload says which engine it is of, so that the topic need not."""
        in_a_tag = any(tag.channel == "engine" for tag in self.tags.values())
        in_tag_names = self.tag_pattern is not None and "engine" in re.compile(self.tag_pattern).groupindex
        return self.engine is not None or in_a_tag or in_tag_names


@dataclass(frozen=True)
class Unusable:
    """A part of a message that gives no reading. The other parts still do."""

    detail: str


class _Misfit(Exception):
    pass


class Feed:
    def __init__(self, settings: FeedSettings) -> None:
        self._settings = settings
        self._names_engines = settings.names_engines
        self._pattern = re.compile(settings.tag_pattern) if settings.tag_pattern else None
        self._good = {_as_word(quality) for quality in settings.good_quality}
        self._by_folded_name = {fold(name): tag for name, tag in settings.tags.items()}
        self._mapped_channels = {canonical(tag.channel) for tag in settings.tags.values()}
        self._tag = lru_cache(CACHED_TAGS)(self._find_tag)

    def unpack(self, document: Any, topic_engine: str | None) -> list[tuple[str, dict[str, Any]] | Unusable]:
        """Each engine's id with its reading as flat JSON, in the message's order."""
        found: list[tuple[str, dict[str, Any]] | Unusable] = []
        for record in self._records(document):
            try:
                readings = self._readings(record)
            except _Misfit as misfit:
                found.append(Unusable(str(misfit)))
                continue
            for named, reading in readings.items():
                try:
                    engine = self._engine(record, reading, named or topic_engine, bool(named))
                    found.append((engine, self._with_cycle_and_time(record, reading, engine)))
                except _Misfit as misfit:
                    found.append(Unusable(str(misfit)))
        return found or [Unusable("the message holds no record")]

    def _records(self, document: Any) -> list[Any]:
        # Telegraf wraps its records only when it batches them, so a bare record is accepted too.
        wrapped = _find(document, self._settings.records) if self._settings.records else None
        records = document if wrapped is None else wrapped
        return records if isinstance(records, list) else [records]

    def _readings(self, record: Any) -> dict[str | None, dict[str, Any]]:
        """The record's channels, by the engine that the tags' names give."""
        quality = self._settings.quality
        record_is_good = quality is None or _as_word(_require(record, quality, "quality")) in self._good
        readings: dict[str | None, dict[str, Any]] = {}
        for name, value, stamp in self._entries(record):
            engine = None
            if self._pattern:
                if not (parts := self._pattern.fullmatch(name)) or not parts["tag"]:
                    continue
                name, engine = parts["tag"], parts.groupdict().get("engine")
            channel, conversion = self._tag(name)
            if not record_is_good and channel not in NOT_MEASURED:
                value = None
            elif conversion:
                number = _as_number(value)
                value = None if number is None else number * conversion.scale + conversion.offset
            reading = readings.setdefault(engine, {})
            if channel in reading and reading[channel] != value:
                raise _Misfit(f"{name} has two values in one record: a record must hold one cycle")
            reading[channel] = value
            if channel == "cycle" and stamp:
                reading[_CYCLE_STAMP] = stamp
        if not readings:
            raise _Misfit("no tag matches feed.tag_pattern" if self._pattern else "the record holds no tags")
        return readings

    def _entries(self, record: Any) -> Iterator[tuple[str, Any, Any]]:
        """Each tag's name, value and time, from `{name: value}`, `{name: entry}` or `[entry]`."""
        settings = self._settings
        values = _require(record, settings.values, "values")
        if isinstance(values, dict):
            pairs = list(values.items())
        elif isinstance(values, list):
            pairs = [(_require(entry, (settings.tag_key,), "tag_key"), entry) for entry in values]
        else:
            raise _Misfit("the tags are neither an object nor a list (see feed.values)")
        for name, entry in pairs:
            if not isinstance(name, str) or not 0 < len(name) <= LONGEST_TAG:
                raise _Misfit(f"a tag's name is not text of 1 to {LONGEST_TAG} characters")
            if not isinstance(entry, dict):
                yield name, entry, None
            elif settings.quality_key is None or _as_word(entry.get(settings.quality_key)) in self._good:
                yield name, entry.get(settings.value_key), entry.get(settings.time_key)
            else:
                yield name, None, None

    def _find_tag(self, name: str) -> tuple[str, Tag | None]:
        """The tag's key in the reading, and its conversion if it is a listed measurement."""
        if tag := self._settings.tags.get(name) or self._by_folded_name.get(fold(name)):
            return tag.channel, None if tag.channel in NOT_MEASURED else tag
        # A tag that only happens to be called like a mapped channel must not stand in for it.
        if canonical(name) in self._mapped_channels:
            return f"unmapped {name}", None
        return fold(name) if fold(name) in NOT_MEASURED else name, None

    def _engine(self, record: Any, reading: dict[str, Any], known: str | None, from_tags: bool) -> str:
        if self._settings.engine:
            engine = _require(record, self._settings.engine, "engine")
        else:
            engine = reading.pop("engine", None) if self._names_engines and not from_tags else known
        engine = _whole(engine) if isinstance(engine, float) else engine
        if isinstance(engine, bool) or not isinstance(engine, str | int):
            raise _Misfit("the record gives no engine id, as text or a whole number (see feed.engine)")
        return str(engine)

    def _with_cycle_and_time(self, record: Any, reading: dict[str, Any], engine: str) -> dict[str, Any]:
        settings = self._settings
        cycle = _require(record, settings.cycle, "cycle") if settings.cycle else reading.get("cycle")
        if cycle is None:
            raise _Misfit(
                f"engine {engine[:64]} has no cycle tag of good quality (see feed.cycle, feed.tags)"
            )
        reading["cycle"] = _whole(cycle)
        # Once set, the time is required: without it a delayed reading would look fresh.
        time = reading.pop(_CYCLE_STAMP, None) or (
            _require(record, settings.time, "time") if settings.time else reading.get("time")
        )
        if time is not None:
            reading["time"] = _as_number(time) or time
        return reading


def _find(node: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        if not isinstance(node, dict):
            return None
        node = node.get(key)
    return node


def _require(node: Any, path: tuple[str, ...], setting: str) -> Any:
    if (found := _find(node, path)) is None:
        raise _Misfit(f"the record has no {'.'.join(path) or 'content'} (see feed.{setting})")
    return found


def _as_word(quality: Any) -> str | None:
    """So that `true`, "True" and "TRUE" agree, and `true` and `1` do not."""
    return str(_whole(quality)).casefold() if isinstance(quality, str | int | float) else None


def _as_number(value: Any) -> float | None:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def _whole(value: Any) -> Any:
    """31 for 31.0 and "31", which is how PLCs and Telegraf's tags give a counter. Anything else as it is."""
    number = None if isinstance(value, int) else _as_number(value)
    return int(number) if number is not None and number.is_integer() else value
