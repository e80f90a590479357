"""The sensors behind an alert: those that have moved furthest from the engine's own baseline."""

from typing import Literal

import numpy as np
from msgspec import Struct

from ruld.core.channels import label
from ruld.core.spec import ModelSpec

MOST_DRIVERS = 5
SMALLEST_DRIFT = 0.5  # deviations; about twice the noise in a recent level


class Driver(Struct, frozen=True):
    sensor: str
    label: str
    direction: Literal["up", "down"]
    change: float  # in the sensor's unit, at the current operating condition
    deviations: float


def drivers(spec: ModelSpec, drift: np.ndarray, regime: int) -> tuple[Driver, ...]:
    """The largest first. There are none for an unknown estimate, whose drift is zero."""
    return tuple(
        Driver(
            sensor=spec.sensors[sensor],
            label=label(spec.sensors[sensor]),
            direction="up" if drift[sensor] > 0 else "down",
            change=float(f"{drift[sensor] * spec.regimes.deviations[regime, sensor]:.3g}"),
            deviations=round(abs(float(drift[sensor])), 1),
        )
        for sensor in np.argsort(-np.abs(drift), kind="stable")[:MOST_DRIVERS]
        if abs(drift[sensor]) >= SMALLEST_DRIFT
    )
