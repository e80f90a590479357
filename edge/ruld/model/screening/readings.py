"""Whether a whole reading can be used, and what the network sees of it.

A reading is from another machine if many sensors at once are wild, or disagree with the rest. A known
engine whose sensors go on disagreeing has changed, and gets its estimate with a flag.
"""

from dataclasses import dataclass, replace

import numpy as np

from ruld.model.packing import Packing
from ruld.model.screening import faults, trail
from ruld.model.screening.faults import MOVING_TOGETHER, Fault, check
from ruld.model.screening.filling import fill_in, residuals
from ruld.model.screening.limits import ScreenLimits

KNOWN_AFTER = 10  # readings
ODD_KEEP, OFTEN_ODD = 0.8, 2.0  # a fading count of odd readings passes this at the third in a row


@dataclass(frozen=True)
class Screened:
    sensors: np.ndarray  # (n, S), complete and within the training range
    faults: np.ndarray  # (n, S) of Fault
    usable: np.ndarray  # (n,) an honest estimate can be made
    strange: np.ndarray  # (n,) unlike anything in training
    disagree: np.ndarray  # (n,) some sensor leapt, or does not fit the others
    measured: np.ndarray  # (n, S) all that may be the engine's doing, however far out; NaN for the rest


def memory_fields(sensors: int) -> list[tuple[str, type, tuple[int, ...]]]:
    return [*trail.memory_fields(sensors), *faults.memory_fields(sensors), ("agreement", np.float32, (2,))]


def screen(
    limits: ScreenLimits,
    packing: Packing,
    memory: np.ndarray,
    gaps: np.ndarray,
    raw: np.ndarray,
    sensors: np.ndarray,
    held: np.ndarray | bool = False,
) -> Screened:
    """Screen packed rows of raw and normalised sensors, `gaps` cycles after the rows before them."""
    checked = check(limits, packing, memory, gaps, raw, sensors, held)
    measured, count = checked.values, sensors.shape[1]
    filled = np.minimum(np.maximum(measured, limits.lowest), limits.highest)
    usable, beyond = np.ones(len(sensors), bool), np.zeros(len(sensors), bool)
    foreign, wild = beyond.copy(), np.zeros(len(sensors), int)
    if checked.faults.any() or checked.outside.any():
        sound = checked.faults == Fault.NONE
        filled = fill_in(limits, filled, sound)
        measured = np.where(sound | checked.lasting, measured, np.nan)
        usable, beyond = sound.sum(axis=1) / count >= limits.needed, (sound & checked.outside).any(axis=1)
        wild = (checked.outside & (checked.faults == Fault.OUTLIER)).sum(axis=1)
        foreign = 2 * (checked.outside & ~sound).sum(axis=1) > count

    disagreeing = (np.abs(residuals(limits.precision, filled)) > limits.residuals).sum(axis=1)
    odd = disagreeing + wild > limits.most_disagreeing
    keep, add = np.ones((2, len(odd), 2), np.float32)
    keep[:, 0], add[:, 0], add[:, 1] = ODD_KEEP, odd, usable & ~odd
    lately_odd, agreed = packing.scan(memory["agreement"], keep, add)[1].T
    if odd.any():
        # Wear past the training range also upsets the residuals, and must still get its estimate.
        changed = beyond | ((lately_odd > OFTEN_ODD) & (agreed >= KNOWN_AFTER))
        foreign |= odd & ~(changed & (wild < MOVING_TOGETHER))
    if not (usable := usable & ~foreign).all():
        measured = np.where(usable[:, None], measured, np.nan)
    disagree = disagreeing + wild > 0
    return Screened(filled, checked.faults, usable, foreign | beyond | odd, disagree, measured)


def without(screened: Screened, rows: np.ndarray) -> Screened:
    """These rows say nothing of the engine, and nothing against any one sensor."""
    return replace(
        screened,
        usable=screened.usable & ~rows,
        faults=np.where(rows[:, None] & (screened.faults == Fault.OUTLIER), np.uint8(0), screened.faults),
        measured=np.where(rows[:, None], np.nan, screened.measured),
    )


def set_aside(limits: ScreenLimits, screened: Screened, contradicted: np.ndarray) -> Screened:
    """Treat these values as outliers too."""
    contradicted = contradicted & (screened.faults == Fault.NONE) & screened.usable[:, None]
    found = np.where(contradicted, np.uint8(Fault.OUTLIER), screened.faults)
    rows, sensors = contradicted.any(axis=1), screened.sensors.copy()
    sensors[rows] = fill_in(limits, sensors[rows], found[rows] == Fault.NONE)
    return replace(screened, sensors=sensors, faults=found)
