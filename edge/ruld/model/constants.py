"""Channels that never moved in training. When one does, the engine is in a condition that nothing has learnt.

Such a condition may shift the sensors, and a shift can pass for wear or hide it. So an estimate stands only
where the sensors check one another, still agree as they did in training, and did not jump as it began.
A slow shift along the course of wear passes all those checks, so even then only a critical estimate stands.
"""

import numpy as np

from ruld.model.packing import Packing
from ruld.model.regimes import NO_REGIME
from ruld.model.screening import ScreenLimits
from ruld.model.spec import ModelSpec

TOLERANCE = 2e-4  # of the value, which another export may round
KEEP, OFTEN = 0.9, 1.5  # a fading count of readings that disagree passes this at the second in seven
JUMP = 4  # times a sensor's usual step from one reading to the next
SLIGHT, LARGEST = 0.5, 1e6  # deviations
FEWEST_STEPS = 3  # to know that usual step


def memory_fields(spec: ModelSpec) -> list[tuple[str, type, tuple[int, ...]]]:
    count = len(spec.inputs) - len(spec.channels)
    sensors = len(spec.sensors) if count else 0
    return [
        ("changed", np.float32, (count,)),
        ("disagreement", np.float32, ()),
        ("was_shifted", np.float32, ()),
        ("changes_before", np.float32, ()),
        ("sensors_before", np.float32, (sensors,)),
        ("usual_steps", np.float32, (sensors + 1,)),
    ]


def changed(
    spec: ModelSpec, packing: Packing, memory: np.ndarray, regime: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Which constants of each packed row have left their value. One that is missing stays as it was."""
    if spec.constants is None or not values.size:
        return np.zeros((len(regime), len(spec.inputs) - len(spec.channels)), bool)
    usual = spec.constants.values[regime]
    silent = np.isnan(values) | (regime == NO_REGIME)[:, None]
    apart = ~silent & (np.abs(values - usual) > TOLERANCE * np.abs(usual) + 1e-9)
    return packing.scan(memory["changed"], silent, apart)[1] > 0


def shifted(
    limits: ScreenLimits,
    packing: Packing,
    memory: np.ndarray,
    changed: np.ndarray,
    disagree: np.ndarray,
    sensors: np.ndarray,
) -> np.ndarray:
    """The packed rows whose sensors an unfamiliar condition may have shifted.

    Once a shift has shown, it lasts as long as the condition: wear can make shifted sensors agree again.
    """
    changes = changed.sum(axis=1)
    unfamiliar = changes > 0
    if not changed.size:
        return unfamiliar
    lately = packing.scan(memory["disagreement"], np.float32(KEEP) * unfamiliar, unfamiliar & disagree)[1]
    begins = changes > packing.shift(memory["changes_before"], changes)
    shows = (lately > OFTEN) | (begins & _jumps(packing, memory, sensors))
    has_shown = packing.scan(memory["was_shifted"], unfamiliar, shows)[1] > 0
    witnessed = limits.witnessed.sum() > max(1, len(limits.witnessed) / 2)
    return unfamiliar & (disagree | has_shown | (not witnessed))


def _jumps(packing: Packing, memory: np.ndarray, sensors: np.ndarray) -> np.ndarray:
    """The packed rows at which any sensor steps much further than it lately has."""
    sensors = np.nan_to_num(sensors).clip(-LARGEST, LARGEST)
    before = packing.shift(memory["sensors_before"], sensors)
    steps = np.column_stack((np.abs(sensors - before), np.ones(len(sensors)))).astype(np.float32)
    steps[~before.any(axis=1)] = 0  # a life's first reading
    sums = packing.scan(memory["usual_steps"], np.full((len(steps), 1), KEEP, np.float32), steps)[0]
    sums = sums[packing.previous]
    is_far = steps[:, :-1] * sums[:, -1:] > JUMP * sums[:, :-1] + SLIGHT * sums[:, -1:]
    return is_far.any(axis=1) & (sums[:, -1] >= FEWEST_STEPS)
