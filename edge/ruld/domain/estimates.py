"""An estimate as it is published."""

from msgspec import Struct

RECORDING = ("recording",)  # the only flag of a reading from equipment that has no model yet


class Estimate(Struct, frozen=True, gc=False):
    """Journals store it by position, so a new field goes last."""

    engine: str
    life: int
    cycle: int
    rul: float | None
    rul_low: float | None
    rul_high: float | None
    capped: bool
    health: str
    regime: int | None
    flags: tuple[str, ...]
    model: str
    time: str
    risk: dict[str, float] | None = None  # by horizon, in cycles
    days_left: float | None = None
    days_left_low: float | None = None
    days_left_high: float | None = None
    anomaly: float | None = None
    suspect: str | None = None  # the sensor that best explains the anomaly
    suspect_reads: float | None = None
    suspect_expected: float | None = None
    kind: str | None = None
    component: str | None = None


class Recorded(Estimate, frozen=True, gc=False):
    """In place of an estimate, for an engine that has no model."""

    reason: str | None = None
