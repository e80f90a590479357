"""Channels that never moved in training. When one does, the engine is in a condition that nothing has learnt.

Such a condition may shift the sensors, and a shift can pass for wear or hide it. So an estimate stands only
where the sensors check one another, and still agree as they did in training.
"""

import numpy as np

from ruld.model.packing import Packing
from ruld.model.regimes import NO_REGIME
from ruld.model.screening import ScreenLimits
from ruld.model.spec import ModelSpec

TOLERANCE = 2e-4  # of the value, which another export may round
KEEP, OFTEN = 0.9, 1.5  # a fading count of readings that disagree passes this at the second in seven


def memory_fields(spec: ModelSpec) -> list[tuple[str, type, tuple[int, ...]]]:
    count = len(spec.inputs) - len(spec.channels)
    return [("changed", np.float32, (count,)), ("disagreement", np.float32, ())]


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
    limits: ScreenLimits, packing: Packing, memory: np.ndarray, changed: np.ndarray, disagree: np.ndarray
) -> np.ndarray:
    """The packed rows whose sensors an unfamiliar condition may have shifted."""
    unfamiliar = changed.sum(axis=1) > 0
    keep = np.float32(KEEP) * unfamiliar
    lately = packing.scan(memory["disagreement"], keep, unfamiliar & disagree)[1]
    witnessed = limits.witnessed.sum() > max(1, len(limits.witnessed) / 2)
    return unfamiliar & (disagree | (lately > OFTEN) | (not witnessed))
