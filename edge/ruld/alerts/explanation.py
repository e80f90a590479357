"""The sensors behind an alert: those that have moved furthest since the engine was new."""

from typing import Literal

import numpy as np
from msgspec import Struct

from ruld.domain.estimates import Estimate
from ruld.model.anomaly import unusualness
from ruld.model.spec import ModelSpec
from ruld.model.watcher.run import INVOLVED
from ruld.model.watcher.tables import View

MOST_DRIVERS = 5
SMALLEST_DRIFT = 0.5  # deviations; about twice the noise in a recent level
UNUSUAL = 3  # times the drift of a healthy engine


class Driver(Struct, frozen=True, gc=False):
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
    # Plain lists from here on: numpy is slow on so few numbers, and a new fleet's alerts all come at once.
    size, moved, deviations = sizes.tolist(), drift.tolist(), spec.regimes.deviations[regime].tolist()
    largest = sorted(range(len(size)), key=size.__getitem__, reverse=True)[:MOST_DRIVERS]
    smallest = min(smallest, size[largest[0]])
    return tuple(
        Driver(
            sensor=spec.sensors[at],
            label=spec.labels[at],
            direction="up" if moved[at] > 0 else "down",
            change=float(f"{moved[at] * deviations[at]:.3g}"),
            deviations=round(abs(moved[at]), 1),
        )
        for at in largest
        if size[at] >= smallest > 0
    )
