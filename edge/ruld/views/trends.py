"""How each sensor has moved over one life, in its own unit, beside where it lay when the engine was well.

Healthy is how the life began, with three exceptions. A life that began worn is compared with new engines in
training, or else with the start of the life before. A replaced sensor is compared with its own first
readings, and so is every sensor once the machine's state has been accepted as normal.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ruld.domain.channels import label
from ruld.domain.readings import ChannelMap
from ruld.model.regimes import NO_REGIME, normalise
from ruld.model.spec import ModelSpec
from ruld.views.journal import Life
from ruld.views.outlines import evenly

MOST_SENSORS = 6
MOST_CHANNELS = 256  # looked at, where no model says which matter
BAND = 2.0  # standard deviations, each way
FIRST_READINGS, RECENT_READINGS = 30, 10  # the first are spread over a twentieth to a tenth of a long life
LARGEST = 1e30  # past it, a value is a logger's sign for none
OWN_START, AFTER_REPLACEMENT, AFTER_ACCEPT = "at first", "when replaced", "when accepted"
IN_TRAINING, LIFE_BEFORE = "in new engines", "a life ago"


@dataclass(frozen=True)
class Trend:
    sensor: str
    label: str
    values: np.ndarray  # at the rows that were asked for
    low: float
    high: float
    recent: float
    healthy: str  # what the band is of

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
    regime: int | None  # the operating condition that the values are adjusted to, if there are several


class _Sensors:
    """Reads rows of a life as a matrix, adjusted to one operating condition if a model fits."""

    def __init__(self, life: Life, spec: ModelSpec | None) -> None:
        readings = life.readings_at(evenly(0, life.count, 100))
        self.spec, self.regime = None, 0
        sent = dict.fromkeys(name for each in readings for name in each.names)
        self.names = self.channels = list(sent)[:MOST_CHANNELS]
        if spec and spec.gives_rul:
            channels = [*spec.settings, *spec.sensors]
            rows = normalise(spec.regimes, _finite(ChannelMap(channels).matrix(readings)))
            if not np.isnan(rows.sensors).all():
                self.spec, self.names, self.channels = spec, list(spec.sensors), channels
                self.regime = int(np.bincount(rows.regime[rows.regime != NO_REGIME]).argmax())
        self._map = ChannelMap(self.channels)

    def at(self, life: Life, rows: np.ndarray) -> np.ndarray:
        values = _finite(self._map.matrix(life.readings_at(rows)))
        return self._in_units(normalise(self.spec.regimes, values).sensors) if self.spec else values

    def band(self, life: Life, start: int) -> np.ndarray:
        """The middle and the half width of each sensor's band, over the readings from that row."""
        first = self.at(life, evenly(start, life.count)[:FIRST_READINGS])
        return np.array([_band(column[~np.isnan(column)]) for column in first.T]).reshape(-1, 2).T

    def recent(self, life: Life, start: int = 0) -> np.ndarray:
        last = self.at(life, np.arange(max(life.count - RECENT_READINGS, start), life.count))
        known = (column[~np.isnan(column)] for column in last.T)
        return np.array([np.median(each) if len(each) else np.nan for each in known])

    def of_new_engines(self) -> np.ndarray | None:
        if self.spec is None:
            return None
        screen, deviations = self.spec.screen, self.spec.regimes.deviations[self.regime]
        return np.array((self._in_units(screen.young_means), BAND * screen.young_deviations * deviations))

    def _in_units(self, deviations: np.ndarray) -> np.ndarray:
        assert self.spec
        return self.spec.regimes.means[self.regime] + deviations * self.spec.regimes.deviations[self.regime]


def trends(
    life: Life,
    earlier: Life | None,
    rows: np.ndarray,
    spec: ModelSpec | None,
    fresh_starts: Mapping[str | None, int],
    named: Sequence[str],
) -> Trends:
    """`fresh_starts` has the row of each sensor's last replacement and, under None, of the last `accept`.

    With no `spec` that fits, values are shown as they came. Of those that moved, the `named` go first.
    """
    sensors = _Sensors(life, spec)
    values, lately = sensors.at(life, rows), sensors.recent(life)
    band, healthy = _healthy_band(sensors, life, earlier)
    fresh = {row: (sensors.band(life, row), sensors.recent(life, row)) for row in set(fresh_starts.values())}
    found = []
    for column, name in enumerate(sensors.names):
        (middle, half), recent, since = band[:, column], lately[column], healthy
        start, own = max((fresh_starts.get(name, -1), True), (fresh_starts.get(None, -1), False))
        if start >= 0:
            (middle, half), recent = fresh[start][0][:, column], fresh[start][1][column]
            since = AFTER_REPLACEMENT if own else AFTER_ACCEPT
        if np.isfinite(middle + half + recent):
            words, shown = label(name, sensors.channels), values[:, column].copy()
            found.append(Trend(name, words, shown, middle - half, middle + half, float(recent), since))
    rank = {name: place for place, name in enumerate(named)}
    found.sort(key=lambda each: (each.distance <= 1, rank.get(each.sensor, len(rank)), -each.distance))
    several = sensors.spec is not None and len(sensors.spec.regimes.means) > 1
    return Trends(found[:MOST_SENSORS], sensors.regime if several else None)


def _healthy_band(sensors: _Sensors, life: Life, earlier: Life | None) -> tuple[np.ndarray, str]:
    own = sensors.band(life, 0)
    if earlier is not None:
        began, ended = sensors.band(earlier, 0), sensors.recent(earlier)
        # An overhaul that changed nothing leaves the machine as the life before ended.
        if _apart(own[0], began) > max(_apart(own[0], (ended, began[1])), 0.5):
            return began, LIFE_BEFORE
    new = sensors.of_new_engines()
    if new is not None and _apart(own[0], new) > 1:
        return np.array((new[0], np.hypot(new[1], np.nan_to_num(own[1])))), IN_TRAINING
    return own, OWN_START


def _apart(levels: np.ndarray, band: np.ndarray | tuple[np.ndarray, np.ndarray]) -> float:
    """The root mean square of the sensors' distances from a band's middle, whose edges are at 1."""
    middle, half = band
    known = np.isfinite(levels + middle) & (half > 0)
    return float(np.sqrt(np.mean(((levels - middle)[known] / half[known]) ** 2))) if known.any() else 0


def _band(first: np.ndarray) -> tuple[float, float]:
    if not len(first):
        return np.nan, np.nan
    clipped = first.clip(*np.quantile(first, (0.05, 0.95), method="nearest"))  # a spike must not widen it
    return clipped.mean(), 1.1 * BAND * clipped.std()  # 1.1 makes up for the clipping


def _finite(values: np.ndarray) -> np.ndarray:
    values[np.abs(values) > LARGEST] = np.nan
    return values
