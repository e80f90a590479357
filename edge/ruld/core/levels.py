"""When an alert rises and when it may fall."""

from typing import Literal

from msgspec import Struct

Level = Literal["ok", "warning", "critical"]
LEVELS: tuple[Level, ...] = ("ok", "warning", "critical")


class AlertPolicy(Struct, frozen=True):
    on: Literal["rul_low", "rul", "rul_high"]
    warning: float
    critical: float
    hysteresis: float


def next_level(policy: AlertPolicy, level: Level, value: float, trusted: bool) -> Level:
    """The level after an estimate whose `policy.on` figure is `value` (NaN when unknown).

    Any estimate can raise it. Only a trusted one, clear of the bound by the hysteresis, lowers it.
    """
    if value <= policy.critical:
        return "critical"
    may_fall = trusted and value == value
    if level == "critical" and not (may_fall and value > policy.critical + policy.hysteresis):
        return "critical"
    if value <= policy.warning:
        return "warning"
    if level != "ok" and not (may_fall and value > policy.warning + policy.hysteresis):
        return "warning"
    return "ok"
