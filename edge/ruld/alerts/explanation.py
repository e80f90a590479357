"""The sensors behind an alert: those that have moved furthest since the engine was new."""

from typing import Literal

import numpy as np
from msgspec import Struct

from ruld.domain.channels import label
from ruld.domain.estimates import Estimate
from ruld.model.anomaly import unusualness
from ruld.model.spec import ModelSpec
from ruld.model.watcher.run import INVOLVED
from ruld.model.watcher.tables import View

MOST_DRIVERS = 5
SMALLEST_DRIFT = 0.5  # deviations; about twice the noise in a recent level
UNUSUAL = 3  # times the drift of a healthy engine


class Driver(Struct, frozen=True):
    sensor: str
    label: str
    direction: Literal["up", "down"]
    change: float  # in the sensor's unit, at the current operating condition
    deviations: float


def with_suspect(spec: ModelSpec, drift: np.ndarray, estimate: Estimate) -> np.ndarray:
    """A drift is slow, and at the start of a sudden fault may still point the other way."""
    reads, expected = estimate.suspect_reads, estimate.suspect_expected
    if reads is None or expected is None:
        return drift
    departure = (reads - expected) / spec.regimes.deviations[estimate.regime or 0]
    return np.where(np.array(spec.sensors) == estimate.suspect, departure, drift)


def drivers(spec: ModelSpec, drift: np.ndarray, regime: int) -> tuple[Driver, ...]:
    """The largest first. There are none for an unknown estimate, whose drift is zero."""
    sizes, smallest = np.abs(drift), SMALLEST_DRIFT
    if spec.watch and not spec.asks_graph:
        bounds = spec.watch.fleet.bounds[View.SLOW].min(axis=0)
        sizes, smallest = sizes * spec.regimes.deviations[0] / bounds, INVOLVED
    elif spec.anomaly and not spec.gives_rul:
        sizes, smallest = unusualness(spec.anomaly, drift), UNUSUAL
    smallest = min(smallest, sizes.max())
    largest = np.argsort(-sizes, kind="stable")[:MOST_DRIVERS]
    largest = largest[(sizes[largest] >= smallest) & (smallest > 0)]
    changes = drift * spec.regimes.deviations[regime]
    channels = spec.channels
    return tuple(
        Driver(
            sensor=spec.sensors[sensor],
            label=label(spec.sensors[sensor], among=channels),
            direction="up" if size > 0 else "down",
            change=float(f"{change:.3g}"),
            deviations=round(abs(size), 1),
        )
        for sensor, size, change in zip(
            largest.tolist(), drift[largest].tolist(), changes[largest].tolist(), strict=True
        )
    )
