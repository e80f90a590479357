import numpy as np
import pytest

from ruld.domain.lives import Origin
from ruld.model.estimator import Estimator
from tests.support.stream import shipped


@pytest.fixture
def spec(bundle):
    return bundle.spec


@pytest.fixture
def estimate(spec):
    """Every row of one life, through the shipped model."""

    def estimated(values, cycles=None, replacements=()):
        estimator = Estimator(spec, shipped()[1])
        slots = np.full(len(values), estimator.open(Origin.FIRST_SEEN, replacements))
        return estimator.advance(slots, np.arange(len(values)) + 1 if cycles is None else cycles, values)

    return estimated
