"""Fixed limits on a channel, in its own units. They need no model.

A level rises with the first reading past a bound. It falls when a reading is well clear of that bound, or
when several in a row are within it. A limit that keeps being crossed takes ever longer to clear.
A missing value clears nothing.
"""

from collections.abc import Mapping, Sequence
from math import inf, isnan
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from pydantic import BaseModel, ConfigDict, model_validator

from ruld.domain.levels import LEVELS, Level
from ruld.domain.readings import ChannelMap, Reading

CLEAR_SHARE = 0.05  # of the bound
CLEAR_READINGS = 5
PROMPT_EPISODES, MOST_EPISODES = 2, 7  # each one past the first of these doubles the wait
FORGETTING_READINGS = 200  # within the limits, after which earlier episodes no longer count
MOST_LIMITS = 1000


class Breach(Struct, frozen=True):
    channel: str
    value: float  # as it crossed the bound
    bound: float
    side: Literal["above", "below"]
    level: Level

    def __str__(self) -> str:
        return f"{self.channel} is {self.value:.8g}, {self.side} its limit of {self.bound:.8g}"


class Limit(BaseModel):
    """One entry of `[alerts.limits]`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    critical_below: float | None = None
    warning_below: float | None = None
    warning_above: float | None = None
    critical_above: float | None = None

    @model_validator(mode="after")
    def _are_in_order(self) -> "Limit":
        bounds = list(self.model_dump(exclude_none=True).values())
        if not bounds or bounds != sorted(bounds):
            raise ValueError(
                "give one or more of critical_below, warning_below, warning_above and critical_above, "
                "with values that rise in that order"
            )
        return self

    def breach(self, channel: str, value: float) -> Breach | None:
        """The worst bound that the value is past."""
        for level in reversed(LEVELS[1:]):
            above, below = getattr(self, f"{level}_above"), getattr(self, f"{level}_below")
            if above is not None and value > above:
                return Breach(channel, value, above, "above", level)
            if below is not None and value < below:
                return Breach(channel, value, below, "below", level)
        return None

    def has(self, breach: Breach) -> bool:
        return bool(getattr(self, f"{breach.level}_{breach.side}") == breach.bound)


class ChannelEvidence(Struct, frozen=True, array_like=True):
    breach: Breach | None = None
    within: int = 0  # readings in a row that were within the breach's bound, or since it cleared
    missing: int = 0  # readings without the channel, less those with it
    failed: bool = False
    episodes: int = 0  # of late


SOUND = ChannelEvidence()


class LimitEvidence(Struct, frozen=True):
    channels: tuple[str, ...]  # those with a limit that the engine has ever sent
    troubled: dict[str, ChannelEvidence] = {}

    @property
    def breaches(self) -> tuple[Breach, ...]:
        """The worst first."""
        found = [each.breach for each in self.troubled.values() if each.breach]
        return tuple(sorted(found, key=lambda breach: -LEVELS.index(breach.level)))

    @property
    def failed(self) -> tuple[str, ...]:
        return tuple(channel for channel, each in self.troubled.items() if each.failed)


class Measured(Struct, gc=False):
    """What one reading has for the channels with a limit."""

    present: tuple[str, ...]
    values: list[float]
    is_past_a_bound: bool


class ChannelLimits:
    """It is false if there are none, and the caller can then skip it."""

    def __init__(self, limits: Mapping[str, Limit], failed_after: int) -> None:
        self._limits, self._failed_after = dict(limits), failed_after
        self._channels = ChannelMap(tuple(limits))
        self._lowest = np.array(
            [_first(each.warning_below, each.critical_below, -inf) for each in limits.values()]
        )
        self._highest = np.array(
            [_first(each.warning_above, each.critical_above, inf) for each in limits.values()]
        )

    def __bool__(self) -> bool:
        return bool(self._limits)

    def measure(self, readings: Sequence[Reading]) -> list[Measured]:
        """One for each reading, of any engines."""
        values, names = self._channels.matrix(readings), self._channels.channels
        past = np.any((values < self._lowest) | (values > self._highest), axis=1)
        rows, present = values.tolist(), [names] * len(values)
        for row in np.flatnonzero(np.isnan(values).any(axis=1)).tolist():
            present[row] = tuple(
                name for name, value in zip(names, rows[row], strict=True) if not isnan(value)
            )
        return list(map(Measured, present, rows, past.tolist()))

    def weigh(self, evidence: LimitEvidence | None, measured: Measured) -> LimitEvidence | None:
        """The evidence after the engine's next reading: the very same object, if nothing has changed."""
        known, before = (evidence.channels, evidence.troubled) if evidence else ((), {})
        if known == measured.present and not before and not measured.is_past_a_bound:
            return evidence
        channels = {
            channel: self._weigh_channel(channel, before.get(channel, SOUND), value)
            for channel, value in zip(self._limits, measured.values, strict=True)
            if channel in known or not isnan(value)
        }
        troubled = {channel: each for channel, each in channels.items() if each != SOUND}
        after = LimitEvidence(tuple(channels), troubled) if channels else None
        return evidence if after == evidence else after

    def _weigh_channel(self, channel: str, before: ChannelEvidence, value: float) -> ChannelEvidence:
        if isnan(value):
            missing = min(before.missing + 1, self._failed_after)
            return replace(before, missing=missing, failed=before.failed or missing == self._failed_after)
        missing = max(before.missing - 1, 0)
        breach, within = _breach_after(self._limits[channel], channel, before, value)
        episodes = min(before.episodes + (breach is not None and before.breach is None), MOST_EPISODES)
        if breach is None and before.breach is None and episodes:
            within = before.within + 1
            within, episodes = (within, episodes) if within < FORGETTING_READINGS else (0, 0)
        return ChannelEvidence(breach, within, missing, before.failed and missing > 0, episodes)


def _breach_after(
    limit: Limit, channel: str, before: ChannelEvidence, value: float
) -> tuple[Breach | None, int]:
    standing, found = before.breach, limit.breach(channel, value)
    if standing is None or not limit.has(standing):
        return found, 0
    if found and (found.side, found.level) == (standing.side, standing.level):
        return standing, 0
    if found and LEVELS.index(found.level) >= LEVELS.index(standing.level):
        return found, 0
    is_clear = abs(value - standing.bound) >= CLEAR_SHARE * abs(standing.bound) > 0
    doublings = max(before.episodes - PROMPT_EPISODES, 0)
    if (is_clear and not doublings) or before.within + 1 >= CLEAR_READINGS * 2**doublings:
        return found, 0
    return standing, before.within + 1


def _first(warning: float | None, critical: float | None, neither: float) -> float:
    return next(bound for bound in (warning, critical, neither) if bound is not None)
