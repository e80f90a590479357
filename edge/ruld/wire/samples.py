"""What the feeds' decoders share: a sample, its limits, and the names of tags."""

import math
import re
from functools import lru_cache
from typing import Any, Protocol

from ruld.domain.readings import Unusable
from ruld.wire.fields import number
from ruld.wire.messages import Incoming
from ruld.wire.topics import engine_id

LONGEST_TAG = 512  # characters, before `tag_pattern`
LONGEST_TEXT = 128  # characters; a longer value is bad
MOST_SAMPLES = 100_000  # in one message

# Engine, tag, seconds since 1970 if the source says, and value. NaN says that the tag is bad.
Sample = tuple[str, str, float | None, float | str]


class SampleFeed(Protocol):
    def samples(self, message: Incoming, engine: str | None) -> list[Sample | Unusable]:
        """`engine` is the one in the topic. Raises Unusable if none of the message can be used."""


def sample_value(value: Any) -> float | str:
    amount = float(value) if type(value) is bool else number(value)
    if amount is None:
        return value if type(value) is str and len(value) <= LONGEST_TEXT else math.nan
    return amount


def check_count(samples: int) -> None:
    if samples > MOST_SAMPLES:
        raise Unusable("too_large", f"a message may hold {MOST_SAMPLES} samples")


def about(engine: str | None, reason: str, detail: str) -> Unusable:
    why = Unusable(reason, detail)
    why.engine = engine
    return why


class TagNames:
    """Splits a tag's whole name by `feed.tag_pattern`."""

    def __init__(self, pattern: str | None) -> None:
        self._pattern = re.compile(pattern) if pattern else None
        self.split = lru_cache(2**14)(self._split)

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
