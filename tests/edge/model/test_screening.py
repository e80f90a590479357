"""Faulty sensors are flagged and change little; wear is never taken for a fault."""

import numpy as np
import pytest

from ruld.model.estimates import HEALTH, Evidence
from ruld.model.features import FeatureStep
from ruld.model.regimes import denormalise, normalise
from tests.support.stream import life_of

SENSOR = "sensor_11"


@pytest.fixture
def worn():
    return life_of(4)[:-15].copy()


def test_clean_lives_raise_no_flag_once_warm(estimate):
    assert {flags for seed in range(10) for flags in estimate(life_of(seed)).flags[30:]} == {()}


@pytest.mark.parametrize(
    ("fault", "flag"),
    [
        (lambda column: np.nan, "missing"),
        (lambda column: column[0], "stuck"),
        (lambda column: np.where(np.arange(len(column)) % 3, column, -999), "outlier"),
        (lambda column: column * 6.894757, "outlier"),
        (lambda column: np.where(np.arange(len(column)) % 3, column, 1e300), "outlier"),
    ],
)
def test_a_failed_sensor_is_flagged_and_hardly_moves_the_estimate(estimate, spec, worn, fault, flag):
    clean, column = estimate(worn), spec.channels.index(SENSOR)
    worn[-25:, column] = fault(worn[-25:, column])
    found = estimate(worn)
    assert f"{flag}:{SENSOR}" in found.flags[-1]
    assert found.rul[-1] == pytest.approx(clean.rul[-1], abs=5)


def test_under_half_the_sensors_give_no_estimate(estimate, worn):
    worn[-1, -8:] = np.nan
    worn[-2, -7:] = np.nan
    assert [HEALTH[health] for health in estimate(worn).health[-2:]] == ["critical", "unknown"]


def test_a_logger_that_repeats_its_last_reading_ends_as_unknown(estimate, worn):
    worn[-60:] = worn[-60]
    assert HEALTH[estimate(worn).health[-1]] == "unknown"


def test_wear_far_past_all_training_is_still_critical(estimate, spec):
    life = life_of(5)
    rows = normalise(spec.regimes, np.concatenate((life, life[-10:].repeat(6, axis=0)[::-1])))
    direction = spec.typical.course[-1] - spec.typical.course[0]
    noise = np.random.default_rng(0).normal(0, 0.2, (60, len(direction)))
    rows.sensors[-60:] += np.linspace(0, 3, 60)[:, None] * direction + noise
    found = estimate(denormalise(spec.regimes, rows))
    assert "out_of_distribution" in found.flags[-1]
    assert {HEALTH[health] for health in found.health[-60:]} == {"critical"}


@pytest.mark.parametrize("scale", [1.05, 0.95, 0.5])
def test_another_kind_of_machine_is_unknown(estimate, spec, scale):
    values = life_of(6)[:60].copy()
    values[:, len(spec.settings) :] *= scale
    found = estimate(values)
    assert {HEALTH[health] for health in found.health} == {"unknown"}
    assert "out_of_distribution" in found.flags[-1]


def test_a_replaced_sensor_leaves_some_doubt_but_only_from_then_on(spec):
    step, count = FeatureStep(spec), 120
    slots = np.full(count, step.open(replacements=[(SENSOR, 81)]))
    evidence = step.prepare(slots, np.arange(count) + 1, life_of(0)[:count]).evidence
    assert set(evidence[60:80]) == {Evidence.SOUND} and set(evidence[80:]) == {Evidence.DAMAGED}


@pytest.mark.parametrize("deviations", [-3, 3])
def test_a_replaced_sensors_offset_is_neither_wear_nor_recovery(estimate, spec, deviations):
    sensor, errors = spec.sensors.index(SENSOR), []
    for seed in range(20):
        values = life_of(seed)[:-50].copy()
        clean, start = estimate(values), len(values) - 40
        values[start:, spec.channels.index(SENSOR)] += deviations * spec.regimes.deviations[:, sensor].mean()
        told, untold = estimate(values, replacements=[(SENSOR, start + 1)]), estimate(values)
        errors.append(told.rul[-1] - clean.rul[-1])
        assert told.flags[-1] == () and told.anomaly[-1] < 1 < untold.anomaly[-1]
    assert abs(np.mean(errors)) < 2
