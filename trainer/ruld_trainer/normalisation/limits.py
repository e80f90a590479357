"""Fits the screening limits to what sound sensors did in training."""

import math

import numpy as np
from scipy.ndimage import median_filter

from ruld.model import screening
from ruld.model.packing import Packing
from ruld.model.regimes import normalise
from ruld.model.spec import RegimeTables, ScreenLimits
from ruld_trainer.data.runs import StackedRuns
from ruld_trainer.normalisation.regimes import TAIL

STEP_MARGIN = 2.0  # times the 99.9th percentile: 6.6 sigma of Gaussian noise
RIDGE = 0.01


def fit_limits(tables: RegimeTables, rows: StackedRuns, young_cycles: int) -> ScreenLimits:
    sensors = normalise(tables, rows.values).sensors
    present = ~np.isnan(sensors)
    lives = np.split(np.nan_to_num(sensors), np.flatnonzero(np.diff(rows.run)) + 1)
    # Users' history has spikes of its own. A running median follows wear and ignores them.
    levels = np.concatenate([median_filter(life, (5, 1), mode="nearest") for life in lives])
    reach = np.nanquantile(np.abs(sensors - levels), 0.99, axis=0)
    lowest, highest = levels.min(axis=0) - 3 * reach, levels.max(axis=0) + 3 * reach
    inside = (sensors >= lowest) & (sensors <= highest)

    packing = Packing(rows.run)
    memory = np.zeros(len(lives), screening.memory_fields(sensors.shape[1]))
    raw = rows.values[:, len(tables.tolerances) :]
    order = packing.rows
    trail = screening.follow(
        packing, memory["trail"], np.ones(len(raw)), raw[order], sensors[order], inside[order]
    )
    steps = STEP_MARGIN * np.nanquantile(np.where(inside[order], trail.jump, np.nan), 1 - TAIL, axis=0)
    _, runs_of_repeats = packing.scan(memory["latches"][:, 0], ~trail.changed, trail.repeated)

    believed = np.where(inside, sensors, levels)
    complete = believed[present.all(axis=1)] if present.all(axis=1).mean() > 0.2 else believed
    precision = np.linalg.inv(complete.T @ complete / len(complete) + RIDGE * np.eye(sensors.shape[1]))
    misfits = np.abs(screening.residuals(precision, complete))
    residuals = np.quantile(misfits, 1 - TAIL, axis=0)
    disagreeing = int((misfits > residuals).sum(axis=1).max())

    baselines = np.array([life[:young_cycles].mean(axis=0) for life in lives])
    return ScreenLimits(
        lowest=lowest - 0.5,
        highest=highest + 0.5,
        steps=np.maximum(steps, 0.5),
        repeats=_credible_repeats(runs_of_repeats, trail.repeated),
        precision=precision,
        residuals=residuals,
        most_disagreeing=max(disagreeing + 1, math.ceil(sensors.shape[1] / 3)),
        young_means=baselines.mean(axis=0),
        young_deviations=np.maximum(baselines.std(axis=0), 0.05),
    )


def _credible_repeats(lengths: np.ndarray, repeated: np.ndarray) -> np.ndarray:
    """Longer than any run in training, unless that run was itself beyond belief for its sensor."""
    longest = lengths.max(axis=0)
    chance = repeated.mean(axis=0).clip(1e-3, 0.999)
    return np.ceil(np.minimum(1.25 * longest + 2, np.maximum(20, 2 * np.log(1e-9) / np.log(chance))))
