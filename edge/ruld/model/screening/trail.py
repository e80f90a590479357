"""How each value, and each whole reading, relates to those before it in its life."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ruld.model.packing import Packing

LEVEL_DECAY = np.float32(0.7)  # a cycle
LEVEL_TOO_OLD = 0.05  # the weight left after about ten cycles with no value
LONGEST_LOOP = 128  # readings


@dataclass(frozen=True)
class Trail:
    last: np.ndarray  # the value before
    jump: np.ndarray  # distance from the recent level; zero where there is none
    change: np.ndarray  # distance from the raw value before; NaN where missing
    had_level: np.ndarray  # the sensor has been in range in this life


def memory_fields(sensors: int) -> list[tuple[str, type, tuple[int, ...]]]:
    return [
        ("trail", np.float32, (4, sensors)),
        ("fingerprints", np.uint32, (LONGEST_LOOP,)),
        ("loop_length", np.int16, ()),
        ("looped", np.float32, ()),
    ]


def follow(
    packing: Packing,
    memory: np.ndarray,
    gaps: np.ndarray,
    raw: np.ndarray,
    sensors: np.ndarray,
    levels: np.ndarray,
) -> Trail:
    """`levels` are the values that count towards the recent level, and NaN for those that do not."""
    add = np.empty((len(raw), 4, raw.shape[1]), np.float32)
    add[:, 0], add[:, 1], add[:, 2], add[:, 3] = raw, sensors, levels, 1
    decay = LEVEL_DECAY ** np.minimum(gaps, 100, dtype=np.float32)[:, None]
    keep = np.zeros((len(raw), 4, 1), np.float32)
    keep[:, 2] = keep[:, 3] = decay
    if (uncounted := np.isnan(levels)).any():
        keep = keep.repeat(raw.shape[1], axis=2)
        keep[:, 0] = keep[:, 1] = missing = np.isnan(sensors)
        add[np.stack((missing, missing, uncounted, uncounted), axis=1)] = 0
        raw = np.where(missing, np.nan, raw)
    trace, _ = packing.scan(memory["trail"], keep, add)
    last_raw, last, level_sum, weight = trace.take(packing.previous, axis=0).transpose(1, 0, 2).copy()
    jump = np.abs(sensors - level_sum / np.maximum(weight, LEVEL_TOO_OLD))
    jump *= weight * decay > LEVEL_TOO_OLD
    return Trail(last, jump, np.abs(raw - last_raw), weight > 0)


def looped(packing: Packing, memory: np.ndarray, raw: np.ndarray) -> np.ndarray:
    """For how many rows now each reading has been a copy of the one a fixed number of rows before it."""
    marks = raw.view(np.uint32) @ _mixers(raw.shape[1])
    sizes = packing.lengths + LONGEST_LOOP
    life_starts = sizes.cumsum() - sizes
    starts = life_starts[packing.life] + packing.step
    tape = np.empty(sizes.sum() + LONGEST_LOOP, np.uint32)
    windows = np.ndarray((len(tape) - LONGEST_LOOP, LONGEST_LOOP), tape.dtype, tape, 0, tape.strides * 2)
    windows[life_starts] = memory["fingerprints"][packing.slots]
    tape[starts + LONGEST_LOOP] = marks
    memory["fingerprints"][packing.slots] = windows[life_starts + packing.lengths]

    same = windows[starts] == marks[:, None]
    if not same.any():
        memory["loop_length"][packing.slots] = 0
        return np.zeros(len(raw), np.float32)
    lengths = (same[:, ::-1].argmax(axis=1) + 1) * same.any(axis=1)
    again = lengths == packing.shift(memory["loop_length"], lengths)
    return packing.scan(memory["looped"], again & (lengths > 0), lengths > 0)[1]


@cache
def _mixers(count: int) -> np.ndarray:
    """Odd, so that a change in any one sensor changes the fingerprint."""
    return np.array([pow(2654435761, power + 1, 2**32) for power in range(count)], np.uint32)
