"""Keeps two series from being merged under one name.

A tag's name leaves out part of what its sender said: the topic's wildcard levels, a metric's labels, or
what `tag_pattern` does not capture. The first source of an engine's tag owns it, and others are refused.
"""

from ruld.domain.readings import Unusable
from ruld.wire.feed_settings import NOT_MEASURED, FeedSettings
from ruld.wire.series import Series

MOST_REMEMBERED_BYTES = 64 << 20
BYTES_PER_TAG = 150  # what Python adds

Source = tuple[str, Series | None, str]  # the topic or Sparkplug device, the series, and the whole name


class Sources:
    def __init__(self, settings: FeedSettings) -> None:
        self._is_shared, self._is_sparkplug = settings.shared_ids, settings.format == "sparkplug"
        self._owners: dict[str, dict[str, Source]] = {}
        self._accepted: dict[tuple[str, str, Series | None], set[str]] = {}
        self._bytes = 0

    def accepted(self, engine: str, place: str, series: Series | None) -> set[str]:
        """The whole names that have passed `refusal` from this source, and need not be checked again."""
        return self._accepted.get((engine, place, series)) or set()

    def refusal(self, engine: str, tag: str, source: Source) -> Unusable | None:
        """None if the source owns the tag, as it does from now on if no other did."""
        if self._bytes > MOST_REMEMBERED_BYTES:
            self._owners, self._accepted, self._bytes = {}, {}, 0
        owner = self._owners.setdefault(engine, {}).setdefault(tag, source)
        if owner != source and (advice := self._advice(tag, owner, source)):
            return Unusable("bad_feed", f"{tag} comes from two sources{advice}", engine)
        place, series, name = source
        self._accepted.setdefault((engine, place, series), set()).add(name)
        self._bytes += BYTES_PER_TAG + len(place) + len(name) + (len(str(series.labels)) if series else 0)
        return None

    def _advice(self, tag: str, owner: Source, source: Source) -> str | None:
        """None where the difference does not matter. A rejection has room for 256 characters."""
        (old_place, old_series, old_name), (place, series, name) = owner, source
        if name != old_name:
            return f", {old_name} and {name}: make feed.tag_pattern capture the part that differs"
        if tag.lower() in NOT_MEASURED:  # each of an engine's series may state these
            return None
        if series and old_series and series.measurement != old_series.measurement:
            both = f"{old_series.measurement} and {series.measurement}"
            return f', {both}: tell them apart by listing "{series.measurement}.{name}" in [feed.tags]'
        if series and old_series and series != old_series:
            label = min(set(series.labels) ^ set(old_series.labels))[0]
            return (
                f' that differ in {label}: in [feed], set name_labels = ["{label}"] if they are two sensors, '
                f'or ignore_labels = ["{label}"] if they are one'
            )
        if place == old_place or self._is_shared:
            return None
        mend = "use {device} in feed.engine_id" if self._is_sparkplug else "name them apart"
        return f", {old_place} and {place}: {mend}, or set feed.shared_ids = true if they are one"
