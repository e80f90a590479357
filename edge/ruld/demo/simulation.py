"""Simulated runs to failure, for the demo and for tests. They are no benchmark.

Sensors follow the bundle's typical life, at a pace of their own and with noise.
"""

import numpy as np

from ruld.model.regimes import Normalised, align, denormalise
from ruld.model.spec import ModelSpec


def simulate_life(spec: ModelSpec, seed: int) -> np.ndarray:
    """Raw values in the order of `spec.channels`. Row i is cycle i + 1, and the last row is the failure."""
    random, typical = np.random.default_rng(seed), spec.typical
    length = int(typical.length * random.uniform(0.9, 1.2))
    progress, points = np.linspace(0, 1, length), np.linspace(0, 1, len(typical.course))
    course = np.stack([np.interp(progress, points, sensor) for sensor in typical.course.T], axis=1)
    noise = typical.noise * random.standard_normal(course.shape).clip(-3, 3)
    regime = random.integers(len(spec.regimes.centroids), size=length)
    rows = Normalised(
        regime=regime,
        settings=random.uniform(-1, 1, (length, len(spec.settings))),
        sensors=align(np.linalg.inv(spec.regimes.alignments), regime, course + noise),
    )
    return denormalise(spec.regimes, rows)
