"""New lives from old: the same wear at another pace, under fresh noise.

A few hundred lives are soon learnt by heart, noise and all. Redrawing the noise leaves only the wear to learn.
"""

import os
from dataclasses import replace

import numpy as np

from ruld.core.regimes import NO_REGIME, Normalised, denormalise, normalise
from ruld.core.screening import within_range
from ruld.core.spec import ModelSpec
from ruld_trainer.runs import Run

WEAR_TIMES = (0.12, 0.35, 1.0)  # of the cap: the e-folding times that a trend is made of
PACE = float(os.environ.get("PACE", 0.1))  # standard deviation of the log of the stretch
NOISE_REACH = float(os.environ.get("REACH", 0.25))  # of the cap: how far away a reading's noise may come from
FEWEST_ROWS = 30


class Template:
    """A life taken apart into a smooth trend and the noise around it."""

    def __init__(self, spec: ModelSpec, run: Run) -> None:
        self._spec = spec
        self.run = run
        rows = normalise(spec.regimes, run.values)
        sound = within_range(spec.screen, rows.sensors)
        kept = (rows.regime != NO_REGIME) & sound.any(axis=1)
        self.usable = kept.sum() >= FEWEST_ROWS and not run.replacements
        if not self.usable:
            return
        self._regime, self._settings = rows.regime[kept], rows.settings[kept]
        self._before_end = (run.cycles[-1] - run.cycles[kept]).astype(float)
        basis, sensors, sound = self._basis(self._before_end), rows.sensors[kept], sound[kept]
        self._trend = np.stack(
            [
                np.linalg.lstsq(basis[rows], sensor[rows], rcond=None)[0]
                for sensor, rows in zip(sensors.T, sound.T, strict=True)
            ],
            axis=1,
        )
        self._noise = sensors - basis @ self._trend

    def _basis(self, before_end: np.ndarray) -> np.ndarray:
        return np.exp(-before_end[:, None] / (self._spec.rul_cap * np.array((np.inf, *WEAR_TIMES))))

    def draw(self, random: np.random.Generator) -> Run:
        run = self.run
        if not self.usable:
            return run
        stretch = np.exp(PACE * random.standard_normal())
        count = int(len(self._before_end) * stretch) or 1
        # Stretching the spacing's index keeps the life's own gaps, for loggers that skip cycles.
        spacing = -np.diff(self._before_end).astype(int)
        before_end = np.append(np.resize(spacing, count - 1)[::-1].cumsum()[::-1], 0)
        source = before_end / stretch

        last = len(self._before_end) - 1
        reach = min(NOISE_REACH * self._spec.rul_cap, last)
        donors = np.abs(np.linspace(0, last, count) + random.uniform(-reach, reach, count))
        donors = (last - np.abs(last - donors)).round().astype(int)
        sensors = self._basis(source) @ self._trend + self._noise[donors]
        values = denormalise(
            self._spec.regimes, Normalised(self._regime[donors], self._settings[donors], sensors)
        )
        cycles = run.cycles[0] + before_end[0] - before_end
        end = cycles[-1] + round((run.end - run.cycles[-1]) * stretch)
        return replace(run, cycles=cycles, values=values, end=int(end))
