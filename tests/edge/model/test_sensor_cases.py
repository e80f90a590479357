"""Faults cut into NASA's engines. Screening must find the sensor's, and never hide the engine's."""

import numpy as np
import pytest

from ruld.alerts.explanation import drivers
from ruld.alerts.policy import levels_along
from ruld.domain.levels import LEVELS
from ruld.model.estimates import HEALTH
from ruld.model.estimator import Estimator
from ruld.tables import Layout, read_history
from tests.support.stream import life_of, shipped

ENGINES = 12
T30, T50, PS30, BPR = "sensor_3", "sensor_4", "sensor_11", "sensor_15"
YOUNG = 60  # cycles; each of these engines then has at least 90 left


@pytest.fixture(scope="module")
def engines(cmapss, bundle):
    lives = read_history([cmapss / "train_FD001.txt"], Layout(), bundle.spec).lives
    return [life.values for life in lives[:ENGINES]]


class Outcome:
    """The estimates of several lives, and how each stands at its last reading."""

    def __init__(self, spec, lives, batches=1, **options):
        estimator = Estimator(spec, shipped()[1])
        lengths = [len(life) for life in lives]
        slots = np.repeat([estimator.open() for _ in lives], lengths)
        cycles, values = np.concatenate([np.arange(n) + 1 for n in lengths]), np.concatenate(lives)
        parts = np.array_split(np.arange(len(slots)), batches)
        parts = [estimator.advance(slots[at], cycles[at], values[at], **options) for at in parts]
        self.all, self.last = type(parts[0]).join(parts), np.cumsum(lengths) - 1
        self.all_levels = levels_along(spec.alerts, self.all, estimator.horizons, slots)
        self.levels = {LEVELS[level] for level in self.all_levels[self.last]}
        self.health = {HEALTH[health] for health in self.all.health[self.last]}
        self.flags = [self.all.flags[row] for row in self.last]
        self.rul = self.all.rul[self.last]


def worn_by(life):
    return life[-10:].mean(axis=0) - life[:20].mean(axis=0)


def moved(spec, life, sensors, course):
    """The life's first readings, with the sensors moved by `course` times what failure moves them."""
    columns, values = [spec.channels.index(name) for name in sensors], life[: len(course)].copy()
    values[:, columns] += course[:, None] * worn_by(life)[columns]
    return values


def step(size):
    return size * (np.arange(YOUNG) >= YOUNG - 10)


@pytest.mark.parametrize("size", [2, 6, 20])
@pytest.mark.parametrize("sensors", [(T30, T50, PS30), ("sensor_2", T50, BPR, "sensor_17")])
def test_sensors_that_step_together_towards_wear_reach_the_model(spec, engines, sensors, size):
    found = Outcome(spec, [moved(spec, life, sensors, step(size)) for life in engines])
    assert "ok" not in found.levels and "normal" not in found.health


@pytest.mark.parametrize(("sensors", "size"), [((T50,), 6), ((T30,), 3), ((T30, T50), -6), ((BPR,), -3)])
def test_a_fault_that_training_never_saw_warns_and_names_its_sensors(spec, engines, sensors, size):
    found = Outcome(spec, [moved(spec, life, sensors, step(size)) for life in engines])
    assert "ok" not in found.levels
    for row in found.last[found.all.health[found.last] == HEALTH.index("normal")]:
        named = drivers(spec, found.all.drift[row], found.all.regime[row])
        assert {driver.sensor for driver in named[: len(sensors)]} == set(sensors)


def test_an_unrecorded_repair_that_does_not_last_is_not_taken_for_a_new_life(spec, cmapss):
    """These FD004 engines recover in part and soon fail. Training leaves out all before the recovery."""
    lives = read_history([cmapss / "train_FD004.txt"], Layout(), spec).lives
    repaired = [life.values for life in lives if life.engine in ("62", "65", "184", "185")]
    assert len(repaired) == 4
    for left in (20, 25, 30, 35):
        assert "normal" not in Outcome(spec, [life[:-left] for life in repaired]).health


def test_common_wear_raises_the_anomaly_but_not_early(spec, engines):
    found = Outcome(spec, engines)
    left = np.concatenate([np.arange(len(life))[::-1] for life in engines])
    assert found.all.anomaly[left > 90].max() < 1 < np.median(found.all.anomaly[left < 5])
    assert set(found.all.flags) == {("warming_up",), ()}


@pytest.mark.parametrize("value", [np.nan, 0, -999, 9999])
@pytest.mark.parametrize("rows", [slice(30, None), slice(3, None, 4), slice(None)])
def test_dead_sensors_and_sentinels_are_no_anomaly(spec, engines, value, rows):
    lives = [life[:YOUNG].copy() for life in engines]
    for life in lives:
        life[rows, [spec.channels.index(name) for name in (T30, T50, PS30)]] = value
    assert np.nanmax(Outcome(spec, lives).all.anomaly) < 1


@pytest.mark.parametrize("period", [1, 2, 10, 45])
def test_a_logger_that_loops_gives_no_estimate(spec, engines, period):
    shape = (10, engines[0].shape[1])
    lives = [np.vstack((life[:YOUNG], np.resize(life[YOUNG - period : YOUNG], shape))) for life in engines]
    found = Outcome(spec, lives, batches=50)
    assert (found.health, found.levels) == ({"unknown"}, {"ok"})
    assert all(f"stuck:{T30}" in flags for flags in found.flags)


@pytest.mark.parametrize(("absolute", "relative"), [(1e-6, 0), (1e-4, 0), (0, 1e-6)])
def test_frozen_values_with_jitter_give_no_estimate(spec, engines, absolute, relative):
    jitter = np.random.default_rng(0).standard_normal((20, engines[0].shape[1]))
    lives = [
        np.vstack((life[:YOUNG], life[YOUNG] * (1 + relative * jitter) + absolute * jitter))
        for life in engines
    ]
    assert Outcome(spec, lives).health == {"unknown"}


def test_an_engine_that_lingers_at_the_end_of_its_life_stays_critical(spec, engines):
    again = np.random.default_rng(0).integers(-10, 0, 200)
    found = Outcome(spec, [np.vstack((life, life[again])) for life in engines])
    rows = (found.last[:, None] - np.arange(200)).ravel()
    assert {HEALTH[health] for health in found.all.health[rows]} == {"critical"}


@pytest.mark.parametrize("sensor", [PS30, T50, T30])
@pytest.mark.parametrize("size", [1, 2])
def test_a_sensor_that_drifts_against_the_wear_is_set_aside(spec, engines, sensor, size):
    clean = Outcome(spec, [life[:-10] for life in engines])
    found = Outcome(
        spec, [moved(spec, life, [sensor], np.linspace(0, -size, len(life) - 10)) for life in engines]
    )
    assert set(found.flags) == {(f"outlier:{sensor}",)}
    assert found.health == {"critical"}
    assert np.abs(found.rul - clean.rul).mean() < 4


def test_a_drifted_sensor_is_trusted_again_once_it_is_replaced(spec, engines, estimate):
    course = np.interp(np.arange(130), (20, 70, 90, 91), (0, -1, -1, 0))
    found = estimate(moved(spec, engines[1], [PS30], course), replacements=[(PS30, 92)])
    assert found.flags[89] == (f"outlier:{PS30}",) and found.anomaly[89] > 1
    assert found.flags[-1] == () and found.anomaly[-1] < 0.7


@pytest.mark.parametrize("subset", ["FD002", "FD004"])
def test_no_new_engine_gets_an_alert(spec, cmapss, subset):
    lives = read_history([cmapss / f"test_{subset}.txt"], Layout(), spec).lives
    assert not Outcome(spec, [life.values[:5] for life in lives]).all_levels.any()


def test_a_tag_that_was_always_steady_is_not_stuck(spec, engines):
    life = engines[0][:YOUNG].copy()
    life[:, spec.channels.index(T30)] = life[0, spec.channels.index(T30)]
    assert Outcome(spec, [life]).flags == [(f"stuck:{T30}",)]
    assert Outcome(spec, [life], held=True).flags == [()]
    assert Outcome(spec, [life], held=life == life[0]).flags == [()]


def test_tags_that_varied_and_are_now_only_held_have_stopped(spec, engines):
    life = engines[0].copy()
    life[60:, spec.channels.index(T30)] = life[60, spec.channels.index(T30)]
    assert f"stuck:{T30}" in Outcome(spec, [life], held=True).flags[0]
    life[60:, len(spec.settings) + 1 :] = life[60, len(spec.settings) + 1 :]
    assert Outcome(spec, [life], held=life == life[60]).health == {"unknown"}


def test_faults_are_found_alike_however_readings_are_batched(spec):
    life = life_of(0)
    looping = np.vstack((life[:40], life[33:40], life[33:40], life[40:50]))
    lives = [moved(spec, life, (T30, T50, PS30), step(9)), looping, life[:-20].copy()]
    lives[2][:, spec.channels.index(PS30)] -= np.linspace(0, 1.2, len(lives[2]))
    lives[2][::7, spec.channels.index(T30)] = np.nan
    whole, singly = Outcome(spec, lives), Outcome(spec, lives, batches=sum(map(len, lives)))
    assert {flag.partition(":")[0] for flags in whole.all.flags for flag in flags} > {"stuck", "outlier"}
    assert whole.all.flags == singly.all.flags
    np.testing.assert_allclose(whole.all.anomaly, singly.all.anomaly, atol=0.011)
