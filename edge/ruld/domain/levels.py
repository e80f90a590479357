"""When an alert rises and when it may fall."""

from functools import cached_property
from typing import Annotated, Literal

from msgspec import Meta, Struct

Level = Literal["ok", "warning", "critical"]
LEVELS: tuple[Level, ...] = ("ok", "warning", "critical")

FIGURES = r"^((rul|days_left)(_low|_high)?|risk_[1-9][0-9]{0,8}|anomaly)$"


class AlertPolicy(Struct, frozen=True, dict=True):
    """Bounds on one figure of the estimate, which is named as in the output of `predict`."""

    on: Annotated[str, Meta(pattern=FIGURES)]
    warning: float
    critical: float
    hysteresis: float
    anomaly_warning: float = 1.0  # raises a warning whatever `on` says; 0 for never
    otherwise: "AlertPolicy | None" = None  # judges an estimate that lacks the figure

    @cached_property
    def unit(self) -> str:
        """`rul`, `days`, `risk` or `anomaly`."""
        return self.on.partition("_")[0]

    @cached_property
    def rising(self) -> bool:
        """Whether more of the figure is worse."""
        return self.unit in ("risk", "anomaly")

    @property
    def horizon(self) -> int | None:
        return int(self.on.partition("_")[2]) if self.unit == "risk" else None


ON_ANOMALY = AlertPolicy("anomaly", warning=1.0, critical=1.5, hysteresis=0.3, anomaly_warning=0.0)


def level_at(policy: AlertPolicy, level: Level, value: float, may_fall: bool) -> Level:
    """The level after an estimate whose `policy.on` figure is `value`.

    It rises at a bound, and falls only when the figure is clear of that bound by the hysteresis.
    """
    sign = -1 if policy.rising else 1
    to_critical, to_warning = sign * (value - policy.critical), sign * (value - policy.warning)
    if to_critical <= 0 or (level == "critical" and not (may_fall and to_critical > policy.hysteresis)):
        return "critical"
    if to_warning <= 0 or (level != "ok" and not (may_fall and to_warning > policy.hysteresis)):
        return "warning"
    return "ok"
