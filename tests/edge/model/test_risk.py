import numpy as np
import pytest

from ruld.model.estimator import Estimator
from tests.support.stream import life_of, shipped

HORIZONS = (*range(1, 200), 400, 2000, 10**6)
SIDES = ((np.floor, -0.05), (np.ceil, 0.05))  # the whole cycles around a rounded bound


def along_life(seed, horizons):
    bundle, infer = shipped()
    estimator, values = Estimator(bundle.spec, infer, horizons), life_of(seed)
    return estimator.advance(np.full(len(values), estimator.open()), np.arange(len(values)) + 1, values)


@pytest.fixture(scope="module")
def found():
    return along_life(0, HORIZONS)


def test_risk_never_falls_as_the_horizon_grows_and_ends_in_certainty(found):
    assert (np.diff(found.risk, axis=1) >= 0).all() and (found.risk >= 0).all()
    assert (found.risk[:, -1] == 1).all()


def test_risk_comes_from_the_same_distribution_as_rul_and_its_interval(found):
    rows = np.flatnonzero((found.low > 5) & (found.high < 120))
    assert len(rows) > 50
    for bound, level in ((found.low[rows], 0.05), (found.high[rows], 0.95)):
        before, after = (found.risk[rows, whole(bound + way).astype(int) - 1] for whole, way in SIDES)
        assert (before <= level).all() and (after >= level).all()
    assert 1 + (1 - found.risk[rows, :124]).sum(axis=1) == pytest.approx(found.rul[rows], abs=2)


def test_risk_tells_engines_apart_past_the_cap():
    """One life's rise is off by about 0.05, since noise decides at which reading it leaves the cap."""
    lives = [along_life(seed, (150,)) for seed in range(12)]
    rises = [life.risk[life.capped][-1] - life.risk[life.capped][0] for life in lives]
    assert np.mean(rises) > 0.3 and np.min(rises) > 0.2


def test_the_bundle_has_horizons_of_its_own():
    bundle, infer = shipped()
    assert Estimator(bundle.spec, infer).horizons == (10, 30, 100)
