"""Finds lives whose wear vanishes at once in mid-life, as after an overhaul that nobody recorded.

Left whole, such a life teaches that a worn-out engine has long to run. C-MAPSS's FD004 has several.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ruld.domain.lives import Origin
from ruld.model.spec import ModelSpec
from ruld_trainer.data.runs import Run
from ruld_trainer.normalisation.trends import believable_rows

LASTING = 8  # readings on each side of the step
WORN = 0.6  # of the wear at failure
SMALLEST_STEP = 0.25  # of the same
NOISE_MARGIN = 5  # standard deviations of one reading
RARE = 0.1  # of the lives; where more recover, as with washes, that is how this fleet wears


def since_renewal(spec: ModelSpec, runs: Sequence[Run]) -> tuple[list[Run], list[Run]]:
    """All the runs, those that were renewed cut to what follows; and those alone."""
    lives = {at: believable_rows(spec, run) for at, run in enumerate(runs) if not run.replacements}
    lives = {at: life for at, life in lives.items() if len(life[0]) >= 4 * LASTING}
    moved = {at: rows.sensors - _level(rows.sensors[:LASTING]) for at, (_, rows) in lives.items()}
    ends = np.array([_level(each[-LASTING:]) for at, each in moved.items() if runs[at].seen_failing])
    slight, usual = np.quantile(np.linalg.norm(ends, axis=1), (0.2, 0.5)) if len(ends) else (0, 0)
    if slight <= SMALLEST_STEP * usual:  # many fail with no wear to show, so it cannot be said to vanish
        return list(runs), []
    ends, cut = ends / usual, {}
    for at, sensors in moved.items():
        if step := _renewal(sensors / usual, ends):
            run, before_end = runs[at], lives[at][0]
            cut[at] = replace(
                run.rows(run.cycles >= run.cycles[-1] - before_end[step]), origin=Origin.FIRST_SEEN
            )
    if len(cut) > RARE * len(runs):
        cut = {}
    return [cut.get(at, run) for at, run in enumerate(runs)], list(cut.values())


def _renewal(moved: np.ndarray, ends: np.ndarray) -> int | None:
    """The first row after the last renewal. Both are from new, as shares of the usual way to failure."""
    wear = np.linalg.norm(moved, axis=1)
    noise = np.median(np.abs(np.diff(wear)))  # for Gaussian noise, 0.95 of its deviation
    steps = (
        np.flatnonzero((-np.diff(wear) > max(SMALLEST_STEP, NOISE_MARGIN * noise)) & (wear[:-1] > WORN)) + 1
    )
    for step in steps[(steps >= LASTING) & (steps <= len(wear) - LASTING)][::-1]:
        before, after = _level(moved[step - LASTING : step]), _level(moved[step : step + LASTING])
        if np.linalg.norm(before) < WORN or np.linalg.norm(ends - before, axis=1).min() > 1 - WORN:
            continue
        moving = np.abs(before) > np.abs(before).max() / 4
        # Three sensors in four must go back, or it is one of them that failed.
        if np.quantile(after[moving] / before[moving], 0.75) < 1 - SMALLEST_STEP / 2:
            return int(step)
    return None


def _level(sensors: np.ndarray) -> np.ndarray:
    return np.median(sensors, axis=0)
