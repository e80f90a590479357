"""What the fleet's page and an engine's page say, where they once said something untrue."""

import json
import re
import time
from datetime import date, timedelta

import pytest

from ruld.views.status import seconds
from tests.edge.web.plant import DAY, serving
from tests.edge.web.visitor import words
from tests.support.stream import event, life_of, reading


def read(plant, path="/engines/7"):
    return words(plant.get(path).body.decode())


def on_the_shutdown_list(plant, days):
    return plant.json(f"/api/engines?before={date.today() + timedelta(days)}")["total"] == 1


def test_every_view_gives_the_same_reason_as_of_now(fleet):
    now = fleet.engine("worn")["now"]
    assert re.fullmatch(
        rf"Critical since \d+ \w+[ \d]*: it has about {now['rul']:.0f} cycles left, and may fail from .*\.",
        now["reason"],
    )
    assert all(now["reason"] in read(fleet, path) for path in ("/", "/engines/worn", "/engines.csv"))
    assert "rul_low" not in read(fleet, "/") + read(fleet, "/engines/worn")


def test_a_critical_engine_that_was_last_heard_long_ago_is_overdue(plant):
    plant.run("7", 0, left=20, ago=40 * DAY)
    plant.settle()
    assert plant.engine("7")["now"]["overdue"] and on_the_shutdown_list(plant, 0)
    for path in ("/", "/engines/7"):
        assert "Overdue since" in read(plant, path) and "days left" not in read(plant, path)


def test_a_clock_that_is_a_year_ahead_keeps_no_engine_off_the_shutdown_list(plant):
    plant.run("7", 0, left=10, ago=-365 * DAY)
    assert on_the_shutdown_list(plant, 7)


def test_an_engine_that_went_silent_and_came_back_is_critical_since_when_it_began(plant):
    plant.run("7", 0, left=10, ago=30 * DAY)
    since = plant.engine("7")["now"]["since"]
    plant.settle()
    assert plant.engine("7")["now"]["alert"]["stale"]
    plant.go_on("7", 0, len(life_of(0)) - 9, left=8)
    now = plant.engine("7")["now"]
    assert (now["silent"], now["since"]) == (False, since)


def test_any_cycle_can_be_read_out_zoomed_to_and_found_in_the_table(plant):
    plant.stream.now = time.time()
    sent = plant.stream.send([reading(cycle, row=cycle // 10) for cycle in range(1, 1501)]).estimates[309]

    def read_out(query):
        page = plant.get(f"/engines/7{query}").body.decode()
        return [text for _, _, text in json.loads(re.search("data-readouts='(.*?)'", page)[1])]

    assert "leave out some readings" in read(plant)
    zoomed = read_out("?from=1&to=350")
    assert [int(re.match(r"Cycle (\d+),", text)[1]) for text in zoomed] == list(range(1, 351))
    assert f"({sent['rul_low']:.0f} to {sent['rul_high']:.0f})" in zoomed[309]
    assert read_out("?from=350&to=1") == zoomed
    table = read(plant, "/engines/7?table=true&to=350")
    assert re.search(rf" 310 {sent['rul']:.0f}\+? {sent['rul_low']:.0f} to {sent['rul_high']:.0f} ", table)
    assert "1,401 to 1,500 of 1,500" in read(plant, "/engines/7?table=true&offset=9999")


def test_a_sensors_change_has_one_size_on_the_page(fleet):
    page = read(fleet, "/engines/worn")
    for driver in fleet.engine("worn")["now"]["alert"]["sensors"]:
        assert len(re.findall(rf"(?i){driver['label']} [↑↓ ]*(up|down) (by )?\d", page)) <= 1
    assert re.search(r"↑ Up by \d", page)


def test_a_replaced_sensors_offset_is_not_shown_as_wear(plant):
    def offset(cycle):
        return {"sensor_4": reading(cycle)["sensor_4"] + 12} if cycle >= 30 else {}

    def is_moved():
        sensors = {each["sensor"]: each for each in plant.engine("7")["sensors"]}
        return "sensor_4" in sensors and sensors["sensor_4"]["recent"] > sensors["sensor_4"]["healthy_high"]

    plant.run("7", 0, left=len(life_of(0)) - 70, change=offset)
    assert is_moved()
    plant.stream.send(event("sensor_replaced", 30, sensor="sensor_4"))
    assert not is_moved()


@pytest.mark.parametrize("helped", [False, True])
def test_after_an_overhaul_that_changed_nothing_the_sensors_are_out_of_their_band(plant, helped):
    worn_from = len(life_of(0)) - 40
    plant.end("7", 0, "overhaul", left=40, ago=30 * DAY)
    row = (lambda cycle: cycle) if helped else (lambda cycle: worn_from + cycle // 4)
    plant.run("7", 0, left=len(life_of(0)) - 35, change=lambda cycle: reading(cycle, row=row(cycle)))
    first = plant.engine("7")["sensors"][0]
    assert (first["healthy_low"] < first["recent"] < first["healthy_high"]) == helped


def test_the_page_gives_the_users_own_anomaly_bound(tmp_path):
    with serving(tmp_path, alerts={"anomaly_warning": 2}) as plant:
        plant.run("7", 0, left=150)
        assert "A warning begins at 2 " in read(plant)


def test_one_reading_is_a_table_and_no_chart(plant):
    plant.run("7", 0, left=len(life_of(0)) - 1)
    assert b'class="plot"' not in plant.get("/engines/7").body
    assert "1 to 1 of 1" in read(plant)


def test_a_retired_engine_has_no_next_life(plant):
    plant.end("7", 0, "retire", left=100, ago=60)
    assert [each["outcome"] for each in plant.engine("7")["lives"]] == ["preventive"]
    assert "7 Retired" in read(plant) and "running" not in read(plant)


def test_a_retired_engines_sensors_are_still_adjusted_by_its_model(plant):
    plant.run("7", 0, left=100)
    in_service = plant.engine("7")["sensors"]
    plant.stream.send(event("retire"))
    assert plant.engine("7")["sensors"] == in_service
    assert "A warning begins" in read(plant)


def test_a_bad_address_is_explained_in_plain_words(fleet):
    assert "life must be a whole number." in read(fleet, "/engines/worn?life=abc")
    assert "has no component 'fan'" in read(fleet, "/engines/worn?component=fan")


def test_an_acknowledgement_that_found_no_alert_is_listed_as_changing_nothing(plant):
    plant.run("7", 0, left=150, ago=DAY)
    plant.stream.send(event("acknowledge", by="kim", id="1"))
    plant.go_on("7", 0, len(life_of(0)) - 149, left=10)
    plant.stream.send(event("acknowledge", by="kim", id="2"))
    assert [each["result"] for each in plant.engine("7")["log"]] == ["unused", "applied"]


@pytest.mark.parametrize("kind", ["failure", "overhaul"])
@pytest.mark.parametrize(("cycle", "days_ago"), [(len(life_of(0)), 9), (None, 0)])
def test_an_ending_is_dated_by_its_cycle_or_else_by_its_entry(plant, kind, cycle, days_ago):
    plant.run("7", 0, ago=9 * DAY)
    plant.stream.send({"event": kind, "id": "1"} if cycle is None else event(kind, cycle))
    when = time.time() - days_ago * DAY
    assert seconds(plant.engine("7")["now"]["since"]) == pytest.approx(when, abs=600)
    logged = re.search(rf"{kind.title()} Cycle \d+ (\S+)", words(plant.get("/engines/7").body.decode()))
    assert logged[1] in {time.strftime("%Y-%m-%d", time.gmtime(when + each)) for each in (0, -600)}
