"""Real turbines, with heat that is made up unless a test says otherwise."""

from datetime import datetime

import polars as pl
import pytest

from benchmarks.accuracy.field import made_faults, watching
from benchmarks.accuracy.field.sets import TIME, field_set


@pytest.fixture(scope="module")
def turbines(shared):
    if not (shared / "equipment/field").is_dir():
        pytest.skip("equipment/field/ is not beside CMAPSS_DIR")
    return field_set(shared, "turbines")


@pytest.fixture(scope="module")
def model(train, turbines):
    return train(turbines.train, "--settings", ",".join(turbines.settings))


def test_half_the_faults_are_caught_within_the_budget(model, turbines):
    detector = watching.detector(model.bundle, turbines)
    scores = [made_faults.score(turbines, engine, detector, turns=1) for engine in turbines.engines]
    named = [named for each in scores for *_, caught, named in each["faults"] if caught]
    assert len(named) >= 0.5 * sum(len(each["faults"]) for each in scores)
    assert sum(named) >= 0.8 * len(named)
    assert sum(each["alarms"] for each in scores) <= 3 * sum(each["years"] for each in scores)


def test_the_generator_that_really_ran_hot_is_warned_of(train, turbines, shared):
    table = pl.read_parquet(shared / "equipment/field/turbines.parquet")
    model = train(table, "--settings", ",".join(turbines.settings), "--until", "2016-06-01")
    august = model.predict(table.filter(TIME.dt.strftime("%Y-%m").eq("2016-08"), engine="T06"))
    assert (august["anomaly"] >= 1).mean() > 0.8
    assert august["suspect"].str.starts_with("Gen_Phase").mean() > 0.8


def test_a_bearing_that_runs_hot_from_its_overhaul_is_critical(model, turbines):
    table = turbines.second_year.filter(TIME.lt(datetime(2017, 5, 1)), engine="T07")
    overhaul = table.filter(TIME.gt(datetime(2017, 3, 1)))["timestamp"][0]
    hot = table.with_columns(
        pl.col("Gear_Bear_Temp_Avg") + 30 * TIME.gt(overhaul),
        event=pl.when(TIME.eq(overhaul)).then(pl.lit("overhaul")),
    )
    after = model.predict(hot).filter(life=2).slice(2)
    assert set(after.select("health", "suspect").rows()) == {("critical", "Gear_Bear_Temp_Avg")}
