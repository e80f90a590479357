"""Finds lives whose wear vanishes at once in mid-life, as after an overhaul that nobody recorded.

Left whole, such a life teaches that a worn-out engine has long to run. C-MAPSS's FD004 has several.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ruld.core.features import Origin
from ruld.core.spec import ModelSpec
from ruld_trainer.runs import Run
from ruld_trainer.trends import believable_rows

LASTING = 8  # readings on each side of the step
WORN = 0.6  # of a life's wear
SMALLEST_STEP = 0.25  # of the same
NOISE_MARGIN = 6  # standard deviations of one reading
RARE = 0.1  # of the failures; where more recover, as with washes, that is how this fleet wears


def since_renewal(spec: ModelSpec, runs: Sequence[Run]) -> tuple[list[Run], list[Run]]:
    """All the runs, those that were renewed cut to what follows; and those alone."""
    cut = {
        at: replace(run.rows(run.cycles >= cycle), origin=Origin.FIRST_SEEN)
        for at, run in enumerate(runs)
        if run.seen_failing and not run.replacements and (cycle := _renewal(spec, run)) is not None
    }
    if len(cut) > RARE * sum(run.seen_failing for run in runs):
        cut = {}
    return [cut.get(at, run) for at, run in enumerate(runs)], list(cut.values())


def _renewal(spec: ModelSpec, run: Run) -> int | None:
    before_end, rows = believable_rows(spec, run)
    if len(before_end) < 4 * LASTING:
        return None
    start = _level(rows.sensors[:LASTING])
    direction = _level(rows.sensors[-LASTING:]) - start
    wear = (rows.sensors - start) @ direction / max(direction @ direction, 1e-9)
    noise = np.median(np.abs(np.diff(wear)))  # for Gaussian noise, 0.95 of its deviation
    moving = np.abs(direction) >= np.abs(direction).max() / 4
    steps = (
        np.flatnonzero((-np.diff(wear) > max(SMALLEST_STEP, NOISE_MARGIN * noise)) & (wear[:-1] > WORN)) + 1
    )
    for step in steps[(steps >= LASTING) & (steps <= len(wear) - LASTING)][::-1]:
        fall = _level(rows.sensors[step - LASTING : step]) - _level(rows.sensors[step : step + LASTING])
        # Three sensors in four must go back, or it is one of them that failed.
        if np.quantile(fall[moving] / direction[moving], 0.25) > SMALLEST_STEP / 2:
            return int(run.cycles[-1] - before_end[step])
    return None


def _level(sensors: np.ndarray) -> np.ndarray:
    return np.median(sensors, axis=0)
