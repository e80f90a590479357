"""Readings of many lives in, estimates as they are published out, in one pass of the model."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat
from math import nan
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from ruld.domain.estimates import RECORDING, Estimate
from ruld.domain.readings import ChannelMap, Reading, timestamp
from ruld.model.estimates import HEALTH
from ruld.model.estimator import Estimator


class Row(Struct, gc=False):
    slot: int
    cycle: int  # as the life rules count it
    time: float | None  # None where the reading has no credible one
    reading: Reading


class Label(Struct, gc=False):
    """Says whose estimate a row's is."""

    engine: str
    life: int
    counter: int
    row: int


class Estimated(NamedTuple):
    estimates: list[Estimate]
    young_distances: list[float | None]
    drift: np.ndarray


class Appraiser:
    def __init__(self, estimator: Estimator, model: str, is_default: bool = False) -> None:
        """`is_default` says that this is the shipped model, which may not be for the equipment at all."""
        self.estimator, self.model, self.is_default = estimator, model, is_default
        self.channels = ChannelMap(estimator.spec.channels, estimator.spec.attributes)
        self._horizons = tuple(map(str, estimator.horizons))
        self._is_foreign = lru_cache(maxsize=256)(self._names_other_equipment)

    def appraise(self, rows: Sequence[Row], labels: Sequence[Label]) -> Estimated:
        """Feed every row, and estimate the labelled ones."""
        readings, at = [row.reading for row in rows], [label.row for label in labels]
        wanted = np.zeros(len(rows), bool)
        wanted[at] = True
        found = self.estimator.advance(
            np.array([row.slot for row in rows]),
            np.array([row.cycle for row in rows], np.int64),
            self.channels.matrix(readings),
            wanted,
            np.array([nan if row.time is None else row.time for row in rows]),
            self.channels.held(readings),
        )
        times = [readings[row].time for row in at]
        stamps = {time: timestamp(time) for time in set(times)}  # many arrive together
        estimates = map(
            Estimate,
            [label.engine for label in labels],
            [label.life for label in labels],
            [label.counter for label in labels],
            *map(_nullable, (found.rul, found.low, found.high)),
            found.capped.tolist(),
            map(HEALTH.__getitem__, found.health.tolist()),
            [None if regime < 0 else regime for regime in found.regime.tolist()],
            found.flags,
            [self.model] * len(labels),
            map(stamps.__getitem__, times),
            self._risks(found.risk),
            *map(_nullable, (*found.days.T, found.anomaly)),
        )
        return Estimated(list(estimates), _nullable(found.young_distance), found.drift)

    def _risks(self, risk: np.ndarray) -> list[dict[str, float] | None]:
        rows = risk.tolist()
        risks = map(dict, map(zip, repeat(self._horizons), rows))
        return [each if row and row[0] == row[0] else None for each, row in zip(risks, rows, strict=True)]

    def as_recorded(self, estimate: Estimate, reading: Reading) -> Estimate:
        """An unknown estimate says only that, where the reading is of equipment that has no model yet."""
        if self.is_default and estimate.health == "unknown" and self._is_foreign(reading.names):
            return replace(estimate, flags=RECORDING, regime=None)
        return estimate

    def _names_other_equipment(self, names: tuple[str, ...]) -> bool:
        known = [position for position in map(self.channels.position, names) if position is not None]
        has_setting = any(position < len(self.estimator.spec.settings) for position in known)
        return not has_setting or 2 * len(known) < len(names)


def _nullable(numbers: np.ndarray) -> list[float | None]:
    values = numbers.tolist()
    return [None if value != value else value for value in values] if np.isnan(numbers).any() else values
