"""The inlet air, which never changed in training, warms or cools. Temperatures and speeds may follow it."""

import numpy as np
import pytest
from msgspec.structs import replace

from ruld.domain.channels import NASA_CHANNELS
from ruld.model.estimates import HEALTH
from ruld.model.estimator import Estimator
from tests.support.stream import shipped

INLET = 518.67  # degrees Rankine
FOLLOWERS = {"sensor_2": 1, "sensor_3": 1, "sensor_4": 1, "sensor_8": 0.5, "sensor_9": 0.5}  # by this power


@pytest.fixture(scope="module")
def fleet(cmapss):
    table = np.loadtxt(cmapss / "train_FD001.txt", max_rows=4168)
    engine, cycle = table[:, :2].T.astype(int)
    return (
        engine,
        cycle,
        np.bincount(engine)[engine] - cycle,
        dict(zip(NASA_CHANNELS, table[:, 2:].T, strict=True)),
    )


def lives(engine):
    return [engine == each for each in np.unique(engine)]


def estimated(spec, fleet, warming, followers=FOLLOWERS, **columns):
    engine, cycle, _, measured = fleet
    ratio = 1 + warming / INLET
    moved = {name: measured[name] * ratio**power for name, power in ({"sensor_1": 1} | followers).items()}
    values = np.column_stack([(measured | moved | columns)[name] for name in spec.inputs])
    estimator = Estimator(spec, shipped()[1])
    found = estimator.advance(np.array([estimator.open() for _ in range(21)])[engine], cycle, values)
    return np.array(HEALTH)[found.health], found.flags


@pytest.mark.parametrize("degrees", [3, 1, -3])
@pytest.mark.parametrize("over", [1, 100], ids=["at once", "slowly"])
def test_a_new_condition_is_neither_wear_nor_health(spec, fleet, degrees, over):
    _, cycle, remaining, _ = fleet
    health, flags = estimated(spec, fleet, degrees * np.clip((cycle - 20) / over, 0, 1))
    assert "critical" not in health[remaining > 80]
    assert set(health[remaining < 20]) == {"unknown"}
    assert {"unknown_regime", "changed:sensor_1"} <= set(flags[-1])
    assert not [flag for flag in flags[-1] if flag.startswith("outlier")]


def test_estimates_return_with_the_old_condition(spec, fleet):
    _, cycle, remaining, _ = fleet
    health, flags = estimated(spec, fleet, 3.0 * ((cycle > 20) & (cycle < 60)))
    assert set(health[remaining < 15]) == {"critical"} and flags[-1] == ()


def test_a_constant_that_moves_alone_hides_no_failing_engine(spec, fleet):
    _, cycle, remaining, _ = fleet
    health, flags = estimated(spec, fleet, -INLET * (cycle > 20), followers={})
    assert np.mean(health[remaining < 15] == "critical") > 0.9 and "changed:sensor_1" in flags[-1]


@pytest.mark.parametrize("hidden", [1, 0.5, 0.2])
def test_a_slow_shift_that_undoes_the_wear_never_passes_for_health(spec, fleet, hidden):
    """Each sensor shows only a part of its wear, so none jumps and all agree."""
    engine, cycle, remaining, measured = fleet
    shifted = {}
    for name in spec.sensors:
        wear = [
            np.polyval(np.polyfit(cycle[own], measured[name][own], 4), cycle[own]) for own in lives(engine)
        ]
        shifted[name] = measured[name] - hidden * np.concatenate([each - each[:30].mean() for each in wear])
    health, flags = estimated(spec, fleet, 3.0 * (cycle > 20), **shifted)
    assert set(health[cycle > 20]) <= {"unknown", "critical"}
    assert all("unknown_regime" in flags[row] for row in np.flatnonzero(health == "unknown"))
    assert "critical" not in health[remaining > 80]


def test_sensors_that_cannot_check_one_another_give_no_estimate_in_a_new_condition(spec, fleet):
    lonely = replace(spec, screen=replace(spec.screen, witnessed=np.zeros(len(spec.sensors))))
    assert set(estimated(lonely, fleet, 3.0, followers={})[0]) == {"unknown"}


def test_a_constant_that_is_seldom_sent_holds_and_one_that_never_is_costs_nothing(spec, fleet):
    _, cycle, remaining, _ = fleet
    health, _ = estimated(spec, fleet, 3.0, sensor_1=np.where(cycle == 1, INLET + 3, np.nan))
    assert set(health) == {"unknown"}
    health, flags = estimated(spec, fleet, 0.0, sensor_1=cycle * np.nan)
    assert set(health[remaining < 15]) == {"critical"} and flags[-1] == ()


@pytest.mark.parametrize("direction", [1, -1], ids=["towards wear", "away from it"])
def test_a_condition_that_shifts_the_sensors_as_wear_does_is_not_believed(spec, fleet, direction):
    _, cycle, remaining, measured = fleet
    wear = {name: each[remaining < 5].mean() - each[cycle < 20].mean() for name, each in measured.items()}
    shifted = {name: measured[name] + direction * wear[name] * (cycle > 40) for name in spec.sensors}
    health, _ = estimated(spec, fleet, 3.0 * (cycle > 40), **shifted)
    assert set(health[cycle > 40]) == {"unknown"}
