"""Fits the screening limits to what the fleet's sensors did in training.

Whatever a sensor often did there is no fault: holding still, spiking, leaping, or differing between units.
"""

import math
import warnings

import numpy as np
from scipy.ndimage import median_filter

from ruld.model.packing import Packing
from ruld.model.regimes import normalise
from ruld.model.screening import ScreenLimits, filling, trail
from ruld.model.screening.limits import NEVER
from ruld.model.spec import RegimeTables
from ruld_trainer.data.runs import GROUP_ROWS, StackedRuns

TAIL = 0.001
STEP_MARGIN = 2.0  # times the 99.9th percentile: 6.6 sigma of Gaussian noise
SMALLEST_STEP = 0.5  # deviations
SPIKE = 6  # times the 85th percentile of the noise
RIDGE = 0.01
STEADY = 0.5  # of its values repeat the one before: a counter, a state or a coarse gauge
USUAL_IN_ROWS, USUAL_IN_LIVES = 2e-4, 0.1
NEAR_FAILURE = 0.15  # of a life
SPACINGS = 4  # an unseen engine may pass the most extreme one by this many times its lead over the third
WITNESSED = 0.5  # of a sensor's variance, explained by the others


class Lives:
    """Stacked rows, seen life by life."""

    def __init__(self, run: np.ndarray) -> None:
        self.starts = np.flatnonzero(np.diff(run, prepend=-1))
        self.run = np.cumsum(np.diff(run, prepend=-1) != 0) - 1

    def most(self, values: np.ndarray) -> np.ndarray:
        return np.fmax.reduceat(values, self.starts)

    def means(self, values: np.ndarray, counted: np.ndarray) -> np.ndarray:
        counted = counted & ~np.isnan(values)
        sums = np.add.reduceat(np.where(counted, values, 0), self.starts, dtype=float)
        counts = np.add.reduceat(counted, self.starts, dtype=float)
        return sums / np.where(counts > 0, counts, np.nan)

    def earlier(self, values: np.ndarray) -> np.ndarray:
        shifted = np.roll(values, 1, axis=0)
        shifted[self.starts] = np.nan
        return shifted


def beyond_the_furthest(of_lives: np.ndarray) -> np.ndarray:
    """How far an unseen life may lie past the largest of each column: far, where the top ones differ."""
    ranked = -np.sort(-of_lives, axis=0)
    third = np.fmin.reduce(ranked[:3], axis=0)
    return np.nan_to_num(SPACINGS * (ranked[0] - third))


def fit_limits(tables: RegimeTables, rows: StackedRuns, young_cycles: int) -> ScreenLimits:
    with warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "All-NaN|Mean of empty|Degrees of freedom"
        )  # a sensor may be absent
        return _fit(tables, rows, young_cycles)


def _fit(tables: RegimeTables, rows: StackedRuns, young_cycles: int) -> ScreenLimits:
    lives, normalised = Lives(rows.run), normalise(tables, rows.values)
    sensors, raw = normalised.sensors, rows.values[:, len(tables.tolerances) :]
    changes = raw - lives.earlier(raw)
    changes[normalised.regime != np.roll(normalised.regime, 1)] = np.nan
    steady = (changes == 0).sum(axis=0) > STEADY * (~np.isnan(changes)).sum(axis=0)
    jitter = np.nan_to_num(np.nanquantile(np.where(changes != 0, np.abs(changes), np.nan), 0.1, axis=0) / 2)

    # Users' history has spikes of its own. A running median follows wear and ignores them.
    levels = _running_median(lives, sensors)
    bulk, tail = np.nan_to_num(np.nanquantile(np.abs(sensors - levels), (0.85, 0.99), axis=0))
    reach = np.minimum(SPIKE * bulk, tail)
    lowest = np.nan_to_num(np.nanmin(levels, axis=0)) - 3 * reach - SMALLEST_STEP
    highest = np.nan_to_num(np.nanmax(levels, axis=0)) + 3 * reach + SMALLEST_STEP
    stray = (sensors < lowest) | (sensors > highest)
    sensors = np.where(_sentinels(raw, stray & ~steady), np.nan, sensors)

    jumps, repeats, looped = _trails(lives, raw, sensors.clip(lowest, highest), jitter)
    usual, rare = np.nan_to_num(np.nanquantile(jumps, (0.95, 1 - TAIL), axis=0))
    steps = np.maximum(STEP_MARGIN * np.minimum(2 * usual, rare), SMALLEST_STEP)
    spiky, leaping = _habits(
        lives, rows, sensors, levels, (jumps > steps) | stray & ~np.isnan(sensors), steps
    )
    spiky, leaping = spiky & ~steady, leaping | steady

    believed = np.where(stray & ~leaping, levels, sensors)
    lowest, highest = (
        np.fmin(lowest, np.nanmin(believed, axis=0)),
        np.fmax(highest, np.nanmax(believed, axis=0)),
    )
    seen = np.where(spiky | leaping, sensors, levels)
    tops, bottoms = lives.most(seen), lives.most(-seen)
    few = (highest - lowest) * SPACINGS / len(tops) ** 2
    ceiling = np.fmax(highest, np.nanmax(tops, axis=0)) + beyond_the_furthest(tops) + few
    floor = np.fmin(lowest, -np.nanmax(bottoms, axis=0)) - beyond_the_furthest(bottoms) - few
    # A count has no ceiling, and is never negative.
    counts = steady & ((changes > 0).sum(axis=0) >= (changes < 0).sum(axis=0)) & ~(raw < 0).any(axis=0)
    counts &= (raw == 0).any(axis=0) | ~(changes < 0).any(axis=0)

    complete = np.nan_to_num(believed)
    if (whole := ~np.isnan(believed).any(axis=1)).mean() > 0.2:
        complete = complete[whole]
    covariance = complete.T.astype(float) @ complete / len(complete) + RIDGE * np.eye(len(steps))
    precision = np.linalg.inv(covariance)
    misfits = np.abs(
        filling.residuals(
            precision, filling.expected_where_unsound(precision, believed, believed == believed)
        )
    )
    of_lives = lives.means(misfits, np.True_)
    residuals = np.maximum(
        np.quantile(misfits, 1 - TAIL, axis=0), of_lives.max(axis=0) + beyond_the_furthest(of_lives) + few
    )
    disagreeing = int((misfits > residuals).sum(axis=1).max())

    young = lives.means(believed, (np.arange(len(raw)) - lives.starts[lives.run] < young_cycles)[:, None])
    wears_down, wears_up = _ways_of_wear(lives, rows, believed, np.maximum(reach, SMALLEST_STEP))
    witnessed = (precision.diagonal() * covariance.diagonal() > 1 / (1 - WITNESSED)) & rows.failed.any()
    return ScreenLimits(
        lowest=lowest,
        highest=highest,
        steps=steps,
        repeats=np.where(steady, NEVER, _credible_runs(lives, repeats)),
        precision=precision,
        residuals=np.where(leaping, NEVER, residuals),
        most_disagreeing=max(disagreeing + 1, math.ceil(len(steps) / 3)),
        young_means=np.nan_to_num(np.nanmean(young, axis=0)),
        young_deviations=np.fmax(np.nanstd(young, axis=0), 0.05),
        floor=floor,
        ceiling=np.where(counts, NEVER, ceiling),
        jitter=np.where(steady, 0, jitter),
        spiky=spiky,
        leaping=leaping,
        wears_down=wears_down,
        wears_up=wears_up | counts,
        witnessed=witnessed & ~leaping,
        looped=NEVER if steady.all() else float(_credible_runs(lives, looped[:, None])[0]),
        needed=_needed(raw),
    )


def _needed(raw: np.ndarray) -> float:
    """Half of the sensors, or fewer where some of the fleet never has so many."""
    present = (~np.isnan(raw)).sum(axis=1)
    return min(0.5, float(np.quantile(present[present > 0], 2 * TAIL, method="higher")) / raw.shape[1])


def _running_median(lives: Lives, sensors: np.ndarray) -> np.ndarray:
    """Of five values that are present; fewer repeat at a life's ends."""
    levels = np.full_like(sensors, np.nan)
    for at, column in enumerate(sensors.T):
        rows = np.flatnonzero(~np.isnan(column))
        run = lives.run[rows]
        copies = 1 + 2 * (np.diff(run, prepend=-1) != 0) + 2 * (np.diff(run, append=-1) != 0)
        own = np.cumsum(copies) - 1 - 2 * (np.diff(run, append=-1) != 0)
        levels[rows, at] = median_filter(column[rows].repeat(copies), 5)[own]
    return levels


def _sentinels(raw: np.ndarray, stray: np.ndarray) -> np.ndarray:
    """A measurement does not stray to exactly the same value again and again. A logger's -999 does."""
    found = np.zeros(raw.shape, bool)
    for at in np.flatnonzero(stray.any(axis=0)):
        values, counts = np.unique(raw[stray[:, at], at], return_counts=True)
        found[:, at] = stray[:, at] & np.isin(raw[:, at], values[counts >= 3])
    return found


def _trails(
    lives: Lives, raw: np.ndarray, sensors: np.ndarray, jitter: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Jumps, runs of repeats and runs of looped readings, as the gateway will find them."""
    memory = np.zeros(len(lives.starts), [*trail.memory_fields(raw.shape[1]), ("runs", "f4", raw.shape[1:])])
    jumps, repeats, looped = np.empty_like(sensors), np.empty_like(sensors), np.empty(len(raw))
    for start in range(0, len(raw), GROUP_ROWS):
        packing = Packing(lives.run[start : start + GROUP_ROWS])
        at = packing.rows + start
        values = raw[at].clip(-NEVER, NEVER).astype(np.float32)
        found = trail.follow(packing, memory, np.ones(len(at)), values, sensors[at], sensors[at])
        jumps[at], looped[at] = found.jump, trail.looped(packing, memory, values)
        repeats[at] = packing.scan(memory["runs"], ~(found.change > jitter), found.change <= jitter)[1]
    return jumps, repeats, np.maximum(looped, repeats.min(axis=1))


def _credible_runs(lives: Lives, runs: np.ndarray) -> np.ndarray:
    """Longer than any run in training, unless that run was a rare one and beyond belief for its sensor."""
    longest = lives.most(runs)
    chance = (runs > 0).mean(axis=0).clip(1e-3, 0.999)
    believable = np.maximum(20, 2 * np.log(1e-9) / np.log(chance))
    rare = (longest > believable).sum(axis=0) <= max(1, USUAL_IN_LIVES * len(longest))
    limit = 1.25 * longest.max(axis=0) + 2 + beyond_the_furthest(longest) / 2
    limit = np.maximum(limit, np.log(1e-7) / np.log(chance))
    return np.ceil(np.where(rare, np.minimum(limit, believable), limit))


def _habits(
    lives: Lives,
    rows: StackedRuns,
    sensors: np.ndarray,
    levels: np.ndarray,
    far: np.ndarray,
    steps: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Which sensors spike for no reason, and which leap to some purpose: to stay, or near failure."""
    last = lives.earlier(sensors)
    leaps = far & (np.abs(sensors - last) > steps / 2) & ~(np.abs(sensors - lives.earlier(last)) <= steps / 2)
    count = leaps.sum(axis=0)
    usual = (count >= max(2, USUAL_IN_ROWS * len(leaps))) | (lives.most(leaps).mean(axis=0) >= USUAL_IN_LIVES)
    staying = leaps & (np.abs(sensors - levels) < steps / 2)
    length = rows.remaining[lives.starts][lives.run] + 1
    late = rows.failed & (rows.remaining < NEAR_FAILURE * length)
    telling = (2 * staying.sum(axis=0) > count) | (leaps[late].sum(axis=0) > 3 * late.mean() * count)
    return usual & ~telling, usual & telling


def _ways_of_wear(
    lives: Lives, rows: StackedRuns, sensors: np.ndarray, least: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whether failures lowered each sensor, and whether they raised it. If neither, wear may do both."""
    left = (rows.remaining / (rows.remaining[lives.starts][lives.run] + 1))[:, None]
    moved = lives.means(sensors, left <= 0.05) - lives.means(sensors, left > 0.8)
    moved = moved[rows.failed[lives.starts]]
    down, up = ((way * moved > least / 2).sum(axis=0) > USUAL_IN_LIVES * len(moved) for way in (-1, 1))
    return down | ~up, up | ~down
