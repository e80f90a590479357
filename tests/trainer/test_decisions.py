"""What the trainer decides before it trains."""

from dataclasses import fields
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from ruld.config_sources import load_layers
from ruld.errors import UserError
from ruld.tables import Layout
from ruld.training.settings import TrainingSettings
from ruld_trainer import pipeline
from tests.support.pumps import LAST, NUMBER
from tests.support.tables import run


@pytest.fixture
def plan(tmp_path):
    def planned(table, **settings):
        table.write_csv(file := tmp_path / "pumps.csv")
        usual = {"engine_column": "pump", "settings": "load,ambient", "all_failed": True}
        return pipeline.plan([file], TrainingSettings(**usual | settings))

    return planned


def test_regimes_dead_sensors_and_the_scale_come_from_the_data(plan, pumps):
    decided = plan(pumps)
    spec = decided.spec
    np.testing.assert_allclose(spec.regimes.centroids[:, 0], (200, 450, 900), atol=1)
    assert spec.sensors == ("vibration", "pressure", "bearing", "current")
    assert decided.unused == {"voltage": "constant"} and spec.inputs[-1] == "voltage"
    assert decided.share_before > 0.9 and decided.share_after < 0.05
    assert spec.critical_below < spec.degrading_below < spec.rul_cap
    assert 50 <= spec.rul_cap <= 70


def test_regimes_that_no_setting_explains_are_refused(plan, pumps):
    with pytest.raises(UserError, match="--settings"):
        plan(pumps.drop("load"), settings="ambient")


@pytest.mark.parametrize(("subset", "regimes"), [("FD001", 1), ("FD002", 6)])
def test_nasas_regimes_and_sensors(cmapss, subset, regimes):
    decided = pipeline.plan([cmapss / f"train_{subset}.txt"], TrainingSettings())
    spec = decided.spec
    assert (len(spec.regimes.centroids), len(spec.channels), spec.rul_cap) == (regimes, 17, 125)
    assert {"sensor_1", "sensor_5", "sensor_18", "sensor_19"} <= set(spec.constants.names)
    assert decided.share_after < 0.05


@pytest.mark.parametrize(
    "leak",
    [LAST - pl.col("cycle"), (LAST - pl.col("cycle")).clip(0, 40) * 1.5, pl.col("cycle") / LAST, LAST * 24],
    ids=["cycles left", "capped hours left", "share of life", "length"],
)
def test_a_feature_that_gives_away_the_label_is_refused(plan, pumps, leak):
    with pytest.raises(UserError, match="'x7' gives away the label"):
        plan(pumps.with_columns(x7=leak))
    assert plan(pumps.with_columns(x7=leak), ignore="x7").unused["x7"] == "ignored"


def test_conditions_that_nobody_named_are_found(plan, pumps):
    decided = plan(pumps.drop("ambient"), settings=None)
    assert (decided.spec.settings, len(decided.spec.regimes.centroids)) == (("load",), 3)


def test_wear_that_is_nearly_proportional_to_the_life_left_is_no_leak(plan, pumps):
    noise = np.random.default_rng(0).normal(0, 1, len(pumps))
    assert "x7" in plan(pumps.with_columns(x7=LAST - pl.col("cycle") + noise)).spec.sensors


def test_a_fixed_column_becomes_an_attribute_and_a_rare_count_stays_a_sensor(plan, pumps):
    spec = plan(pumps.with_columns(size=NUMBER % 3, chips=((NUMBER == 4) & (pl.col("cycle") > 50)) * 1)).spec
    assert spec.attributes == ("size",) and "chips" in spec.sensors


def test_no_engine_is_guessed_to_have_failed(plan, pumps):
    with pytest.raises(UserError, match=r"outcome.*--rul-column.*train_FD001.*--all-failed"):
        plan(pumps, all_failed=False)


def failing(pumps, count):
    failed = pl.col("pump") < f"P{count:03}"
    return pumps.with_columns(outcome=pl.when(failed).then(pl.lit("failed")).otherwise(pl.lit("preventive")))


def test_lives_that_did_not_fail_are_censored(plan, pumps):
    decided = plan(failing(pumps, 10), all_failed=False)
    assert (len(decided.spec.failure_ages), len(decided.spec.censored_ages)) == (10, 20)


def test_an_engines_lives_share_a_fold(plan, pumps):
    decided = plan(pumps.with_columns(pump=NUMBER // 2, life=NUMBER % 2 + 1))
    assert len(decided.runs) == 30
    assert len({(each.engine, each.fold) for each in decided.runs}) == 15
    assert len({each.fold for each in decided.runs}) == 5


def test_two_machines_with_many_failures_each_are_enough(plan, pumps):
    decided = plan(pumps.with_columns(pump=NUMBER // 15, life=NUMBER % 15 + 1))
    assert len({each.fold for each in decided.runs}) == 5


def test_every_table_option_is_a_training_setting():
    assert {field.name for field in fields(Layout)} <= set(TrainingSettings.model_fields)


@pytest.mark.parametrize("name", ["train-cmapss", "train-batteries"])
def test_the_example_configs_load(name):
    assert load_layers(TrainingSettings, Path("configs") / f"{name}.toml", {}).name in ("cmapss", "cells")


def test_mistakes_are_named_before_any_training(pumps, tmp_path):
    pumps.write_csv(file := tmp_path / "pumps.csv")
    (config := tmp_path / "train.toml").write_text("rul_kap = 3")
    usual = ("train", file, "--engine-column", "pump", "--all-failed", "--out")
    with pytest.raises(UserError, match="rul_kap"):
        run(*usual, tmp_path / "out", "--config", config)
    with pytest.raises(UserError, match="is a file"):
        run(*usual, file / "out")
    with pytest.raises(UserError, match="lod"):
        run(*usual, tmp_path / "out", "--settings", "lod")


def overhauled_unrecorded(pumps, pairs):
    """The first pumps go on, under the same counter, with the next one's life."""
    pumps = pumps.with_columns(pump=pl.when(2 * pairs > NUMBER).then(NUMBER // 2 * 2).otherwise(NUMBER))
    return pumps.with_columns(cycle=pl.int_range(1, pl.len() + 1).over("pump"))


def test_wear_before_an_unrecorded_overhaul_is_not_learnt_as_far_from_failure(plan, pumps):
    assert plan(pumps).renewed == []
    decided = plan(overhauled_unrecorded(pumps, 1))
    (renewed,) = decided.renewed
    assert (renewed.engine[1], renewed.cycles[0]) == ("0", len(pumps.filter(pump="P000")) + 1)
    assert len(decided.runs[0].cycles) == len(pumps.filter(pump="P001"))


def test_where_many_fail_with_no_sign_a_count_that_clears_is_no_overhaul(plan, pumps):
    left = LAST - pl.col("cycle")
    counted = pl.when(NUMBER == 0).then(left.is_between(20, 35)).otherwise((NUMBER % 3 > 0) & (left < 10))
    decided = plan(pumps.select("pump", "cycle", count=8 * counted), settings=None)
    assert decided.renewed == []


def test_a_fleet_that_often_recovers_is_left_whole(plan, pumps):
    assert plan(overhauled_unrecorded(pumps, 10)).renewed == []
