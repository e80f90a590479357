import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from ruld.alerts.explanation import drivers
from ruld.domain.lives import Origin
from ruld.model.estimates import HEALTH
from ruld.model.estimator import Estimator
from tests.support.stream import fingerprint, life_of, shipped


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 60))
def test_an_estimate_depends_on_neither_batching_nor_other_engines(seed, batches):
    spec, random = shipped()[0].spec, np.random.default_rng(seed)
    engine = random.permutation(np.repeat(np.arange(4), random.integers(1, 90, 4)))
    values, cycles = np.empty((len(engine), len(spec.channels))), np.empty(len(engine), int)
    for each in range(4):
        own = engine == each
        values[own], cycles[own] = life_of(each)[: own.sum()], random.geometric(0.8, own.sum()).cumsum()
    values[random.random(values.shape) < 0.02] = np.nan
    values[random.random(values.shape) < 0.02] = -999

    together = Estimator(spec, fingerprint)
    slots = np.array([together.open() for _ in range(4)])[engine]
    parts = [
        together.advance(slots[at], cycles[at], values[at])
        for at in np.array_split(np.arange(len(engine)), batches)
    ]
    mixed = type(parts[0]).join(parts)
    for each in range(4):
        own, estimator = np.flatnonzero(engine == each), Estimator(spec, fingerprint)
        alone = estimator.advance(np.full(len(own), estimator.open()), cycles[own], values[own])
        np.testing.assert_allclose(mixed.rul[own], alone.rul, atol=0.101)
        assert [mixed.flags[row] for row in own] == alone.flags


def test_a_life_goes_from_normal_to_critical_inside_an_ordered_interval(estimate, spec):
    found = estimate(life_of(0))
    assert (HEALTH[found.health[20]], HEALTH[found.health[-1]]) == ("normal", "critical")
    assert np.all((found.low >= 0) & (found.low <= found.rul) & (found.rul <= found.high))
    assert np.all(found.high <= spec.rul_cap)
    assert np.array_equal(found.health == HEALTH.index("critical"), found.rul <= spec.critical_below)
    assert np.array_equal(found.health == HEALTH.index("normal"), found.rul > spec.degrading_below)
    assert found.flags[28:30] == [("warming_up",), ()]


def test_a_late_join_is_flagged_and_the_size_of_its_counter_does_not_matter(estimate):
    worn = life_of(1)[-40:-10]
    first, second = (estimate(worn, np.arange(30) + start) for start in (150, 14_000))
    assert np.array_equal(first.rul, second.rul)
    assert first.flags[-1] == ("joined_late",)
    assert HEALTH[first.health[-1]] == "critical"


def test_a_worn_engine_whose_counter_says_new_is_not_called_normal(estimate):
    assert HEALTH[estimate(life_of(1)[-40:-10]).health[-1]] == "critical"


@pytest.mark.parametrize(("origin", "like_counter"), [(Origin.FIRST_SEEN, 14_000), (Origin.EVENT, 1)])
def test_where_counting_begins_with_the_record_only_an_event_gives_an_age(
    estimate, spec, origin, like_counter
):
    counted = replace(spec, features=replace(spec.features, counts_from_new=False))
    estimator, values = Estimator(counted, shipped()[1]), life_of(1)[60:100]
    found = estimator.advance(np.full(40, estimator.open(origin)), np.arange(40) + 1, values)
    expected = estimate(values, np.arange(40) + like_counter)
    assert np.array_equal(found.rul, expected.rul) and found.flags == expected.flags


def test_an_unknown_regime_gets_no_estimate_and_stays_out_of_the_history(estimate):
    values = life_of(2)[:150].copy()
    values[140, 0] = 500
    found = estimate(values)
    assert (HEALTH[found.health[140]], found.flags[140]) == ("unknown", ("unknown_regime",))
    assert np.isnan([found.rul[140], found.low[140], found.high[140]]).all()
    without = estimate(np.delete(values, 140, axis=0), np.delete(np.arange(150) + 1, 140))
    np.testing.assert_allclose(found.rul[141:], without.rul[140:], atol=0.101)


@pytest.mark.parametrize("direction", ["up", "down"])
@pytest.mark.parametrize("sensor", ["sensor_4", "sensor_9", "sensor_21"])
def test_the_explanation_finds_a_drift_planted_in_one_sensor(estimate, spec, sensor, direction):
    values = life_of(3)[:90].copy()
    scale = spec.regimes.deviations[estimate(values).regime, spec.sensors.index(sensor)]
    ramp = np.interp(np.arange(90), (50, 80), (0, 2.5 if direction == "up" else -2.5))
    values[:, spec.channels.index(sensor)] += ramp * scale
    found = estimate(values)
    first = drivers(spec, found.drift[-1], found.regime[-1])[0]
    assert (first.sensor, first.direction) == (sensor, direction)
    assert first.deviations == pytest.approx(2.5, abs=1)
