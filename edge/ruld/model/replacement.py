"""Takes out the offset of a replaced sensor, so that it reads as neither wear nor recovery.

The offset is the change in how far the sensor sits from what the other sensors predict. Wear moves
them all together, so it cancels. While the offset is being measured, the sensor is not used.
If the old sensor had drifted against the wear, the new one is matched to how the old one began.
"""

from collections import deque
from collections.abc import Iterable
from statistics import median

import numpy as np

from ruld.model.screening import fill_in, within_range
from ruld.model.spec import ModelSpec

SETTLING_READINGS = 10
READINGS_BEFORE = 20


class Releveller:
    """One life's replacements. It must see that life's rows in order, from the first."""

    def __init__(self, spec: ModelSpec, replacements: Iterable[tuple[int, int]]) -> None:
        self._spec = spec
        self._due = deque(sorted(replacements, key=lambda replacement: replacement[1]))
        self.since = self._due[0][1]
        self._before = {sensor: deque[float](maxlen=READINGS_BEFORE) for sensor, _ in self._due}
        self._first: dict[int, list[float]] = {sensor: [] for sensor in self._before}
        self._after: dict[int, list[float]] = {}
        self._offsets = np.zeros(len(spec.sensors))
        self._last_raw = np.full(len(spec.sensors), np.nan)

    def correct(self, cycle: int, regime: int, raw: np.ndarray, sensors: np.ndarray) -> list[int]:
        """Correct one normalised row in place. Returns the sensors held back while they settle."""
        deviations = self._spec.regimes.deviations[regime]
        sensors -= self._offsets / deviations
        while self._due and self._due[0][1] <= cycle:
            self._after[self._due.popleft()[0]] = []
        if not (self._due or self._after):
            return []

        settling = [sensor for sensor in self._after if not np.isnan(sensors[sensor])]
        sound = within_range(self._spec.screen, sensors) & (raw != self._last_raw)
        self._last_raw = np.where(np.isnan(raw), self._last_raw, raw)
        witnesses = within_range(self._spec.screen, sensors)
        witnesses[list(self._before)] = False
        expected = fill_in(self._spec.screen, sensors[None], witnesses[None])[0]
        misfit = (sensors - expected) * deviations

        for sensor, before in self._before.items():
            if sensor in settling:
                self._after[sensor].append(misfit[sensor])
                if len(self._after[sensor]) == SETTLING_READINGS:
                    offset = median(self._after.pop(sensor)) - self._usual_misfit(sensor, deviations[sensor])
                    self._offsets[sensor] += offset
            elif sound[sensor]:
                before.append(misfit[sensor])
                if len(self._first[sensor]) < READINGS_BEFORE:
                    self._first[sensor].append(misfit[sensor])
        sensors[settling] = np.nan
        return settling

    def _usual_misfit(self, sensor: int, deviation: float) -> float:
        limits = self._spec.screen
        first, last = (median(each[sensor] or [0.0]) for each in (self._first, self._before))
        towards_wear = (limits.wears_up if last > first else limits.wears_down)[sensor]
        drifted = abs(last - first) > limits.residuals[sensor] * deviation and not towards_wear
        return first if drifted else last
