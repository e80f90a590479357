"""Simulated runs to failure, for the demo and for tests. They are no benchmark.

Sensors start near a new engine's level and move exponentially to a failed engine's, with noise.
"""

import numpy as np

from ruld.core.regimes import Normalised, denormalise
from ruld.core.spec import ModelSpec

WEAR_TIME = 0.36  # of the cap: the cycles in which wear grows e-fold


def simulate_life(spec: ModelSpec, seed: int) -> np.ndarray:
    """Raw values in the order of `spec.channels`. Row i is cycle i + 1, and the last row is the failure."""
    random = np.random.default_rng(seed)
    length = int(spec.rul_cap * random.uniform(1.3, 2.0))
    wear = np.exp((np.arange(1, length + 1) - length) / (WEAR_TIME * spec.rul_cap))[:, None]
    typical = spec.typical
    noise = typical.noise * random.standard_normal((length, len(spec.sensors))).clip(-3, 3)
    rows = Normalised(
        regime=random.integers(len(spec.regimes.centroids), size=length),
        settings=random.uniform(-1, 1, (length, len(spec.settings))),
        sensors=typical.first + (typical.last - typical.first) * wear + noise,
    )
    return denormalise(spec.regimes, rows)
