"""Remaining life with no failures, as the time until a filter's pressure drop reaches 600."""

import numpy as np
import polars as pl
import pytest

from tests.support.machines import DAY, clogging, with_fault
from tests.support.tables import run

LIMIT = ("--fails-at", "drop >= 600")


def young_filters(**more):
    return pl.concat(clogging(n, 300 + 40 * n, seed=n, **more).head(200 + 20 * n) for n in range(6))


@pytest.fixture(scope="module")
def filters(train):
    return train(young_filters(), *LIMIT, outcomes=())


@pytest.mark.parametrize("power", [1, 2, 3])
@pytest.mark.parametrize("length", [250, 600])
def test_the_interval_holds_the_truth_and_narrows(filters, power, length):
    found = filters.predict(clogging("new", length, power, seed=9)).with_columns(
        left=length - pl.col("cycle")
    )
    late = found.filter(pl.col("cycle") > 0.6 * length)
    assert late.select(pl.col("left").is_between("rul_low", "rul_high").mean()).item() > 0.9
    assert (late["rul"] - late["left"]).abs().mean() < 0.3 * late["left"].mean()
    widths = (late["rul_high"] - late["rul_low"]).filter(late["rul_high"] < filters.bundle.spec.rul_cap)
    assert widths.gather_every(len(widths) // 4).is_sorted(descending=True)
    assert set(found["health"][:-200]) == {"normal"} and found["health"][-15] == "critical"
    risks = found.select(pl.col("^risk_.*$"))
    assert risks[length // 4, 0] < 0.05 and min(risks.row(-2)) > 0.5


def test_a_falling_sensor_works_alike(train, filters):
    falling = train(young_filters().with_columns(-pl.col("drop")), "--fails-at", "drop <= -600", outcomes=())
    life = clogging("new", 400)
    assert falling.predict(life.with_columns(-pl.col("drop")))["rul"].equals(filters.predict(life)["rul"])


def test_the_limit_is_met_in_the_hardest_conditions(train):
    model = train(young_filters(flow=True), *LIMIT, "--settings", "flow", outcomes=())
    last = model.predict(clogging("new", 400, seed=9, flow=True))["rul"][340:360]
    assert last.min() > 25 and last.max() < 75


def test_a_spike_changes_nothing_and_wear_that_sets_in_late_is_seen(filters):
    random, cycles = np.random.default_rng(0), np.arange(5000) + 1
    drop = 100 + random.normal(0, 4, 5000) + 5 * (cycles - 4900).clip(0) + 9000 * (cycles == 2000)
    rul = filters.predict(pl.DataFrame({"engine": "new", "cycle": cycles, "drop": drop}))["rul"]
    assert set(rul[50:4900]) == {filters.bundle.spec.rul_cap}
    assert 10 < rul[-30] < 90 and rul[-1] < 15


def test_a_missing_sensor_counts_down_and_a_stuck_one_is_unknown(filters):
    life, heard = clogging("new", 400, seed=9), pl.col("cycle") <= 300
    stuck = filters.predict(life.with_columns(pl.when(heard).then("drop").forward_fill()))
    assert stuck.select("rul", "health", "flags").row(-1) == (None, "unknown", "stuck:drop")
    missing = filters.predict(life.with_columns(pl.when(heard).then("drop")))
    assert missing.select("health", "flags").row(-5) == ("critical", "missing:drop")


def test_the_weather_is_no_wear(train, two_years, first_year):
    model = train(first_year, "--fails-at", "oil_temp >= 75", outcomes=())
    second_year = two_years.filter(DAY.ge(365))
    assert set(model.predict(second_year)["health"]) == {"normal"}
    found = model.predict(with_fault(second_year, 20, 600, 130, ["oil_temp"])).row(-24 * 50, named=True)
    assert found["days_left_low"] < 30 < found["days_left_high"] < 200 and found["suspect"] == "oil_temp"


def test_evaluate_scores_it(filters, tmp_path):
    failed = pl.concat(clogging(n, 280 + 50 * n, seed=20 + n) for n in range(4))
    failed.write_csv(file := tmp_path / "failed.csv")
    said = run(
        "evaluate", file, "--model", filters.path, "--all-failed", "--report", tmp_path / "report.html"
    )
    assert "RMSE" in said


def test_a_sensor_that_reads_better_than_new_clears_nothing(filters):
    burst = clogging("new", 400, seed=9).with_columns(
        pl.col("drop") * pl.when(pl.col("cycle") > 350).then(0.01).otherwise(1)
    )
    assert set(filters.predict(burst)["health"][355:]) == {"unknown"}
