"""Which channels a tag feeds, and how."""

from functools import lru_cache
from typing import Literal

import numpy as np
from msgspec import Struct

from ruld.cycles.summaries import Summary
from ruld.domain.channels import canonical, fold

How = Literal["mean", "max", "min", "std", "rms", "last"]


class Measure(Struct, frozen=True):
    """The channel is `how` of `tag * scale + offset` over a cycle."""

    tag: str
    channel: str
    how: How = "mean"
    scale: float = 1.0
    offset: float = 0.0
    reports_seconds: float | None = None  # the longest that a sound tag is silent

    def of(self, summary: Summary) -> np.ndarray:
        if self.how in ("std", "rms"):
            variance = summary["squares"] / np.maximum(summary["weight"], 1) * self.scale**2
            mean = summary["mean"] * self.scale + self.offset
            value = np.sqrt(variance if self.how == "std" else variance + mean**2)
        else:
            top, bottom = ("high", "low") if self.scale > 0 else ("low", "high")
            value = summary[{"max": top, "min": bottom}.get(self.how, self.how)] * self.scale + self.offset
        return np.where((summary["weight"] > 0) & np.isfinite(value), value, np.nan)


@lru_cache(4096)
def measures_of(tag: str, listed: tuple[Measure, ...]) -> list[Measure]:
    """A tag that is not listed is the channel of its own name."""
    found = [each for each in listed if each.tag == tag]
    found = found or [each for each in listed if fold(each.tag) == fold(tag)]
    # A tag that only happens to be called like a mapped channel must not stand in for it.
    is_namesake = any(canonical(each.channel) == canonical(tag) for each in listed)
    return found or [Measure(tag, f"unmapped {tag}" if is_namesake else tag)]
