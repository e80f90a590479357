"""Finds the sensors that cannot be believed, and fills them in from the others.

Wear moves a sensor gradually; faults do not. So no value is refused for its size alone:
- Past the training range, a value is an outlier only if it leapt there, and until it comes back.
  One that crept there is wear: it is kept, at the edge of the range, and marked as beyond it.
- Within the range, a value is an outlier if it alone jumps from the recent level. That level
  follows the jump, so a lasting step is believed after a few cycles.
- A value is stuck if it repeats more often than in training, or repeats where it cannot fit.
A reading is from another machine if many sensors at once are wild, or disagree with the rest.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ruld.model.packing import Packing
from ruld.model.spec import ScreenLimits

MOVING_TOGETHER = 3  # sensors; when so many jump at once, it is the engine that changed
LEVEL_DECAY = 0.7  # a cycle
LEVEL_TOO_OLD = 0.05  # the weight left after about ten cycles with no value


class Fault(IntEnum):
    NONE = 0
    MISSING = 1
    STUCK = 2
    OUTLIER = 3
    REPLACED = 4


@dataclass(frozen=True)
class Trail:
    """How each value relates to those before it in its life."""

    leap: np.ndarray  # distance from the value before
    jump: np.ndarray  # distance from the recent level; zero where there is none
    repeated: np.ndarray
    changed: np.ndarray


@dataclass(frozen=True)
class Screened:
    sensors: np.ndarray  # (n, S), complete and within the training range
    faults: np.ndarray  # (n, S) of Fault
    usable: np.ndarray  # (n,) an honest estimate can be made
    strange: np.ndarray  # (n,) unlike anything in training


def memory_fields(sensors: int) -> list[tuple[str, type, tuple[int, ...]]]:
    return [("trail", np.float32, (4, sensors)), ("latches", np.float32, (3, sensors))]


def follow(
    packing: Packing,
    memory: np.ndarray,
    gaps: np.ndarray,
    raw: np.ndarray,
    sensors: np.ndarray,
    inside: np.ndarray,
) -> Trail:
    present = ~np.isnan(sensors)
    decay = (LEVEL_DECAY ** np.minimum(gaps, 100)).astype(np.float32)[:, None]
    keep = np.empty((len(raw), 4, raw.shape[1]), np.float32)
    add = np.empty_like(keep)
    keep[:, 0] = keep[:, 1] = ~present
    keep[:, 2] = keep[:, 3] = decay
    add[:, 0] = np.where(present, raw, 0)
    add[:, 1] = np.where(present, sensors, 0)
    add[:, 2] = np.where(inside, sensors, 0)
    add[:, 3] = inside
    trace, _ = packing.scan(memory, keep, add)
    last_raw, last_value, level_sum, level_weight = trace[packing.previous].transpose(1, 0, 2)

    has_level = level_weight * decay > LEVEL_TOO_OLD
    jump = np.abs(sensors - level_sum / np.maximum(level_weight, LEVEL_TOO_OLD)) * has_level
    repeated = present & (add[:, 0] == last_raw)
    return Trail(np.abs(sensors - last_value), jump, repeated, present & ~repeated)


def screen(
    limits: ScreenLimits,
    packing: Packing,
    memory: np.ndarray,
    gaps: np.ndarray,
    raw: np.ndarray,
    sensors: np.ndarray,
) -> Screened:
    """Screen packed rows of raw and normalised sensors, `gaps` cycles after the rows before them."""
    missing = np.isnan(sensors)
    inside = within_range(limits, sensors)
    trail = follow(packing, memory["trail"], gaps, raw, sensors, inside)
    leapt = ~inside & (trail.leap > limits.steps)
    together = (inside & (trail.jump > limits.steps / 2)).sum(axis=1, keepdims=True) >= MOVING_TOGETHER
    spiked = inside & (trail.jump > limits.steps) & ~together

    unchanged = ~trail.changed
    keep = np.stack((unchanged, unchanged, ~inside), axis=1, dtype=np.float32)
    add = np.stack((trail.repeated, trail.repeated & (leapt | spiked), leapt), axis=1, dtype=np.float32)
    repeats, misfits, leaps = packing.scan(memory["latches"], keep, add)[1].transpose(1, 0, 2)

    faults = np.zeros(sensors.shape, np.uint8)
    faults[spiked | (leaps > 0)] = Fault.OUTLIER
    faults[(repeats > limits.repeats) | (misfits > 0)] = Fault.STUCK
    faults[missing] = Fault.MISSING
    sound = faults == Fault.NONE
    filled = fill_in(limits, sensors.clip(limits.lowest, limits.highest), sound)

    disagreeing = (np.abs(residuals(limits.precision, filled)) > limits.residuals).sum(axis=1)
    beyond = (sound & ~inside).any(axis=1)
    count = sensors.shape[1]
    wild = (~inside & (faults == Fault.OUTLIER)).sum(axis=1)
    # Wear past the training range also upsets the residuals, and must still get its estimate.
    worn = beyond & (wild < MOVING_TOGETHER)
    foreign = (disagreeing + wild > limits.most_disagreeing) & ~worn
    foreign |= 2 * (~inside & ~missing & ~sound).sum(axis=1) > count
    return Screened(filled, faults, (2 * sound.sum(axis=1) >= count) & ~foreign, foreign | beyond)


def within_range(limits: ScreenLimits, sensors: np.ndarray) -> np.ndarray:
    return (sensors >= limits.lowest) & (sensors <= limits.highest)


def residuals(precision: np.ndarray, sensors: np.ndarray) -> np.ndarray:
    """Each sensor less what the others predict for it."""
    return sensors @ (precision / precision.diagonal())


def fill_in(limits: ScreenLimits, sensors: np.ndarray, sound: np.ndarray) -> np.ndarray:
    """Replace each unsound value by its expectation given the row's sound ones."""
    filled = np.where(sound, sensors, 0).astype(np.float32)
    unsound_counts = (~sound).sum(axis=1)
    for count in np.flatnonzero(np.bincount(unsound_counts)[1 : sound.shape[1]]) + 1:
        rows = np.flatnonzero(unsound_counts == count)
        holes = np.nonzero(~sound[rows])[1].reshape(-1, count)
        pull = np.take_along_axis(filled[rows] @ limits.precision, holes, axis=1)
        among_holes = limits.precision[holes[:, :, None], holes[:, None, :]]
        filled[rows[:, None], holes] = -np.linalg.solve(among_holes, pull[..., None])[..., 0]
    return filled
