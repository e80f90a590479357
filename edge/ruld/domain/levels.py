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


def next_level(
    policy: AlertPolicy, level: Level, value: float, rul: float, flags: tuple[str, ...], fresh: bool = True
) -> Level:
    """The level after an estimate whose `policy.on` figure is `value` (NaN when unknown).

    Any estimate can raise it. Only a fresh one with no flags, clear by the hysteresis, lowers it.
    """
    # A new engine's interval is wide, in case its counter hides its age. That alone is no cause for alarm.
    if flags == ("warming_up",) and rul > policy.warning:
        return level
    if value <= policy.critical:
        return "critical"
    may_fall = fresh and not flags and value == value
    if level == "critical" and not (may_fall and value > policy.critical + policy.hysteresis):
        return "critical"
    if value <= policy.warning:
        return "warning"
    if level != "ok" and not (may_fall and value > policy.warning + policy.hysteresis):
        return "warning"
    return "ok"
