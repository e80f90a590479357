"""What a fleet's sensors often did in training is no fault in service."""

import numpy as np
import pytest

from benchmarks.accuracy import equipment
from ruld.model import screening
from ruld.model.packing import Packing
from ruld.model.regimes import normalise
from ruld.model.screening import Fault
from ruld_trainer.data.runs import Run, StackedRuns
from ruld_trainer.normalisation.limits.fitting import fit_limits
from ruld_trainer.normalisation.regimes import fit_regimes

LENGTH = 120
WEAR = np.exp((np.arange(LENGTH) - LENGTH) / 25)


def stacked(lives):
    return StackedRuns.of(
        [Run(("", str(at)), np.arange(len(life)) + 1, life, len(life), True) for at, life in enumerate(lives)]
    )


class Screen:
    """Limits fitted to lives that all fail."""

    def __init__(self, lives):
        rows = stacked(lives)
        self.tables = fit_regimes(rows.values, 0, np.zeros(len(rows.run), int))
        self.limits = fit_limits(self.tables, rows, 30)

    def __call__(self, *lives):
        """The faults, the usable rows, and the raw values that the network would see."""
        rows = stacked(lives)
        packing = Packing(rows.run)
        memory = np.zeros(len(lives), screening.memory_fields(rows.values.shape[1]))
        raw, back = rows.values[packing.rows], np.argsort(packing.rows)
        sensors = normalise(self.tables, raw).sensors
        found = screening.screen(self.limits, packing, memory, np.ones(len(raw)), raw, sensors)
        seen = found.sensors * self.tables.deviations[0] + self.tables.means[0]
        return found.faults[back], found.usable[back], seen[back]


@pytest.fixture
def random():
    return np.random.default_rng(0)


def wearing(random, sensors=3):
    return 50 + 8 * WEAR[:, None] + random.standard_normal((LENGTH, sensors))


@pytest.mark.parametrize("name", ["drives", "cells", "even-cells", "bearings"])
def test_unseen_units_of_measured_equipment_are_hardly_ever_doubted(shared, name):
    table = equipment.plain_table(shared, name).drop("condition", "cycle", strict=False)
    units = table.partition_by("engine")[:1500]
    lives = [unit.drop("engine", "outcome").to_numpy().astype(float) for unit in units]
    faults, usable, _ = Screen(lives[1::3] + lives[2::3])(*lives[::3])
    assert (faults > Fault.MISSING).any(axis=1).mean() < 0.005
    assert usable.mean() > 0.995


@pytest.mark.parametrize("sensors", [1, 2, 256])
def test_heavy_tails_are_no_fault_with_any_number_of_sensors(random, sensors):
    lives = [8 * WEAR[:, None] + random.standard_t(3, (LENGTH, sensors)) for _ in range(60)]
    faults, usable, _ = Screen(lives[:50])(*lives[50:])
    assert (faults > 0).mean() < 0.002 and usable.mean() > 0.995


def test_a_counter_may_stand_still_for_ever_and_leap_past_all_training(random):
    def counted(size):
        return np.cumsum(size * (random.random((LENGTH, 2)) < 0.03 * WEAR[:, None]), axis=0).astype(float)

    lives = [counted(random.integers(1, 100)) for _ in range(50)]
    lives[0][10::20, 0] = -999
    screen = Screen(lives)
    life = np.zeros((1000, 2))
    life[900:, 0], life[950:, 1], life[990, 0] = 8, 1e6, -999
    faults, usable, seen = screen(life)
    assert usable.all() and np.argwhere(faults).tolist() == [[990, 0]]
    assert seen[900, 0] == pytest.approx(8, abs=0.01) and seen[950, 1] > 99


def test_steps_that_failures_showed_are_believed_at_once(random):
    def stepping():
        return random.standard_normal((LENGTH, 3)) + np.outer(np.arange(LENGTH) >= 100, (40, 0, 0))

    faults, _, seen = Screen([stepping() for _ in range(30)])(life := stepping())
    assert not faults.any()
    np.testing.assert_allclose(seen, life, atol=0.01)


def test_a_lone_sensor_that_leaps_towards_wear_is_believed_once_it_lasts(random):
    screen, life = Screen([wearing(random, 1) for _ in range(30)]), wearing(random, 1)[:60]
    leap = 40 * (np.arange(60) >= 50)[:, None]
    _, usable, seen = screen(life + leap)
    assert np.flatnonzero(~usable).tolist() == [50, 51] and (seen[52:] > 58).all()
    assert not screen(life - leap)[1][50:].any()


def test_usual_spikes_are_smoothed_without_a_flag(random):
    def spiking():
        return wearing(random) + np.outer(np.arange(LENGTH) % 40 == 15, (random.uniform(50, 500), 0, 0))

    faults, _, seen = Screen([spiking() for _ in range(30)])(spiking())
    assert not faults.any() and seen[[15, 55], 0].max() < 55


def test_sentinels_and_a_stuck_sensor_in_training_are_still_faults(random):
    lives = [wearing(random) for _ in range(31)]
    for life in lives:
        life[10::25, 0] = -999
    for life in (lives[0], lives[-1]):
        life[40:, 1] = life[40, 1]
    faults, *_ = Screen(lives[:-1])(lives[-1])
    assert set(faults[10::25, 0]) == {Fault.OUTLIER} and set(faults[65:, 1]) == {Fault.STUCK}
