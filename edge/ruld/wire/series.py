"""Telegraf's metrics, in line protocol or in JSON: a measurement, its labels and its fields.

Each field is a tag of ours. What Telegraf calls tags are labels here.
"""

from typing import Any

from msgspec import Struct

from ruld.parsing.quality import is_quality_word
from ruld.wire.feed_settings import FeedSettings

USUAL_QUALITY_KEYS = ("Quality", "quality")


class Series(Struct, frozen=True, gc=False):
    measurement: str
    labels: tuple[tuple[str, str], ...]  # those that could tell two sensors apart


class Metrics:
    def __init__(self, settings: FeedSettings) -> None:
        self._settings = settings
        self._quality_key = settings.quality[-1] if settings.quality else None
        self._renames = bool(settings.name_labels) or any("." in name for name in settings.tags)
        paths = (settings.engine, settings.cycle, settings.time, settings.quality)
        self._ignored = {*settings.ignore_labels, *USUAL_QUALITY_KEYS, *(path[-1] for path in paths if path)}

    def series(self, measurement: str, labels: dict[str, Any]) -> Series:
        kept = sorted((key, str(value)) for key, value in labels.items() if key not in self._ignored)
        return Series(measurement, tuple(kept))

    def take_quality(self, labels: dict[str, Any], fields: dict[str, Any]) -> Any:
        """Removes it from the fields. Telegraf's OPC UA input gives each metric one, as a sentence."""
        if self._quality_key:
            return fields.pop(self._quality_key, labels.get(self._quality_key))
        for key in USUAL_QUALITY_KEYS:
            quality = fields.get(key, labels.get(key))
            if type(quality) is str and is_quality_word(quality):
                fields.pop(key, None)
                fields.pop("DataType", None)
                return quality
        return None

    def named(self, measurement: str, labels: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
        """The fields, under the names of their tags."""
        settings, listed = self._settings, self._settings.tags
        if not self._renames and "value" not in fields:
            return fields
        subject = labels.get(settings.tag_key or "", measurement)
        suffix = "".join(f".{labels[key]}" for key in settings.name_labels if key in labels)
        named = {}
        for field, value in fields.items():
            if (name := f"{subject}.{field}") not in listed:
                name = subject if field == "value" and subject and field not in listed else field
            named[name if field == "cycle" else f"{name}{suffix}"] = value
        return named
