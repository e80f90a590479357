"""Which single values cannot be believed. None is refused for its size alone.

- A lone jump within the range is an outlier, and is believed if the next reading bears it out. Where the
  fleet's sensor often spikes, it is smoothed without a flag. Where it shows wear by leaps, it is believed.
- A value that crept out of range is wear. One that leapt there is an outlier until it comes back, or until
  it proves to be wear: it lasts, still moves, lies the way that wear goes, and no witness denies it.
- A value is stuck if it repeats more often than in training, or repeats where it cannot fit.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ruld.model.packing import Packing
from ruld.model.screening.limits import NO_LIMIT, ScreenLimits
from ruld.model.screening.trail import follow, looped

MOVING_TOGETHER = 3  # sensors; when so many jump at once, it is the engine that changed
LASTING = 3  # readings
FURTHEST_WEAR = 10  # widths of the range; sensors that leap further together have changed their unit


class Fault(IntEnum):
    NONE = 0
    MISSING = 1
    STUCK = 2
    OUTLIER = 3
    REPLACED = 4
    CHANGED = 5  # a channel that was constant in training


@dataclass(frozen=True)
class Checked:
    values: np.ndarray  # with usual spikes smoothed
    faults: np.ndarray  # of Fault
    outside: np.ndarray  # further than a sound engine goes
    lasting: np.ndarray  # leapt out of range in this life, and still moves there: the sensor or the engine


def memory_fields(sensors: int) -> list[tuple[str, type, tuple[int, ...]]]:
    return [
        ("before_last", np.float32, (sensors,)),
        ("repeats", np.float32, (sensors,)),
        ("liveliness", np.float32, (sensors,)),  # its changes, less its repeats
        ("latches", np.float32, (4, sensors)),
        ("latched", bool, ()),
    ]


def check(
    limits: ScreenLimits,
    packing: Packing,
    memory: np.ndarray,
    gaps: np.ndarray,
    raw: np.ndarray,
    sensors: np.ndarray,
    held: np.ndarray | bool,
) -> Checked:
    """`held` marks values that were carried over from an earlier cycle.

    They are no repeats in a tag that has always been steady. One that usually varied has stopped reporting.
    """
    raw = raw.astype(np.float32)
    inside = (sensors >= limits.floor) & (sensors <= limits.ceiling)
    all_inside = inside.all()
    levels = np.minimum(np.maximum(sensors, limits.lowest), limits.highest)
    trail = follow(
        packing, memory, gaps, raw, sensors, levels if all_inside else np.where(inside, levels, np.nan)
    )
    before_last = packing.shift(memory["before_last"], trail.last)
    repeated, changed = trail.change <= limits.jitter, trail.change > limits.jitter
    balance = changed.view(np.int8) - repeated.view(np.int8)
    liveliness = packing.scan(memory["liveliness"], np.ones((len(raw), 1), np.float32), balance)[1]
    counted = repeated if held is False else repeated & ~(held & (liveliness < 0))
    repeats = packing.scan(memory["repeats"], ~changed, counted)[1]
    stuck = repeats > limits.repeats
    if limits.looped < NO_LIMIT:
        stuck[np.maximum(looped(packing, memory, raw), repeats.min(axis=1)) > limits.looped] = True
    jumped = trail.jump > limits.steps
    faults = stuck.view(np.uint8) * np.uint8(Fault.STUCK)
    if all_inside and not jumped.any() and not memory["latched"][packing.slots].any():
        return Checked(sensors, faults, ~inside, ~inside)

    missing = np.isnan(sensors)
    outside = ~inside & ~missing
    leap = np.abs(sensors - trail.last)
    leapt = outside & (leap > limits.steps)
    jumped &= inside & (leap > limits.steps / 2) & ~limits.leaping
    steady = limits.repeats >= NO_LIMIT
    misfit = repeated & (leapt | jumped) & ~steady  # the same raw value, in another regime
    keep = np.stack((~changed, ~inside, ~inside, ~inside), axis=1)
    add = np.stack((misfit, leapt, leapt & trail.had_level, outside & (changed | steady)), axis=1)
    misfits, leaps, leaps_from_range, moves = packing.scan(memory["latches"], keep, add)[1].transpose(1, 0, 2)
    memory["latched"][packing.slots] = memory["latches"][packing.slots].any(axis=(1, 2))
    stuck |= misfits > 0
    lasting = outside & (leaps_from_range > 0) & (moves >= LASTING) & ~stuck

    spiked = jumped & (np.abs(sensors - before_last) > limits.steps / 2)
    smoothed = spiked & limits.spiky
    together = (inside & (trail.jump > limits.steps / 2)).sum(axis=1, keepdims=True) >= MOVING_TOGETHER
    faults[(spiked & ~smoothed & ~together) | ((leaps > 0) & ~_is_wear(limits, sensors, lasting))] = (
        Fault.OUTLIER
    )
    faults[stuck] = Fault.STUCK
    faults[missing] = Fault.MISSING
    if smoothed.any():
        median = sensors.clip(np.minimum(trail.last, before_last), np.maximum(trail.last, before_last))
        sensors = np.where(smoothed, median, sensors)
    return Checked(sensors, faults, outside, lasting)


def _is_wear(limits: ScreenLimits, sensors: np.ndarray, lasting: np.ndarray) -> np.ndarray:
    if not lasting.any():
        return lasting
    wearing = lasting & np.where(sensors > limits.ceiling, limits.wears_up, limits.wears_down)
    near = wearing & (np.abs(sensors) < FURTHEST_WEAR * (limits.highest - limits.lowest))
    return (wearing & ~limits.witnessed) | (near & (near.sum(axis=1, keepdims=True) > 1))
