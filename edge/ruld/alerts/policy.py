"""What an estimate does to an engine's level. The daemon, training and `evaluate` all use this rule.

- Any estimate can raise the level. Only one that no flag puts in doubt can lower it.
- A high anomaly is at least a warning, since the model knows only the faults that it was trained on.
- An anomaly comes and goes with the load, so a `critical` that it raised stands until the anomaly is over.
"""

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec.structs import replace
from pydantic import BaseModel, ConfigDict, Field, field_validator

from ruld.alerts.limits import MOST_LIMITS, Limit
from ruld.alerts.silence import FIRST_SILENCE, Pauses
from ruld.domain.channels import fold
from ruld.domain.estimates import Estimate
from ruld.domain.levels import FIGURES, LEVELS, ON_ANOMALY, AlertPolicy, Level, level_at
from ruld.errors import UserError
from ruld.model.estimates import HEALTH, Estimates

BOUNDS = frozenset({"on", "warning", "critical", "hysteresis"})  # these only make sense together
HARMLESS = frozenset({"joined_late"})  # it lasts a whole life; `warming_up` marks the doubt that it causes
WIDE = 1.5  # times the warning bound: an interval that reaches past this fits a sound engine too
HYSTERESIS = 0.3  # of the warning bound, unless the bundle's, in cycles, applies


class AlertSettings(BaseModel):
    """The `[alerts]` table. What is not set comes from the bundle, whose bounds fit its equipment."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    on: str | None = Field(default=None, pattern=FIGURES)
    warning: float | None = Field(default=None, ge=0)
    critical: float | None = Field(default=None, ge=0)
    hysteresis: float | None = Field(default=None, ge=0)
    anomaly_warning: float | None = Field(default=None, ge=0)
    stale_after_seconds: float | None = Field(default=None, gt=0)
    sensor_failed_after: int = Field(default=5, ge=1)
    limits: dict[str, Limit] = Field(default={}, max_length=MOST_LIMITS)

    @field_validator("limits")
    @classmethod
    def _name_each_channel_once(cls, limits: dict[str, Limit]) -> dict[str, Limit]:
        spellings: dict[str, str] = {}
        for name in limits:
            if (other := spellings.setdefault(fold(name), name)) != name:
                raise ValueError(f"{other} and {name} are the same channel")
        return limits

    def silent_after(self, pauses: Pauses | None = None) -> float:
        """The seconds for which an engine with these pauses may go unheard."""
        return self.stale_after_seconds or (pauses.silent_after if pauses else FIRST_SILENCE)

    def for_watching(self) -> "AlertSettings":
        """Without the bounds, unless they are on the anomaly: they are for models of remaining life."""
        return self if self.on == "anomaly" else self.model_copy(update=dict.fromkeys(BOUNDS))

    def policy(self, of_bundle: AlertPolicy, horizons: Collection[int] | None = None) -> AlertPolicy:
        """`horizons` are those for which estimates will carry a risk."""
        chosen = self.model_dump(include=set(AlertPolicy.__struct_fields__), exclude_none=True)
        policy = replace(of_bundle, **chosen)
        if policy.unit != of_bundle.unit:
            if policy.unit == "anomaly":
                policy = replace(ON_ANOMALY, **chosen)
            elif self.warning is None or self.critical is None:
                raise UserError(
                    f"alerts.on is {policy.on}, and this bundle's bounds are on {of_bundle.on}: "
                    "set alerts.warning and alerts.critical too"
                )
        if self.hysteresis is None and not policy.unit == of_bundle.unit == "rul" and self.warning:
            policy = replace(policy, hysteresis=HYSTERESIS * self.warning)
        if policy.on != of_bundle.on:
            policy = replace(policy, otherwise=of_bundle)
        if self.on is None and of_bundle.rising and (self.warning, self.critical) != (None, None):
            raise UserError(
                f"this bundle alerts on {of_bundle.on}, so bounds in cycles would be misread: "
                "say with alerts.on which figure alerts.warning and alerts.critical are for"
            )
        _check(policy, horizons if self.on and of_bundle.on != "anomaly" else None)
        return policy


def _check(policy: AlertPolicy, horizons: Collection[int] | None) -> None:
    if policy.warning > policy.critical if policy.rising else policy.critical > policy.warning:
        side, fix = ("below", "higher") if policy.rising else ("above", "lower")
        raise UserError(
            f"alerts.critical ({policy.critical:g}) is {side} alerts.warning ({policy.warning:g}): "
            f"set both, with critical the {fix}"
        )
    if policy.rising and policy.hysteresis >= policy.warning:
        raise UserError(
            f"alerts.hysteresis ({policy.hysteresis:g}) must be below alerts.warning "
            f"({policy.warning:g}), or no alert on {policy.on} could ever clear"
        )
    if policy.unit == "risk" and policy.critical > 1:
        raise UserError(f"alerts.critical ({policy.critical:g}) is no risk: write 20% as 0.2")
    if policy.horizon and horizons is not None and policy.horizon not in horizons:
        raise UserError(f"alerts.on is {policy.on}, so `horizons` must include {policy.horizon}")


def level_after(policy: AlertPolicy, level: Level, estimate: Estimate) -> Level | None:
    """The level after this estimate, or None where it says nothing."""
    if estimate.health == "unknown":
        return None
    judge, value = figure_of(policy, estimate)
    flags = estimate.flags
    may_fall = not flags or _may_lower(flags, judge.on)
    if value is None:
        after = _by_health(level, estimate.health, may_fall)
    else:
        after = level_at(judge, level, value, may_fall)
        if after != level and not may_fall and "warming_up" in flags and _too_soon(judge, value, estimate):
            after = level
    if after == "ok" and estimate.anomaly and is_unusual(policy, level, estimate):
        return "warning"
    if level == "critical" and after == "warning" and judge.on == "anomaly":
        return level
    return after


@lru_cache(maxsize=1024)
def _may_lower(flags: tuple[str, ...], figure: str) -> bool:
    """A watched machine settles in after an `accept`, which must clear the alert at once."""
    return HARMLESS.issuperset(set(flags) - {"warming_up"} if figure == "anomaly" else flags)


def is_unusual(policy: AlertPolicy, level: Level, estimate: Estimate) -> bool:
    """Whether the anomaly alone raises a warning, or keeps one up."""
    share = 1 if level == "ok" else 1 - ON_ANOMALY.hysteresis
    return 0 < share * policy.anomaly_warning <= (estimate.anomaly or 0)


def levels_along(
    policy: AlertPolicy, estimates: Estimates, horizons: Sequence[int], lives: np.ndarray
) -> np.ndarray:
    """The level after each row, as an index into LEVELS. `lives` labels the rows, which lie life by life."""
    numbers = np.column_stack(
        (estimates.rul, estimates.low, estimates.high, estimates.days, estimates.anomaly)
    )
    risks = {str(horizon): estimates.risk[:, at].tolist() for at, horizon in enumerate(horizons)}
    judged = {str(each.horizon) for each in (policy, policy.otherwise) if each} & risks.keys()
    rows = zip(
        np.where(np.isnan(numbers), np.array(None), numbers).tolist(),
        estimates.capped.tolist(),
        estimates.health.tolist(),
        estimates.flags,
        (lives != np.roll(lives, 1)).tolist(),
        strict=True,
    )
    levels = np.empty(len(estimates), np.int8)
    level: Level = "ok"
    for row, ((rul, low, high, *rest), capped, health, flags, first) in enumerate(rows):
        risk = {horizon: risks[horizon][row] for horizon in judged} if judged else None
        estimate = Estimate(
            "", 0, 0, rul, low, high, capped, HEALTH[health], None, flags, "", "", risk, *rest
        )
        level = "ok" if first else level
        level = level_after(policy, level, estimate) or level
        levels[row] = LEVELS.index(level)
    return levels


def figure_of(policy: AlertPolicy, estimate: Estimate) -> tuple[AlertPolicy, float | None]:
    """The first policy whose figure the estimate has, and that figure."""
    on, unit = policy.on, policy.unit
    value: float | None
    if estimate.health == "critical" and on != "anomaly" and _in_new_condition(estimate.flags):
        value = None  # the condition may hide some of the wear, so there may be far less left
    elif unit == "risk":
        value = estimate.risk.get(on[len("risk_") :]) if estimate.risk else None
    elif unit == "days" and estimate.capped:
        value = None  # "at least 5 days" is no cause for an alert at 14
    else:
        value = getattr(estimate, on)
    if value is None and policy.otherwise:
        return figure_of(policy.otherwise, estimate)
    return policy, value


@lru_cache(maxsize=1024)
def _in_new_condition(flags: tuple[str, ...]) -> bool:
    return any(flag.startswith("changed:") for flag in flags)


def _by_health(level: Level, health: str, may_fall: bool) -> Level:
    """Where there is no figure to judge. If `horizons` leaves out the bundle's, health still follows it."""
    if health == "normal":
        return "ok" if may_fall else level
    return "critical" if "critical" in (health, level) else "warning"


def _too_soon(policy: AlertPolicy, value: float, estimate: Estimate) -> bool:
    seems_new = "joined_late" not in estimate.flags
    if policy.rising or (value <= policy.critical and not seems_new):
        return False
    in_days = policy.unit == "days"
    left, high = (
        (estimate.days_left, estimate.days_left_high) if in_days else (estimate.rul, estimate.rul_high)
    )
    if left is None or high is None:
        return False
    return bool(only_wide(policy, left, high, seems_new))


def only_wide(policy: AlertPolicy, left: Any, high: Any, seems_new: Any) -> Any:
    """The first intervals are wide, in case the counter hides an engine's age. That alone is no alarm.

    For an estimate that is warming up, or for arrays of them.
    """
    return (left > policy.warning) | (seems_new & (left > policy.critical) & (high > WIDE * policy.warning))
