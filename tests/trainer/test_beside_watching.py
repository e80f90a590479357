"""With enough failures, the watcher and the time to a limit both join the model of remaining life."""

import polars as pl

import ruld
from ruld.model.bundle import load_bundle
from tests.support.machines import DAY, clogging, machine, with_fault
from tests.support.tables import run


def test_the_time_to_a_limit_is_a_learner(tmp_path):
    pl.concat(clogging(n, 60 + 25 * n, seed=n) for n in range(8)).write_csv(file := tmp_path / "filters.csv")
    options = "--fails-at", "drop >= 585", "--learners", "time-to-limit", "--effort", 0.05
    assert "time-to-limit" in run("train", file, *options, "--out", tmp_path / "m")
    assert 15 < ruld.load_model(tmp_path / "m").predict(clogging("new", 150, seed=9))["rul"][-31] < 45


def test_a_machine_that_runs_for_months_keeps_its_own_normal(tmp_path):
    def failing(number):
        table = machine(f"M{number}", 200 + 10 * number, seed=number, warmer=4 * number)
        return with_fault(table, 1, 150 + 10 * number, 50, ["vibration"]).gather_every(12)

    pl.concat(map(failing, range(5))).write_csv(file := tmp_path / "machines.csv")
    options = "--all-failed", "--settings", "load,ambient", "--learners", "network", "--effort", 0.05
    assert "Hears" in run("train", file, *options, "--out", tmp_path / "m")
    assert load_bundle(tmp_path / "m").spec.asks_graph

    hot = with_fault(failing(2).filter(DAY.lt(120)), 8, 100)
    found = ruld.load_model(tmp_path / "m").predict(hot)
    assert found["anomaly"][:200].max() < 1 and found["anomaly"][-1] > 1
    assert found["suspect"][-1] == "bearing_temp" and found["rul"][-1] is not None
