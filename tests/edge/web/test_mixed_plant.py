"""Turbofans with two components, and a pump that has never failed, on one page."""

import time

import pytest

import ruld
from ruld.domain.levels import AlertPolicy
from ruld.model.catalog import write_members
from tests.edge.web.plant import DAY, put_turbofan
from tests.edge.web.visitor import Visitor, add_user, words
from tests.support.kinds import TURBOFAN
from tests.support.machines import SETTINGS, machine, with_fault
from tests.support.stream import event, life_of

LEARNT_DAYS, HOT_FROM, DAYS = 90, 100, 110
LATE_TO_WEAR = {"alerts": AlertPolicy("rul_low", 2, 1, 1), "degrading_below": 2, "critical_below": 1}


def write_models(folder):
    put_turbofan(folder / "jet" / "components" / "rotor")
    put_turbofan(folder / "jet" / "components" / "seal", **LATE_TO_WEAR)
    write_members(folder / "jet", ["7"], TURBOFAN.spec.channels, ["rotor", "seal", "hose"])
    healthy = machine("P1", DAYS).head(24 * LEARNT_DAYS)
    ruld.train(healthy, folder / "pump", layout=ruld.Layout(none_failed=True, settings=SETTINGS))
    return folder


def run_hot_pump(plant, hours=slice(24 * LEARNT_DAYS, -3)):
    rows = with_fault(machine("P1", DAYS), 9, HOT_FROM).drop("engine")[hours].to_dicts()
    plant.stream.now = time.time()
    documents = [row | {"time": plant.stream.now - 3600 * (24 * DAYS - row["cycle"])} for row in rows]
    return plant.stream.send(*documents, engine="P1")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return write_models(tmp_path_factory.mktemp("models"))


@pytest.fixture
def plant(plant, models):
    plant.serve(models)
    return plant


@pytest.fixture
def planner(plant):
    add_user(plant)
    planner = Visitor(plant.port)
    planner.sign_in()
    return planner


def read(plant, path):
    return words(plant.get(path).body.decode())


def scores(plant):
    found = plant.json("/api/track-record")["scores"]
    return {(each["component"], each["life"]): each["result"] for each in found}


def test_one_list_has_every_kind_and_can_be_narrowed_to_one(plant):
    plant.run("7", 0, left=10)
    run_hot_pump(plant)
    assert plant.json("/api/engines")["kinds"] == ["jet", "pump"]
    [jet] = plant.json("/api/engines?kind=jet")["engines"]
    assert (jet["component"], [each["priority"] for each in jet["components"]]) == (
        "rotor",
        ["critical", "warning"],
    )
    assert "its rotor has about" in jet["reason"]
    assert "bearing_temp reads" in read(plant, "/?kind=pump") and "rotor" not in read(plant, "/?kind=pump")


def test_a_watched_machine_leads_with_its_suspect_until_that_is_accepted(plant, planner):
    last = run_hot_pump(plant).estimates[-1]
    page = read(plant, "/engines/P1")
    assert page.index("bearing_temp, against what was expected") < page.index("Anomaly, as published")
    assert f"reads {last['suspect_reads']:.1f}, where {last['suspect_expected']:.1f} was expected" in page
    assert "bearing_temp ↑" in page
    assert "New normal entered" in planner.enter("P1", event="accept")
    run_hot_pump(plant, slice(-3, None))
    record = plant.json("/api/track-record")
    assert (record["alerts"], record["accepted"], plant.engine("P1")["now"]["priority"]) == (1, 1, "ok")
    planner.enter("P1", undoes=plant.engine("P1")["log"][0]["id"])
    assert plant.engine("P1")["now"]["priority"] == "critical"


def test_an_entry_for_a_component_leaves_the_others_alone(plant, planner):
    plant.run("7", 0, left=10)
    assert "Choose one hose rotor seal The whole machine" in words(planner.ask("/engines/7").page)
    planner.enter("7", event="acknowledge")
    assert plant.engine("7")["now"]["acknowledged"]
    assert "Choose the component" in planner.enter("7", event="overhaul", component="")
    planner.enter("7", event="overhaul", component="seal")
    assert plant.engine("7")["now"]["priority"] == "critical"
    lives = [len(plant.engine("7", f"?component={part}")["lives"]) for part in ("rotor", "seal")]
    assert lives == [1, 2]
    assert "Overhaul" not in read(plant, "/engines/7?component=rotor")
    assert all("Overhaul" in read(plant, path) for path in ("/engines/7", "/engines/7?component=seal"))


def test_each_component_has_its_own_track_record(plant):
    plant.run("7", 0, ago=DAY)
    for part in ("rotor", "seal"):
        plant.stream.send(event("failure", len(life_of(0)), component=part))
    assert scores(plant) == {("rotor", 1): "in_time", ("seal", 1): "in_time"}
    leads = {each["component"]: each["lead"] for each in plant.json("/api/track-record")["scores"]}
    assert leads["seal"] < 15 < leads["rotor"]


def test_a_failure_that_names_no_component_counts_once(plant):
    plant.end("7", 0, "failure")
    record = plant.json("/api/track-record")
    assert (record["failures"], scores(plant)[None, 1]) == (1, "in_time")
    assert plant.engine("7")["now"]["reason"].startswith("It failed")


def test_a_component_with_no_model_is_judged_by_the_machines_own_alerts(plant):
    plant.run("7", 0, left=5)
    run_hot_pump(plant)
    for engine in ("7", "P1"):
        plant.stream.send(event("failure", id="1", component="bearing"), engine=engine)
    record = plant.json("/api/track-record")
    warned = {each["engine"]: each["lead"] is not None for each in record["scores"]}
    assert (record["failures"], record["coverage"], warned) == (2, None, {"7": False, "P1": True})
