import json
import logging
import shutil
from datetime import timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ruld
from ruld.demo.machines import TRANSFORMER, TURBINE
from ruld.model.bundle import SHIPPED
from ruld.model.catalog import read_catalog
from ruld.tables import read_kinds
from tests.support.kinds import START, TURBOFAN, hourly
from tests.support.tables import life_rows, parse, run

HOURS = 400
TURBINES = pl.concat(hourly(TURBINE, number, HOURS) for number in (1, 2))
TRANSFORMERS = pl.concat(hourly(TRANSFORMER, number, HOURS) for number in (3, 4))
MIXED = pl.concat([TURBINES, TRANSFORMERS], how="diagonal").sort("time")
OPTIONS = ("--none-failed", "--settings", "power,current,ambient")


def saved(folder, table, name="plant.csv"):
    table.write_csv(folder / name)
    return folder / name


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    return folder / "model", run("train", saved(folder, MIXED), *OPTIONS, "--out", folder / "model")


@pytest.mark.parametrize(("kind", "table"), [(TURBINE, TURBINES), (TRANSFORMER, TRANSFORMERS)])
def test_each_kind_gets_the_answers_that_it_would_have_had_alone(trained, tmp_path, kind, table):
    alone = ruld.train(table, tmp_path, layout=ruld.Layout(none_failed=True, settings=kind.settings))
    together = ruld.load_model(trained[0]).predict(MIXED).filter(kind=kind.prefix)
    assert_frame_equal(together.drop("kind", "model"), alone.predict(table).drop("kind", "model"))


@pytest.mark.parametrize("form", ["files", "long"])
def test_the_kinds_may_come_in_separate_files_or_in_a_long_table(trained, tmp_path, form):
    files = [saved(tmp_path, TURBINES, "a.csv"), saved(tmp_path, TRANSFORMERS, "b.csv")]
    if form == "long":
        long = MIXED.unpivot(index=["engine", "time"], variable_name="tag").drop_nulls()
        files = [saved(tmp_path, long), "--every", "1h"]
    run("train", *files, *OPTIONS, "--out", tmp_path / "model")
    kinds = read_catalog(tmp_path / "model").kinds
    assert {name: (kind.engines, set(kind.needed)) for name, kind in kinds.items()} == {
        "WT": ({"WT1", "WT2"}, set(TURBINE.channels)),
        "TX": ({"TX3", "TX4"}, set(TRANSFORMER.channels)),
    }


def test_training_says_what_it_found_and_which_named_columns_a_kind_lacks(trained):
    assert "Found     TX: TX3, TX4, with " in trained[1]
    assert "Lacks     power, which --settings" in trained[1]


def test_a_list_of_unhealthy_periods_may_name_the_engines_of_one_kind_only(trained, tmp_path, caplog):
    (periods := tmp_path / "periods.csv").write_text("engine,start,end\nTX3,2025-01-02,2025-01-04\n")
    run("train", saved(tmp_path, MIXED), *OPTIONS, "--unhealthy", periods, "--out", tmp_path / "model")
    ours, usual = (read_catalog(folder).kinds for folder in (tmp_path / "model", trained[0]))
    assert [name for name in ours if ours[name].fingerprint != usual[name].fingerprint] == ["TX"]
    assert "has no engine" not in caplog.text


def test_a_dead_sensor_or_a_column_that_is_not_read_makes_no_kind():
    table = pl.concat(hourly(TURBINE, number, 30) for number in (1, 2, 3))
    is_first = pl.col("engine") == "WT1"
    dead = table.with_columns(bearing_temp=pl.when(~is_first).then("bearing_temp"))
    extra = table.with_columns(yaw=pl.when(is_first).then("power"))
    assert len(read_kinds(dead, ruld.Layout())) == 1
    assert len(read_kinds(extra, ruld.Layout())) == 2
    assert len(read_kinds(extra, ruld.Layout(sensors=("bearing_temp",)))) == 1


@pytest.mark.parametrize(("count", "engine", "kinds"), [(10, "WT99", 1), (9, "WT99", 2), (10, "FAN1", 2)])
def test_a_few_engines_with_nothing_of_their_own_stay_in_a_far_larger_kind(count, engine, kinds):
    few = hourly(TURBINE, 99, 30).select("time", "bearing_temp", engine=pl.lit(engine))
    table = pl.concat([*(hourly(TURBINE, number, 30) for number in range(count)), few], how="diagonal")
    assert len(read_kinds(table, ruld.Layout())) == kinds


def test_a_column_that_no_kind_has_is_refused(tmp_path):
    with pytest.raises(ruld.UserError, match="no column 'wind'"):
        run("train", saved(tmp_path, MIXED), "--none-failed", "--settings", "wind", "--out", tmp_path / "m")


def test_hot_oil_is_critical_and_a_new_machine_gets_the_kind_whose_channels_it_has(trained):
    hot = hourly(TRANSFORMER, 3, 60, seed=1).with_columns(pl.col("oil_temp") + 100)
    table = pl.concat([hot, hourly(TURBINE, 9, 60)], how="diagonal")
    last = ruld.load_model(trained[0]).predict(table).group_by("engine").last().sort("engine")
    assert last.select("kind", "health").rows() == [("TX", "critical"), ("WT", "normal")]
    assert last["suspect"][0] == "oil_temp"


def test_an_engine_of_no_kind_is_recorded_and_the_user_is_told(trained, caplog):
    fan = hourly(TURBINE, 5, 30).select("time", engine=pl.lit("fan"), flow="power")
    model = ruld.load_model(trained[0])
    with caplog.at_level(logging.WARNING):
        rows = model.predict(pl.concat([TURBINES, fan], how="diagonal")).filter(engine="fan")
    assert rows.select("health", "flags").rows() == [("unknown", "recording")] * 30
    assert "'fan' gets no estimate: no model was trained on its channels" in caplog.text
    with pytest.raises(ruld.UserError, match="'fan' gets no estimate"):
        model.predict(fan)


def test_a_kind_with_too_little_history_is_named_and_costs_the_others_nothing(tmp_path):
    table = pl.concat([TURBINES, hourly(TRANSFORMER, 3, 5)], how="diagonal")
    with pytest.raises(ruld.UserError, match=r"kind TX \(TX3\) got no model: too little history"):
        run("train", saved(tmp_path, table), *OPTIONS, "--out", tmp_path / "model")
    assert list(read_catalog(tmp_path / "model").kinds) == ["WT"]


def test_a_kind_column_parts_machines_with_the_same_channels_and_replaces_an_older_model(trained, tmp_path):
    shutil.copytree(trained[0], out := tmp_path / "model")
    names = {"WT1": "=on/shore", "WT2": "offshore"}
    table = saved(tmp_path, TURBINES.with_columns(site=pl.col("engine").replace(names)))
    said = run("train", table, "--none-failed", "--kind-column", "site", "--out", out)
    assert read_catalog(out).kinds.keys() == {"TX", *names.values()}
    assert "Replaced  the older kind WT" in said
    rows = parse(run("predict", table, "--model", out))
    assert {row["engine"]: row["kind"] for row in rows} == {"WT1": "'=on/shore", "WT2": "offshore"}


def test_one_folder_may_be_trained_into_as_one_kind_and_as_several(trained, tmp_path):
    for table, kinds in ((TURBINES, {"default"}), (MIXED, {"TX", "WT"}), (TURBINES, {"default"})):
        model = ruld.train(table, tmp_path, layout=ruld.Layout(none_failed=True), quiet=True)
        assert model.kinds.keys() == kinds


def test_the_daemons_config_names_the_kinds_and_gives_each_its_tags_and_cycles(tmp_path):
    (config := tmp_path / "ruld.toml").write_text(
        "model = 'model'\ncycles.every = '1h'\n[kinds.transformer]\n"
        "engines = 'TX*'\ncycles.every = '2h'\nfeed.tags.oil_temp = 'oil'"
    )
    table, options = saved(tmp_path, MIXED), ("--feed-config", config)
    run("train", table, "--none-failed", *options, "--out", tmp_path / "model")
    assert "oil" in read_catalog(tmp_path / "model").kinds["transformer"].needed
    rows = pl.DataFrame(parse(run("predict", table, "--config", config, *options)))
    assert dict(rows["kind"].value_counts().rows()) == {"WT": 2 * HOURS, "transformer": HOURS}


@pytest.fixture
def with_turbofans(trained, tmp_path):
    """A folder that a user put together: each kind's tables are written in a way of their own."""
    shutil.copytree(trained[0], tmp_path / "model")
    shutil.copytree(SHIPPED, tmp_path / "model" / "turbofan")
    lives = (life_rows(TURBOFAN.spec, f"E{seed}", seed, None, outcome="failed") for seed in (1, 2))
    turbofans = saved(tmp_path, pl.concat(map(pl.DataFrame, lives)), "turbofans.csv")
    return tmp_path / "model", turbofans, saved(tmp_path, MIXED.with_columns(outcome=pl.lit("running")))


def test_kinds_with_and_without_remaining_life_share_one_table_of_estimates(with_turbofans):
    model, turbofans, others = with_turbofans
    rows = ruld.load_model(model).predict([turbofans, others])
    assert_frame_equal(
        rows.filter(kind="turbofan").drop("kind"), ruld.load_model().predict(turbofans).drop("kind")
    )
    assert rows.filter(kind="TX")["risk_30"].null_count() == 2 * HOURS


def test_evaluate_scores_each_kind_as_it_would_alone(with_turbofans):
    model, turbofans, others = with_turbofans
    parts = json.loads(run("evaluate", turbofans, others, "--model", model, "--json"))["parts"]
    assert [part.pop("kind") for part in parts] == ["TX", "WT", "turbofan"]
    assert parts[-1] == {"component": None, **json.loads(run("evaluate", turbofans, "--json"))}


def failure_list(folder, components):
    times = [START + timedelta(hours=HOURS - 50 - at) for at in range(len(components))]
    return saved(folder, pl.DataFrame({"engine": "WT1", "time": times, "component": components}), "list.csv")


def test_a_component_with_too_few_failures_is_said_to_be_so_and_the_machine_is_watched(tmp_path, caplog):
    table, out = saved(tmp_path, TURBINES), tmp_path / "model"
    said = run(
        "train", table, "--failures", failure_list(tmp_path, ["gearbox"]), "--by-component", "--out", out
    )
    assert "gearbox: too few failures for remaining life: 1, and it takes 5" in said
    [kind] = read_catalog(out).kinds.values()
    assert (list(kind.parts), kind.components) == ([None], ("gearbox",))
    rows = parse(
        run("predict", table, "--model", out, "--failures", failure_list(tmp_path, ["Gearbox", "hub"]))
    )
    assert {(row["life"], row["component"]) for row in rows} == {("1", ""), ("2", "")}
    assert "name the component 'hub' of engine" in caplog.text


@pytest.mark.parametrize(
    ("components", "cause"),
    [([f"part {n}" for n in range(33)], "limit of 32 components"), (["I/O card"], "part of a topic")],
)
def test_components_that_cannot_be_served_are_refused_before_training(tmp_path, components, cause):
    options = ("--failures", failure_list(tmp_path, components), "--by-component", "--out", tmp_path / "m")
    with pytest.raises(ruld.UserError, match=cause):
        run("train", saved(tmp_path, TURBINES), *options)
    assert not (tmp_path / "m").exists()
