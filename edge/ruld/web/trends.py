"""How each sensor has moved over one life, in its own unit, beside where it lay when the engine was well."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ruld.domain.channels import label
from ruld.domain.readings import ChannelMap, Reading
from ruld.model.regimes import NO_REGIME, normalise
from ruld.model.spec import ModelSpec

MOST_SENSORS = 6
MOST_CHANNELS = 256  # looked at, where no model says which matter
BAND = 2.0  # standard deviations, each way
FIRST_READINGS, RECENT_READINGS = 30, 10  # or a twentieth and a hundredth of a long life
LARGEST = 1e30  # past it, a value is a logger's sign for none


@dataclass(frozen=True)
class Trend:
    sensor: str
    label: str
    values: np.ndarray  # one for each reading
    low: float
    high: float
    recent: float

    @property
    def change(self) -> float:
        return self.recent - (self.low + self.high) / 2

    @property
    def distance(self) -> float:
        """From the middle of the band, whose edges are at 1."""
        return abs(self.change) / max((self.high - self.low) / 2, 1e-9 * abs(self.recent), 1e-30)


@dataclass(frozen=True)
class Trends:
    sensors: list[Trend]  # furthest moved first
    healthy: str  # what the bands are of
    regime: int | None = None  # the operating condition that the values are adjusted to, if there are several


def trends(
    readings: Sequence[Reading], spec: ModelSpec | None, from_new: bool, named: Sequence[str]
) -> Trends:
    """With no `spec` that fits, values are shown as they came. Sensors that an alert `named` go first."""
    found = _by_model(readings, spec, from_new) if spec else None
    if found is None:
        layouts = {id(reading.names): reading.names for reading in readings}.values()
        names = list(dict.fromkeys(name for layout in layouts for name in layout))[:MOST_CHANNELS]
        values = _finite(ChannelMap(names).matrix(readings))
        found = Trends(_against_their_start(names, values), "its first readings")
    rank = {name: place for place, name in enumerate(named)}
    sensors = sorted(found.sensors, key=lambda each: (rank.get(each.sensor, len(rank)), -each.distance))
    return Trends(sensors[:MOST_SENSORS], found.healthy, found.regime)


def _by_model(readings: Sequence[Reading], spec: ModelSpec, from_new: bool) -> Trends | None:
    tables = spec.regimes
    rows = normalise(tables, _finite(ChannelMap(spec.settings + spec.sensors).matrix(readings)))
    if np.isnan(rows.sensors).all():
        return None
    usual = int(np.bincount(rows.regime[rows.regime != NO_REGIME]).argmax())
    means, deviations = tables.means[usual], tables.deviations[usual]
    sensors = _against_their_start(spec.sensors, means + rows.sensors * deviations, spec.channels)
    regime = usual if len(tables.means) > 1 else None
    if from_new:
        return Trends(sensors, "its first readings", regime)
    # An engine first seen in mid-life may have been worn by then.
    middles = means + spec.screen.young_means * deviations
    spreads = BAND * spec.screen.young_deviations * deviations
    for place, each in enumerate(sensors):
        column = spec.sensors.index(each.sensor)
        middle, half = middles[column], np.hypot(spreads[column], (each.high - each.low) / 2)
        sensors[place] = Trend(
            each.sensor, each.label, each.values, middle - half, middle + half, each.recent
        )
    return Trends(sensors, "new engines in training", regime)


def _against_their_start(names: Sequence[str], values: np.ndarray, among: Sequence[str] = ()) -> list[Trend]:
    first, recent = max(FIRST_READINGS, len(values) // 20), max(RECENT_READINGS, len(values) // 100)
    found = []
    for name, column in zip(names, values.T, strict=True):
        if len(known := column[~np.isnan(column)]):
            lowest, highest = np.quantile(known[:first], (0.05, 0.95), method="nearest")
            start = known[:first].clip(lowest, highest)  # so that a spike does not widen the band
            middle, half = start.mean(), 1.1 * BAND * start.std()  # 1.1 makes up for the clipping
            level = float(np.median(known[-recent:]))
            found.append(
                Trend(name, label(name, among or names), column.copy(), middle - half, middle + half, level)
            )
    return found


def _finite(values: np.ndarray) -> np.ndarray:
    values[np.abs(values) > LARGEST] = np.nan
    return values
