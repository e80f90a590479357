"""Chooses how quickly the life context forgets, from the fleet's lives and its sensors' noise."""

from collections.abc import Sequence

import numpy as np
from scipy.signal import lfilter

from ruld.model.regimes import normalise
from ruld.model.spec import FeatureSpec, RegimeTables
from ruld_trainer.data.runs import Run

WINDOW = 30
MEANS = 4
QUICKEST = (0.004, 0.032)  # of the cap: the range of the shortest half-life
SLOWEST = 0.48  # of the cap
BASELINE = 14  # shortest half-lives
LONGEST_BASELINE = 60  # readings; by then their noise is gone
SHORT_HISTORY = 0.36  # of the cap, and at most a window and a half
SAMPLED_LIVES = 30
CLEANER = 0.25  # of the sensors


def time_scales(tables: RegimeTables, runs: Sequence[Run], cap: float) -> FeatureSpec:
    """The shortest half-life is the one at which a fading mean best foretells the cleaner sensors."""
    candidates = np.maximum(np.geomspace(*QUICKEST, 6) * cap, 0.5)
    errors = np.zeros((len(candidates), tables.means.shape[1]))
    for run in runs[:: len(runs) // SAMPLED_LIVES + 1]:
        sensors = np.nan_to_num(normalise(tables, run.values).sensors)
        sensors -= sensors[0].copy()
        for at, keep in enumerate(0.5 ** (1 / candidates)):
            level = lfilter([1 - keep], [1, -keep], sensors, axis=0)
            errors[at] += np.abs(sensors[1:] - level[:-1]).sum(axis=0)
    quickest = float(np.quantile(candidates[errors.argmin(axis=0)], CLEANER))
    half_lives = np.geomspace(quickest, max(SLOWEST * cap, 8 * quickest), MEANS).round(1)
    return FeatureSpec(
        WINDOW,
        baseline_cycles=round(min(BASELINE * quickest, SLOWEST * cap, LONGEST_BASELINE)),
        half_lives=tuple(half_lives.tolist()),
        short_history=round(min(SHORT_HISTORY * cap, 1.5 * WINDOW)),
    )
