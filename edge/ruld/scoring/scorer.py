"""One model of one kind or component. Readings of many engines in, their estimates out, in one pass."""

from collections.abc import Sequence
from itertools import repeat
from math import nan
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from ruld.alerts.rules import AlertRules
from ruld.domain.estimates import RECORDING, Estimate, Recorded
from ruld.domain.lives import Origin
from ruld.domain.readings import ChannelMap, Reading, timestamp
from ruld.model.estimates import HEALTH
from ruld.model.estimator import Estimator

NO_MODEL = "none"


class Row(Struct, gc=False):
    slots: list[int]  # one for each of its kind's scorers; negative where that one has not begun
    cycle: int  # as the life rules count it
    time: float | None  # None where the reading has no credible one
    reading: Reading


class Labels(NamedTuple):
    """Which rows to estimate, and whose they are."""

    wanted: np.ndarray
    engines: list[str]
    lives: list[int]
    counters: list[int]
    times: list[float]


class Scores(NamedTuple):
    estimates: list[Estimate]
    young_distances: Sequence[float | None]
    drift: Sequence[np.ndarray | None] | np.ndarray


class Slots:
    """What an engine with no model has in place of an estimator."""

    spans_lives = False

    def open(
        self,
        origin: Origin = Origin.FIRST_SEEN,
        replacements: Sequence[tuple[str, int]] = (),
        *,
        engine: str = "",
        after: int | None = None,
    ) -> int:
        return 0

    def fork(self, slot: int) -> int:
        return 0

    def close(self, slot: int) -> None:
        pass

    def accept(self, slot: int) -> None:
        pass

    def dump(self, slot: int) -> bytes:
        return b""

    def load(self, data: bytes) -> int:
        return 0


class Recorder:
    """The scorer of engines that have no model. It says so of each reading."""

    def __init__(self, rules: AlertRules, reason: str | None) -> None:
        self.rules, self.estimator, self._reason = rules, Slots(), reason

    def score(self, rows: Sequence[Row], slots: Sequence[int], labels: Labels) -> Scores:
        unknown = None, None, None, False, "unknown", None, RECORDING, NO_MODEL
        kind, times = self.rules.kind, map(timestamp, labels.times)
        estimates: list[Estimate] = [
            Recorded(engine, life, counter, *unknown, time, kind=kind, reason=self._reason)
            for engine, life, counter, time in zip(
                labels.engines, labels.lives, labels.counters, times, strict=True
            )
        ]
        return Scores(estimates, [None] * len(estimates), [None] * len(estimates))


class Scorer:
    def __init__(self, rules: AlertRules, estimator: Estimator, model: str) -> None:
        self.rules, self.estimator, self.model, spec = rules, estimator, model, estimator.spec
        self.channels = ChannelMap(spec.inputs, spec.attributes)
        self._horizons, self._suspects = tuple(map(str, estimator.horizons)), (*spec.sensors, None)

    def score(self, rows: Sequence[Row], slots: Sequence[int], labels: Labels) -> Scores:
        """Feed every row to its slot, and estimate the labelled ones."""
        readings = [row.reading for row in rows]
        found = self.estimator.advance(
            np.array(slots),
            np.array([row.cycle for row in rows], np.int64),
            self.channels.matrix(readings),
            labels.wanted,
            np.array([nan if row.time is None else row.time for row in rows]),
            self.channels.held(readings),
        )
        stamps = {time: timestamp(time) for time in set(labels.times)}  # many arrive together
        estimates = map(
            Estimate,
            labels.engines,
            labels.lives,
            labels.counters,
            *map(_nullable, (found.rul, found.low, found.high)),
            found.capped.tolist(),
            map(HEALTH.__getitem__, found.health.tolist()),
            [None if regime < 0 else regime for regime in found.regime.tolist()],
            found.flags,
            repeat(self.model),
            map(stamps.__getitem__, labels.times),
            self._risks(found.risk),
            *map(_nullable, (*found.days.T, found.anomaly)),
            map(self._suspects.__getitem__, found.suspect.tolist()),
            *map(_nullable, (found.suspect_reads, found.suspect_expected)),
            repeat(self.rules.kind),
            repeat(self.rules.component),
        )
        return Scores(list(estimates), _nullable(found.young_distance), found.drift)

    def _risks(self, risk: np.ndarray) -> list[dict[str, float] | None]:
        risks: list[dict[str, float] | None] = list(
            map(dict, map(zip, repeat(self._horizons), risk.tolist()))
        )
        for row in np.flatnonzero(np.isnan(risk[:, :1]).all(axis=1)).tolist():
            risks[row] = None
        return risks


def _nullable(numbers: np.ndarray) -> list[float | None]:
    missing = np.isnan(numbers)
    if missing.all():
        return [None] * len(numbers)
    values = numbers.tolist()
    return [None if value != value else value for value in values] if missing.any() else values
