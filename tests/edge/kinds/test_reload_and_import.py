import shutil

import polars as pl
import pytest

import ruld
from ruld.demo.machines import TRANSFORMER, TURBINE
from ruld.model.bundle import SHIPPED, WEIGHTS, load_bundle, write_bundle
from ruld.model.bundle import TestVectors as Vectors
from ruld.store.journal import JournalReader
from tests.support.kinds import Gateway, channels, hourly, put
from tests.support.stream import life_of
from tests.support.tables import parse, run


def spoil(folder):
    """Its files are sound, but its graph does not give its test vectors."""
    bundle = load_bundle(folder)
    vectors, graph = Vectors(bundle.vectors.inputs, bundle.vectors.expected + 50), bundle.onnx + b"\x32\x01!"
    write_bundle(folder, "spoilt", bundle.spec, graph, (folder / WEIGHTS).read_bytes(), vectors, {})


def test_a_reload_sends_nothing_of_the_kinds_that_it_leaves_alone(plant, tmp_path):
    gateway = Gateway(tmp_path, "")
    for engine, prefix in (("P1", "flow"), ("P2", "flow"), ("F1", "air")):
        gateway.wear_out(engine, prefix)
    put(plant / "pump", "flow", failure_cost=3)
    spoil(plant / "fan")
    sent = gateway.reload()
    assert {message.topic for message in sent.messages} == {"engines/P1/rul"}
    assert list(gateway.model.errors) == ["fan"]
    assert gateway.send({"cycle": len(life_of(0)) - 4}, engine="F1").estimates[0]["model"].startswith("air")


@pytest.mark.parametrize(
    ("engine", "prefix", "folder", "topic"),
    [("P1", "flow", "pump", "alert"), ("F1", "air", "fan/components/belt", "components/belt/alert")],
)
def test_at_a_start_a_bad_graph_leaves_its_own_engines_blind_and_serves_the_rest(
    plant, tmp_path, engine, prefix, folder, topic
):
    gateway = Gateway(tmp_path, "")
    gateway.wear_out(engine, prefix)
    gateway.journal.close()
    spoil(plant / folder)
    gateway = Gateway(tmp_path, "")
    gateway.connect()
    alert = gateway.all.retained(topic, engine)
    assert (alert["level"], alert["blind"]) == ("critical", True)
    assert "is unusable" in alert["blind_reason"]
    assert gateway.wear_out("P2", "flow").alerts[-1]["level"] == "critical"


def test_a_damaged_component_keeps_its_level_and_the_others_of_its_kind_are_served(plant, tmp_path):
    put(plant / "fan/components/motor", "air")
    gateway = Gateway(tmp_path, "")
    gateway.wear_out("F1", "air")
    gateway.journal.close()
    (plant / "fan/components/belt/tables.json").write_text("cut")
    gateway = Gateway(tmp_path, "")
    gateway.connect()
    gateway.wear_out("F2", "air")
    for engine, level in (("F1", "critical"), ("F2", "warning")):
        belt, motor = (gateway.all.retained(f"components/{name}/alert", engine) for name in ("belt", "motor"))
        assert (belt["level"], belt["blind"]) == (level, True) and "tables.json" in belt["blind_reason"]
        assert (motor["level"], motor["blind"]) == ("critical", False)


def test_the_repair_of_a_component_ends_the_machines_anomaly_as_predict_says(tmp_path):
    (listed := tmp_path / "list.csv").write_text("engine,cycle,component\nWT1,100,bearing\n")
    history, later = (
        hourly(TURBINE, 1, *each).with_columns(cycle=pl.int_range(1, each[0] + 1)).drop("time")
        for each in ((600, 0), (140, 1))
    )
    layout = ruld.Layout(failures=listed, settings=TURBINE.settings)
    model = ruld.train(history, tmp_path / "models", layout=layout, by_component=True, quiet=True)
    later = later.with_columns(pl.col("bearing_temp") + 20 * pl.col("cycle").is_between(70, 100))
    gateway, rows = Gateway(tmp_path, ""), later.drop("engine").to_dicts()
    assert gateway.send(*rows[:100], engine="WT1").retained("alert", "WT1")["level"] == "critical"
    gateway.send({"event": "overhaul", "cycle": 100, "component": "bearing"}, engine="WT1")
    sent = gateway.send(*rows[100:], engine="WT1")
    assert gateway.all.retained("alert", "WT1")["level"] == "ok"
    assert {each["health"] for each in sent.estimates} == {"normal"}
    predicted = model.predict(later, layout=ruld.Layout(overhauls=listed))[100:]
    assert predicted["life", "anomaly"].rows() == [(each["life"], each["anomaly"]) for each in sent.estimates]


@pytest.fixture
def mixed(tmp_path):
    table = pl.concat([hourly(TURBINE, 1, 200), hourly(TRANSFORMER, 2, 200)], how="diagonal")
    table.write_csv(tmp_path / "plant.csv")
    ruld.train(table, tmp_path / "models", layout=ruld.Layout(none_failed=True), quiet=True)
    return tmp_path / "plant.csv"


def test_shared_bounds_in_cycles_pass_over_a_kind_that_has_no_remaining_life(mixed, tmp_path):
    shutil.copytree(SHIPPED, tmp_path / "models" / "turbofan")
    Gateway(tmp_path, "[alerts]\nwarning = 70\ncritical = 40").journal.close()
    with pytest.raises(ruld.UserError, match="kind TX: this bundle alerts on anomaly"):
        Gateway(tmp_path, "[kinds.TX.alerts]\nwarning = 70\ncritical = 40")


@pytest.mark.parametrize("has_models", [True, False])
def test_a_mixed_table_is_imported_kind_by_kind_and_predicted_from_the_journal(mixed, tmp_path, has_models):
    model = ("--model", tmp_path / "models")
    run("import", mixed, "--every", "row", "--state-dir", tmp_path / "state", *model * has_models)
    with JournalReader(tmp_path / "state") as journal:
        assert set(journal.story("TX2").lives[0].readings[0].names) == set(TRANSFORMER.channels)
    predicted = parse(run("predict", mixed, *model))
    assert parse(run("predict", tmp_path / "state", *model)) == predicted
    gateway = Gateway(tmp_path, "")
    gateway.connect()
    last = gateway.all.retained("rul", "WT1")
    assert (last["kind"], last["anomaly"]) == ("WT", float(predicted[-1]["anomaly"]))


def test_a_list_of_components_is_imported_as_their_events(plant, tmp_path):
    tables = [
        pl.DataFrame(life_of(0)[:60], channels(prefix), orient="row").with_columns(
            engine=pl.lit(engine), cycle=pl.int_range(1, 61)
        )
        for engine, prefix in (("F1", "air"), ("P1", "flow"))
    ]
    pl.concat(tables, how="diagonal").write_csv(table := tmp_path / "plant.csv")
    (listed := tmp_path / "list.csv").write_text("engine,cycle,component\nF1,20,Belt\nP1,30,seal\n")
    options = ("--model", plant, "--failures", listed)
    run("import", table, "--state-dir", tmp_path / "state", *options)
    gateway = Gateway(tmp_path, "")
    gateway.connect()
    lives = {(each["engine"], each["component"]): each["life"] for each in gateway.all.estimates}
    assert (lives["F1", "belt"], lives["P1", None]) == (2, 2)
    assert parse(run("predict", tmp_path / "state", "--model", plant))[-1]["life"] == "2"
    without_times = [
        [{**row, "time": ""} for row in parse(run("predict", *source))]
        for source in ((table, *options), (tmp_path / "state", "--model", plant))
    ]
    assert without_times[0] == without_times[1]
