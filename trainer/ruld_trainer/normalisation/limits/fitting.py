"""Whatever a sensor often did in training is no fault, and an unseen engine may go a little further."""

import math

import numpy as np

from ruld.model.regimes import normalise
from ruld.model.screening import ScreenLimits
from ruld.model.screening.filling import expected_where_unsound, residuals
from ruld.model.screening.limits import NO_LIMIT
from ruld.model.spec import RegimeTables
from ruld_trainer.data.runs import StackedRuns
from ruld_trainer.normalisation.limits import habits
from ruld_trainer.normalisation.limits.by_life import (
    SPACINGS,
    ByLife,
    absent_sensors_allowed,
    beyond_the_furthest,
)

TAIL = 0.001
STEP_MARGIN = 2.0  # times the 99.9th percentile: 6.6 sigma of Gaussian noise
SMALLEST_STEP = 0.5  # deviations
SPIKE = 6  # times the 85th percentile of the noise
RIDGE = 0.01
STEADY = 0.5  # of its values repeat the one before: a counter, a state or a coarse gauge
WITNESSED = 0.5  # of a sensor's variance, explained by the others


@absent_sensors_allowed()
def fit_limits(tables: RegimeTables, rows: StackedRuns, young_cycles: int) -> ScreenLimits:
    lives, normalised = ByLife(rows.run), normalise(tables, rows.values)
    sensors, raw = normalised.sensors, rows.values[:, len(tables.tolerances) :]
    changes = raw - lives.earlier(raw)
    changes[normalised.regime != np.roll(normalised.regime, 1)] = np.nan
    steady = (changes == 0).sum(axis=0) > STEADY * (~np.isnan(changes)).sum(axis=0)
    jitter = _quantile(np.where(changes != 0, np.abs(changes), np.nan), 0.1) / 2 * ~steady

    # Users' history has spikes of its own. A running median follows wear and ignores them.
    levels = habits.running_median(lives, sensors)
    reach = _bulk(np.abs(sensors - levels), 0.85, SPIKE, 0.99)
    lowest = _quantile(levels, 0) - 3 * reach - SMALLEST_STEP
    highest = _quantile(levels, 1) + 3 * reach + SMALLEST_STEP
    stray = (sensors < lowest) | (sensors > highest)
    sentinels = habits.sentinels(raw, stray & (~steady | (raw < 0)))
    sensors = np.where(sentinels, np.nan, sensors)
    counts = steady & habits.counting(np.where(sentinels, np.nan, raw), changes)

    jumps, repeats, looped = habits.trails(lives, raw, sensors.clip(lowest, highest), jitter)
    steps = np.maximum(STEP_MARGIN * _bulk(jumps, 0.95, 2, 1 - TAIL), SMALLEST_STEP)
    spiky, leaping = habits.spiky_and_leaping(lives, rows, sensors, levels, stray | (jumps > steps), steps)
    spiky, leaping = spiky & ~steady, leaping | steady

    believed = np.where(stray & ~leaping, levels, sensors)
    lowest, highest = np.minimum(lowest, _quantile(believed, 0)), np.maximum(highest, _quantile(believed, 1))
    few_lives = (highest - lowest) * SPACINGS / len(lives.starts) ** 2
    seen = np.where(spiky | leaping, sensors, levels)
    precision, witnessed = _witnesses(believed)
    misfits = np.abs(residuals(precision, expected_where_unsound(precision, believed, ~np.isnan(believed))))
    credible = np.maximum(_quantile(misfits, 1 - TAIL), _furthest(lives.means(misfits), 0) + few_lives)
    young = lives.means(believed, (np.arange(len(raw)) - lives.starts[lives.run] < young_cycles)[:, None])
    wears_down, wears_up = habits.ways_of_wear(lives, rows, believed, np.maximum(reach, SMALLEST_STEP))
    return ScreenLimits(
        lowest=lowest,
        highest=highest,
        steps=steps,
        repeats=np.where(steady, NO_LIMIT, habits.credible_runs(lives, repeats)),
        precision=precision,
        residuals=np.where(leaping, NO_LIMIT, credible),
        most_disagreeing=max(int((misfits > credible).sum(axis=1).max()) + 1, math.ceil(len(steps) / 3)),
        young_means=np.nan_to_num(np.nanmean(young, axis=0)),
        young_deviations=np.fmax(np.nanstd(young, axis=0), 0.05),
        floor=-_furthest(lives.most(-seen), -lowest) - few_lives,
        ceiling=np.where(counts, NO_LIMIT, _furthest(lives.most(seen), highest) + few_lives),
        jitter=jitter,
        spiky=spiky,
        leaping=leaping,
        wears_down=wears_down,
        wears_up=wears_up | counts,
        witnessed=witnessed & ~leaping & rows.failed.any(),
        looped=NO_LIMIT if steady.all() else float(habits.credible_runs(lives, looped[:, None])[0]),
        needed=_needed(raw),
    )


def _quantile(columns: np.ndarray, share: float) -> np.ndarray:
    return np.nan_to_num(np.nanquantile(columns, share, axis=0))


def _bulk(sizes: np.ndarray, common: float, times: float, rare: float) -> np.ndarray:
    """The rare quantile, unless spikes have carried it past so many times the common one."""
    return np.minimum(times * _quantile(sizes, common), _quantile(sizes, rare))


def _furthest(of_lives: np.ndarray, at_least: np.ndarray | float) -> np.ndarray:
    return np.fmax(at_least, np.nanmax(of_lives, axis=0)) + beyond_the_furthest(of_lives)


def _witnesses(sensors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse covariance, and which sensors the others foretell."""
    whole = ~np.isnan(sensors).any(axis=1)
    complete = np.nan_to_num(sensors[whole] if whole.mean() > 0.2 else sensors).astype(float)
    covariance = complete.T @ complete / len(complete) + RIDGE * np.eye(sensors.shape[1])
    precision = np.linalg.inv(covariance)
    return precision, precision.diagonal() * covariance.diagonal() > 1 / (1 - WITNESSED)


def _needed(raw: np.ndarray) -> float:
    """Half of the sensors, or fewer where some of the fleet never has so many."""
    present = (~np.isnan(raw)).sum(axis=1)
    return min(0.5, float(np.quantile(present[present > 0], 2 * TAIL, method="higher")) / raw.shape[1])
