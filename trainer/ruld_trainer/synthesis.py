"""New lives from old: the same wear at another pace, under fresh noise.

A few hundred lives are soon learnt by heart, noise and all. Redrawing the noise leaves only the wear.
"""

import os
from dataclasses import replace

import numpy as np

from ruld.core.regimes import Normalised, align, denormalise
from ruld.core.spec import ModelSpec
from ruld_trainer.runs import Run
from ruld_trainer.trends import FEWEST_ROWS, basis, believable_rows

PACE = float(os.environ.get("PACE", 0.1))  # standard deviation of the log of the stretch
NOISE_REACH = float(os.environ.get("REACH", 0.25))  # of the cap: how far away a reading's noise may come from


class Template:
    """A life taken apart into a smooth trend and the noise around it."""

    def __init__(self, spec: ModelSpec, run: Run) -> None:
        self._spec, self._run = spec, run
        before_end, self._rows = believable_rows(spec, run)
        self._usable = len(before_end) >= FEWEST_ROWS and not run.replacements
        if not self._usable:
            return
        self._spacing = -np.diff(before_end)
        self._unalign = np.linalg.inv(spec.regimes.alignments)
        sensors = align(spec.regimes.alignments, self._rows.regime, self._rows.sensors)
        terms = basis(spec, before_end)
        self._trend = np.linalg.lstsq(terms, sensors, rcond=None)[0]
        self._noise = sensors - terms @ self._trend

    def draw(self, random: np.random.Generator) -> Run:
        spec, run = self._spec, self._run
        if not self._usable:
            return run
        stretch = np.exp(PACE * random.standard_normal())
        last = len(self._spacing)
        # The life's own spacing is kept, for loggers that skip cycles.
        since_start = np.append(0, np.resize(self._spacing, round(last * stretch)).cumsum())
        before_end = since_start[-1] - since_start

        reach = min(NOISE_REACH * spec.rul_cap, last)
        donors = np.linspace(0, last, len(before_end)) + random.uniform(-reach, reach, len(before_end))
        donors = (last - np.abs(last - np.abs(donors))).round().astype(int)  # reflected at both ends
        regime = self._rows.regime[donors]
        sensors = basis(spec, before_end / stretch) @ self._trend + self._noise[donors]
        rows = Normalised(regime, self._rows.settings[donors], align(self._unalign, regime, sensors))
        cycles = run.cycles[0] + since_start
        end = int(cycles[-1]) + round((run.end - run.cycles[-1]) * stretch)
        return replace(run, cycles=cycles, values=denormalise(spec.regimes, rows), end=end)
