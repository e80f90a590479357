"""What the feeds' decoders share: a sample, its limits, and how a tag's name, quality and value are read."""

import math
import re
from collections import Counter
from functools import lru_cache
from typing import Any, Literal, Protocol

from ruld.domain.readings import Unusable
from ruld.parsing.missing import Missing
from ruld.parsing.numbers import number
from ruld.parsing.quality import Quality
from ruld.parsing.times import TimeReader
from ruld.wire.feed_settings import FeedSettings
from ruld.wire.messages import Incoming
from ruld.wire.topics import engine_id

LONGEST_TAG = 512  # characters, before `tag_pattern`
LONGEST_TEXT = 128  # characters; a longer value is bad
MOST_SAMPLES = 100_000  # in one message
MOST_DROPPED_NAMES = 1000

# Engine, tag, seconds since 1970 if the source says, and value. NaN says that the tag is bad.
Sample = tuple[str, str, float | None, float | str]
Found = list[Sample | Unusable]
Why = Literal["bad_quality", "declared_missing", "no_value", "not_in_pattern", "no_engine", "skipped"]


class Dropped(Counter[tuple[Why, str]]):
    """What a feed left out with no rejection, by the reason and the tag's name."""

    def count(self, why: Why, name: str) -> None:
        key = why, name[:LONGEST_TEXT]
        self[key if key in self or len(self) < MOST_DROPPED_NAMES else (why, "")] += 1


class SampleFeed(Protocol):
    dropped: Dropped

    def samples(self, message: Incoming, engine: str | None) -> Found:
        """`engine` is the one in the topic. Raises Unusable if none of the message can be used."""


class TagReader:
    """Applies the keys of `[feed]` that every format has."""

    def __init__(self, settings: FeedSettings, needs_quality: bool = False) -> None:
        self._pattern = re.compile(settings.tag_pattern) if settings.tag_pattern else None
        self._quality = Quality(settings.good_quality, settings.quality_optional or not needs_quality)
        self.missing, self.dropped = Missing(settings.missing), Dropped()
        self._missing_numbers = self.missing.numbers
        self._times = TimeReader(settings.timezone, settings.date_order)
        self.seconds = self._times.seconds
        self.split = lru_cache(2**14)(self._split)
        self.is_good = self._quality.is_good

    def _split(self, name: str) -> tuple[str | None, str] | None:
        """The engine, if the name has one, and the tag. None for a tag that the pattern drops."""
        if not 0 < len(name) <= LONGEST_TAG or not name.isprintable():
            raise Unusable("bad_feed", f"a tag's name is not text of 1 to {LONGEST_TAG} characters")
        if self._pattern is None:
            return None, name
        if not (parts := self._pattern.fullmatch(name)) or not parts["tag"]:
            return None
        engine = parts.groupdict().get("engine")
        return engine_id(engine) if engine else None, parts["tag"]

    def value(self, tag: str, given: Any) -> float | str:
        """A number, a short text, or NaN."""
        if type(given) is float and -1e308 < given < 1e308 and given not in self._missing_numbers:
            return given
        if given in self.missing:
            self.dropped.count("declared_missing", tag)
            return math.nan
        amount = float(given) if type(given) is bool else number(given)
        if amount is None and type(given) is str and len(given) <= LONGEST_TEXT:
            return given
        if amount is None or math.isnan(amount):
            self.dropped.count("no_value", tag)
            return math.nan
        return amount

    def doubts(self, engine: str) -> tuple[Unusable, ...]:
        """About the times that have just been read."""
        if not self._times.stepped_back:
            return ()
        self._times.stepped_back = False
        detail = (
            "times that state no zone step back in the night, as when the clocks change, so two runs may be "
            'mixed: set timezone in [feed], like "Europe/Berlin", or "UTC" if the clocks never change'
        )
        return (Unusable("bad_time", detail, engine),)

    def discard(self, engine: str, tag: str, quality: Any) -> list[Unusable]:
        """For a value whose quality is not good. Gives a rejection if the code may have meant good."""
        self.dropped.count("bad_quality", tag)
        if self._quality.is_known(quality):
            return []
        code = repr(quality)[:40]
        detail = (
            f"{tag} has the quality {code}, which may mean good or bad, so its value is missing: "
            f"list the good codes in [feed], like good_quality = [{code}]"
        )
        return [Unusable("bad_feed", detail, engine)]


def check_count(samples: int) -> None:
    if samples > MOST_SAMPLES:
        raise Unusable("too_large", f"a message may hold {MOST_SAMPLES} samples")


def about(engine: str | None, reason: str, detail: str) -> Unusable:
    return Unusable(reason, detail, engine)
