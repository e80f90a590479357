"""What a fleet's sensors are in the habit of doing: holding still, spiking, leaping and wearing."""

import numpy as np
from scipy.ndimage import median_filter

from ruld.model.screening import trail
from ruld.model.screening.limits import NO_LIMIT
from ruld_trainer.data.runs import StackedRuns
from ruld_trainer.normalisation.limits.by_life import ByLife, beyond_the_furthest

USUAL_IN_ROWS, USUAL_IN_LIVES = 2e-4, 0.1
NEAR_FAILURE = 0.15  # of a life


def counting(raw: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """Which sensors are counts: never negative, mostly rising, and either seen at zero or never falling."""
    falls = (changes < 0).sum(axis=0)
    return (
        ((changes > 0).sum(axis=0) >= falls)
        & ~(raw < 0).any(axis=0)
        & ((raw == 0).any(axis=0) | (falls == 0))
    )


def running_median(lives: ByLife, sensors: np.ndarray) -> np.ndarray:
    """Of five values that are present; fewer repeat at a life's ends."""
    levels = np.full_like(sensors, np.nan)
    for at, column in enumerate(sensors.T):
        rows = np.flatnonzero(~np.isnan(column))
        run = lives.run[rows]
        copies = 1 + 2 * (np.diff(run, prepend=-1) != 0) + 2 * (np.diff(run, append=-1) != 0)
        own = np.cumsum(copies) - 1 - 2 * (np.diff(run, append=-1) != 0)
        levels[rows, at] = median_filter(column[rows].repeat(copies), 5)[own]
    return levels


def sentinels(raw: np.ndarray, stray: np.ndarray) -> np.ndarray:
    """A measurement does not stray to exactly the same value again and again. A logger's -999 does."""
    found = np.zeros(raw.shape, bool)
    for at in np.flatnonzero(stray.any(axis=0)):
        values, counts = np.unique(raw[stray[:, at], at], return_counts=True)
        found[:, at] = stray[:, at] & np.isin(raw[:, at], values[counts >= 3])
    return found


def trails(
    lives: ByLife, raw: np.ndarray, sensors: np.ndarray, jitter: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Jumps, runs of repeats and runs of looped readings, as the gateway will find them."""
    memory = np.zeros(len(lives.starts), [*trail.memory_fields(raw.shape[1]), ("runs", "f4", raw.shape[1:])])
    jumps, repeats, looped = np.empty_like(sensors), np.empty_like(sensors), np.empty(len(raw))
    for packing, at in lives.packed():
        values = raw[at].clip(-NO_LIMIT, NO_LIMIT).astype(np.float32)
        found = trail.follow(packing, memory, np.ones(len(at)), values, sensors[at], sensors[at])
        jumps[at], looped[at] = found.jump, trail.looped(packing, memory, values)
        repeats[at] = packing.scan(memory["runs"], ~(found.change > jitter), found.change <= jitter)[1]
    return jumps, repeats, np.maximum(looped, repeats.min(axis=1))


def credible_runs(lives: ByLife, runs: np.ndarray) -> np.ndarray:
    """Longer than any run in training, unless that run was a rare one and beyond belief for its sensor."""
    longest = lives.most(runs)
    chance = (runs > 0).mean(axis=0).clip(1e-3, 0.999)
    believable = np.maximum(20, 2 * np.log(1e-9) / np.log(chance))
    rare = (longest > believable).sum(axis=0) <= max(1, USUAL_IN_LIVES * len(longest))
    limit = 1.25 * longest.max(axis=0) + 2 + beyond_the_furthest(longest) / 2
    limit = np.maximum(limit, np.log(1e-7) / np.log(chance))
    return np.ceil(np.where(rare, np.minimum(limit, believable), limit))


def spiky_and_leaping(
    lives: ByLife,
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


def ways_of_wear(
    lives: ByLife, rows: StackedRuns, sensors: np.ndarray, least: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whether failures lowered each sensor, and whether they raised it. If neither, wear may do both."""
    left = (rows.remaining / (rows.remaining[lives.starts][lives.run] + 1))[:, None]
    moved = lives.means(sensors, left <= 0.05) - lives.means(sensors, left > 0.8)
    moved = moved[rows.failed[lives.starts]]
    down, up = ((way * moved > least / 2).sum(axis=0) > USUAL_IN_LIVES * len(moved) for way in (-1, 1))
    return down | ~up, up | ~down
