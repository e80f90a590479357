"""What a model of one machine's first year says of its second."""

import numpy as np
import polars as pl
import pytest

from ruld.model.estimator import estimator_for
from tests.support.machines import DAY, SENSORS, machine, with_event, with_fault

RAISED = pl.col("anomaly") >= 1
EPISODES = (RAISED & ~RAISED.shift(fill_value=False)).sum()


def follow(model, table):
    return model.predict(table).with_columns(day=table.select(DAY).to_series())


def first_warning(found):
    return found.filter(RAISED)["day"].min()


@pytest.fixture(scope="module")
def summer(two_years):
    return two_years.filter(DAY.is_between(480, 600))


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_healthy_second_year_keeps_to_the_budget(train, seed):
    table = machine(seed=seed)
    found = follow(train(table.filter(DAY.lt(365))), table.filter(DAY.ge(365)))
    assert found.select(EPISODES).item() <= 2 and found.select(RAISED.mean()).item() < 0.05
    assert found["rul"].is_null().all() and "unknown" not in found["health"]


@pytest.mark.parametrize(
    ("sensor", "size", "days", "within"),
    [("bearing_temp", 15, 0.01, 0.2), ("oil_temp", 3, 14, 14), ("vibration", -0.5, 7, 7)],
)
def test_a_fault_is_one_episode_that_names_its_sensor(model, summer, sensor, size, days, within):
    found = follow(model, with_fault(summer, size, 520, days, [sensor]))
    assert 520 < first_warning(found) < 520 + within
    assert found.select(EPISODES).item() == 1 and found["health"][-1] == "critical"
    assert set(found.filter(RAISED)["suspect"]) == {sensor}
    last_week = found.tail(168)
    assert (last_week["suspect_reads"] - last_week["suspect_expected"]).mean() == pytest.approx(size, rel=0.3)


def test_a_fault_that_takes_most_of_a_year_is_seen(model, two_years):
    found = follow(model, with_fault(two_years.filter(DAY.ge(365)), 6, 380, 300))
    assert 380 < first_warning(found) < 600 and found["health"][-1] == "critical"


def test_a_fault_that_moves_every_temperature_is_seen(model, summer):
    assert 520 < first_warning(follow(model, with_fault(summer, 8, 520, 7, SENSORS[:3]))) < 530


def test_a_lasting_fault_is_normal_only_once_it_is_accepted(model, two_years):
    hot = with_fault(two_years.filter(DAY.ge(365)), 5, 400)
    assert follow(model, hot).filter(pl.col("day") > 403).select(RAISED.all()).item()

    found = follow(model, with_event(with_fault(hot, 5, 600), "accept", 500))
    assert found.filter(pl.col("day").is_between(403, 499.9)).select(RAISED.all()).item()
    assert 600 < first_warning(found.filter(pl.col("day") > 500)) < 603


def test_an_overhaul_is_judged_by_the_healthy_state_before_it(model, summer):
    botched = follow(model, with_event(with_fault(summer, 30, 520), "overhaul", 520))
    assert set(botched.filter(pl.col("day") > 520.2)["health"]) == {"critical"}
    assert botched["life"][-1] == 2

    mended = follow(model, with_event(with_fault(with_fault(summer, 8, 500), -8, 520), "overhaul", 520))
    assert mended.filter(RAISED)["day"].max() == 520


def test_a_machine_that_training_never_saw_settles_in_by_itself(model):
    found = follow(model, with_fault(machine("M2", 120, seed=5, warmer=9), 5, 90, 7))
    assert 90 < first_warning(found) < 98
    assert found["flags"][0] == "warming_up" and found["flags"][24 * 10] is None


def test_one_wild_value_is_no_warning(model, summer):
    spiked = summer.with_columns(oil_temp=pl.when(DAY.eq(520)).then(6553.5).otherwise("oil_temp"))
    found = follow(model, spiked)
    assert first_warning(found) is None
    assert found.filter(pl.col("day") == 520)["flags"].item() == "outlier:oil_temp"


def test_a_condition_that_training_never_saw_is_unknown_and_no_fault(model, summer):
    overloaded = with_fault(with_fault(summer, 500, 590, sensors=["load"]), 200, 590, sensors=SENSORS[:3])
    assert follow(model, overloaded).select("health", "flags").row(-1) == ("unknown", "unknown_regime")


@pytest.mark.parametrize(("stopped", "health"), [(SENSORS[:1], "normal"), (SENSORS[:3], "unknown")])
@pytest.mark.parametrize("held", [False, True])
def test_sensors_that_stop_moving_are_flagged(model, summer, stopped, health, held):
    frozen = summer.with_columns(pl.when(DAY.le(598)).then(pl.col(name)).forward_fill() for name in stopped)
    estimator = estimator_for(model.bundle, None)
    slots = np.full(len(frozen), estimator.open(engine="M1"))
    values = frozen.select(model.channels).to_numpy()
    found = estimator.advance(slots, frozen["cycle"].to_numpy(), values, held=held)
    assert found.flags[-1] == tuple(f"stuck:{name}" for name in stopped)
    assert np.isnan(found.anomaly[-1]) == (health == "unknown")


def test_neither_batches_nor_checkpoints_change_an_answer(model, summer):
    table = with_fault(summer.head(400), 6, 488, 3).with_columns(pl.when(DAY.mod(2).ne(0)).then("oil_temp"))
    cycles, values = table["cycle"].to_numpy(), table.select(model.channels).to_numpy()
    times = table["time"].dt.epoch("s").to_numpy().astype(float)
    estimator = estimator_for(model.bundle, None)
    whole = estimator.advance(np.full(400, estimator.open(engine="M1")), cycles, values, times=times)
    slot, parts = estimator.open(engine="M1"), []
    for rows in np.split(np.arange(400), [*range(1, 40), 47, 200, *range(230, 260)]):
        slot = estimator.load(estimator.dump(slot))
        parts.append(
            estimator.advance(np.full(len(rows), slot), cycles[rows], values[rows], times=times[rows])
        )
    parted = whole.join(parts)
    assert whole.anomaly[-1] > 1.5 and whole.flags == parted.flags
    np.testing.assert_allclose(parted.anomaly, whole.anomaly, atol=0.011)
    np.testing.assert_allclose(parted.suspect_expected, whole.suspect_expected, rtol=1e-4)


def test_one_step_in_a_sensor_that_the_conditions_explain_exactly_blames_no_other(train, two_years):
    table = two_years.with_columns(amps=pl.col("load") * 2)
    nudged = with_fault(table.filter(DAY.is_between(480, 600)), 0.002, 520, sensors=["amps"])
    assert set(train(table.filter(DAY.lt(365))).predict(nudged).filter(RAISED)["suspect"]) <= {"amps"}


@pytest.mark.parametrize("every", [2, 12])
def test_a_fault_that_comes_and_goes_is_no_glitch(model, summer, every):
    spikes = 40 * (DAY.gt(520) & pl.col("cycle").mod(every).eq(0))
    found = follow(model, summer.with_columns(pl.col("bearing_temp") + spikes))
    assert 520 < first_warning(found) < 527 and found.select(EPISODES).item() == 1
    assert found["suspect"][-1] == "bearing_temp"


def test_a_frozen_setting_is_flagged_and_blames_no_sensor(model, summer):
    found = follow(model, summer.with_columns(pl.when(DAY.le(490)).then("ambient").forward_fill()))
    assert found.select("health", "flags").row(-1) == ("unknown", "unknown_regime|stuck:ambient")
    assert first_warning(found) is None


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_two_weeks_of_history_raise_no_flood(train, seed):
    table = machine(days=220, seed=seed).gather_every(2)
    found = follow(train(table.filter(DAY.lt(14))), table)
    assert found.select(RAISED.mean()).item() < 0.05


def test_a_machine_that_begins_unlike_the_whole_fleet_is_warned_of_until_it_is_accepted(train):
    model = train(pl.concat(machine(f"M{n}", 40, seed=n, warmer=n / 4) for n in range(8)))
    assert first_warning(follow(model, machine("sound", 20, seed=8, warmer=1))) is None
    worn = machine("worn", 20, seed=8, warmer=20)
    found = follow(model, with_event(worn, "accept", 10))
    assert found.filter(pl.col("day").is_between(2, 10, closed="left")).select(RAISED.all()).item()
    day, suspect = found.filter(RAISED).select("day", "suspect").row(-1)
    assert (day < 10, suspect) == (True, "bearing_temp")
