"""What `train` learns from, and what it says of its hearing."""

import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from ruld.demo.simulation import simulate_life
from ruld.errors import UserError
from tests.support.machines import DAY, SENSORS, machine, with_event, with_fault
from tests.support.nvidia.fake_tensorrt import FakeGpu
from tests.support.tables import run


def bounds(model, engine="M1"):
    return model.bundle.spec.watch.machines[engine].profile.bounds


def heard(model, sensor="bearing_temp"):
    return float(re.search(rf"{sensor}: [+±]([\d.]+) over", model.said)[1])


def learnt(model):
    return int(re.search(r"from (\d+) healthy", model.said)[1])


@pytest.mark.parametrize("sensor", SENSORS)
def test_the_change_that_train_says_it_hears_is_about_the_smallest_that_warns(model, two_years, sensor):
    def warned(size):
        months = [two_years.filter(DAY.is_between(day - 40, day + 6)) for day in range(420, 720, 60)]
        found = [with_fault(each, size, each.select(DAY.max()).item() - 6, 0.01, [sensor]) for each in months]
        return np.mean([model.predict(each)["anomaly"].max() >= 1 for each in found])

    assert warned(1.3 * heard(model, sensor)) >= 0.8 and warned(0.4 * heard(model, sensor)) <= 0.2


def test_a_sensor_that_is_hardly_watched_is_named(train, first_year):
    walk = np.random.default_rng(0).standard_normal(len(first_year)).cumsum()
    weak = [line for line in train(first_year.with_columns(level=walk)).said.splitlines() if "Weak" in line]
    assert len(weak) == 1 and "level is hardly watched on M1" in weak[0]


def test_a_larger_budget_hears_more(train, first_year, model):
    assert heard(train(first_year, "--false-alarms", "20")) < 0.8 * heard(model)


def test_sharing_a_bundle_costs_no_sensitivity(train, first_year, model):
    shared = train(pl.concat([first_year, machine("M2", 365, seed=1, warmer=20)]))
    np.testing.assert_allclose(bounds(shared), bounds(model))


def test_dates_choose_what_is_learnt(train, two_years, model):
    np.testing.assert_allclose(bounds(train(two_years, "--until", "2026-01-01")), bounds(model))
    assert learnt(train(two_years, "--from", "2026-03-01", "--until", "2026-03-31")) == 30 * 24
    with pytest.raises(UserError, match="no reading lies between"):
        train(two_years, "--from", "2030-01-01")
    with pytest.raises(UserError, match="needs times"):
        train(two_years.drop("time"), "--from", "2026-01-01")


def test_unhealthy_periods_are_left_out(train, first_year, model, tmp_path):
    (file := tmp_path / "ill.csv").write_text("engine,start,end\nM1,2025-06-01,2025-10-31\n")
    ill = train(with_fault(with_fault(first_year, 15, 152), -15, 300), "--unhealthy", file)
    assert learnt(ill) == (365 - 153) * 24 - 1 and heard(ill) < 2 * heard(model)


def test_a_fault_that_nobody_marked_does_not_deafen_the_model(train, first_year, model):
    ill = train(with_fault(with_fault(first_year, 15, 200, 7), -15, 221))
    assert "Left out  M1 from 2025-07-" in ill.said and heard(ill) < 1.5 * heard(model)


def test_the_run_up_to_a_failure_is_never_learnt(train, first_year, model):
    worn = with_fault(with_fault(first_year, 8, 260, 40), -8, 300)
    failed = train(with_event(worn, "failure", 300))
    assert learnt(failed) == 305 * 24 - 1 and heard(failed) < 1.3 * heard(model)
    assert 20 * 24 < int(re.search(r"M1 (\d+) cycles ahead", failed.said)[1]) < 40 * 24
    assert learnt(train(with_event(worn, "failure", 300), "--until", "2025-10-08")) == 240 * 24


def test_a_gateway_trains_with_none_of_the_trainers_packages(first_year, tmp_path):
    first_year.head(1000).write_csv(file := tmp_path / "history.csv")
    absent = "torch", "sklearn", "scipy", "onnx", "ruld_trainer"
    program = f"import sys; sys.modules |= dict.fromkeys({absent}); from ruld.cli import main; main()"
    arguments = ["train", file, "--none-failed", "--out", tmp_path / "model"]
    subprocess.run([sys.executable, "-c", program, *arguments], check=True)
    assert ",normal," in run("predict", file, "--model", tmp_path / "model")


def test_compile_and_doctor_take_a_model_that_only_watches(model, monkeypatch, tmp_path):
    FakeGpu().install(monkeypatch.setitem)
    monkeypatch.setenv("RULD_STATE_DIR", str(tmp_path))
    monkeypatch.setenv("RULD_ENGINE_CACHE", str(tmp_path / "engines"))
    run("compile", "--model", model.path)
    assert list((tmp_path / "engines").iterdir())
    found = run("doctor", "--model", model.path, "--skip", "broker", "--skip", "metrics")
    assert f"{model.name} at {model.path} reproduces its test vectors" in found


def test_the_demos_simulation_of_a_watched_machine_is_normal(model):
    life = pl.DataFrame(simulate_life(model.bundle.spec, seed=0)[:500], model.channels, orient="row")
    found = model.predict(life.with_columns(engine=pl.lit("sim"), cycle=pl.int_range(500) + 1))
    assert set(found["health"]) == {"normal"} and found["flags"][-1] is None


def test_a_sensor_that_drifts_in_training_is_named(train, first_year):
    assert "bearing_temp is hardly watched on M1" in train(with_fault(first_year, 12, 240, 125)).said
