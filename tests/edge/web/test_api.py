import csv
import dataclasses
import gzip
import io
import json
import re
import time
from datetime import date, timedelta
from urllib.parse import quote

import pytest

from ruld.domain.levels import ON_ANOMALY
from ruld.views import pacing
from tests.edge.web.plant import DAY, ODD_ID, put_turbofan, serving
from tests.support.manual import examples
from tests.support.stream import event, life_of, reading, shipped


def listed(plant, query=""):
    return [each["engine"] for each in plant.json(f"/api/engines?{query}")["engines"]]


def test_the_fleet_is_worst_first_and_each_engine_is_as_published(fleet):
    answer = fleet.json("/api/engines")
    priorities = [each["priority"] for each in answer["engines"]]
    assert priorities == ["critical", "unknown", "warning", "silent", "ok", "ok", "recording"]
    assert (answer["total"], answer["next_offset"], answer["counts"]["ok"]) == (7, None, 2)
    for each in answer["engines"]:
        published = fleet.stream.all.retained("rul", each["engine"])
        assert published.pop("reason", "") in each["reason"]
        assert published.items() <= each.items()
        assert each["alert"] == fleet.stream.all.retained("alert", each["engine"])


def test_pages_of_the_list_join_up(fleet):
    engines, offset = [], 0
    while offset is not None:
        answer = fleet.json(f"/api/engines?limit=3&offset={offset}")
        engines, offset = engines + [each["engine"] for each in answer["engines"]], answer["next_offset"]
    assert engines == listed(fleet)


def test_search_filter_and_sort(fleet):
    assert listed(fleet, "q=WOR") == ["worn"]
    assert listed(fleet, f"q={quote('É?&')}") == [ODD_ID]
    assert listed(fleet, "q=unknown_regime") == ["blind"]
    assert listed(fleet, "priority=silent&q=&before=") == ["quiet"]
    assert listed(fleet, "sort=engine&reverse=true")[:2] == ["worn", "warned"]
    assert listed(fleet, "sort=last_seen")[0] == "quiet"
    for figure in ("rul", "days_left"):
        assert listed(fleet, f"sort={figure}")[:4] == ["blind", "quiet", "worn", "warned"]
    [path] = re.findall(r"9478(/[^']*)", "".join(examples("docs/monitoring.md", "sh")).replace("9478:", ""))
    assert [each["engine"] for each in fleet.json(path)["engines"]] == ["worn"]


def test_what_may_fail_by_a_date_never_rules_out_an_engine_that_is_unseen(fleet):
    def by(days):
        return listed(fleet, f"before={date.today() + timedelta(days)}")

    assert by(9) == ["worn", "blind", "quiet"]
    assert by(30) == ["worn", "blind", "warned", "quiet"]
    assert len(by(3000)) == 6


@pytest.mark.parametrize(
    "query", ["limit=0", "limit=10001", "offset=-1", "before=soon", "sort=x", "priority=x"]
)
def test_a_bad_choice_is_named(fleet, query):
    response = fleet.get(f"/api/engines?{query}")
    assert response.status == 400
    assert query.partition("=")[0] in json.loads(response.body)["error"]
    assert fleet.get(f"/?{query}").status == 400


@pytest.mark.parametrize(
    "path", ["/engines/nobody", "/api/engines/%ff%00", "/engines/worn?life=9", "/api/x", "/static/../app.py"]
)
def test_what_is_not_there(fleet, path):
    assert fleet.get(path).status == 404


def test_an_engine_has_its_open_life_as_published_and_all_its_past(fleet):
    answer = fleet.engine("worn")
    assert answer["estimates"] == fleet.sent["worn"].estimates
    assert [(life["number"], life["outcome"]) for life in answer["lives"]] == [(1, "failed"), (2, "running")]
    assert [(each["life"], each["event"], each["cycle"]) for each in answer["events"]] == [
        (1, "failure", len(life_of(11)))
    ]
    assert answer["alerts"] == [each for each in fleet.stream.all.alerts if each["engine"] == "worn"]
    assert len(fleet.engine("worn", "?life=1")["estimates"]) == len(life_of(11))
    assert fleet.engine(ODD_ID)["now"]["engine"] == ODD_ID


def test_the_sensors_that_moved_are_the_alerts_and_in_their_own_units(fleet):
    answer, spec = fleet.engine("worn"), shipped()[0].spec
    drivers = answer["now"]["alert"]["sensors"]
    assert [each["sensor"] for each in answer["sensors"]][: len(drivers)] == [
        each["sensor"] for each in drivers
    ]
    first = answer["sensors"][0]
    assert not first["healthy_low"] <= first["recent"] <= first["healthy_high"]
    assert (first["recent"] > first["healthy_high"]) == (drivers[0]["direction"] == "up")
    sent_when_new = life_of(0)[:30, spec.channels.index(first["sensor"])]
    assert ((first["healthy_low"] < sent_when_new) & (sent_when_new < first["healthy_high"])).any()
    assert all(
        each["healthy_low"] < each["recent"] < each["healthy_high"] for each in fleet.engine("017")["sensors"]
    )
    assert fleet.engine("pump")["sensors"][0]["sensor"] == "vibration"


def test_an_engine_that_was_first_seen_worn_is_not_its_own_measure_of_health(plant):
    plant.run("late", 0, left=2, first=len(life_of(0)) - 20)
    first = plant.engine("late")["sensors"][0]
    assert not first["healthy_low"] <= first["recent"] <= first["healthy_high"]


def test_a_late_reading_does_not_rewrite_what_was_published(plant):
    def at(cycle):
        return reading(cycle, time=plant.stream.now - 1000 + cycle)

    published = plant.stream.send(*(at(cycle) for cycle in range(1, 61) if not 20 < cycle < 30)).estimates
    plant.stream.send(*map(at, range(21, 30)))
    shown = {each["cycle"]: each for each in plant.engine("7")["estimates"]}
    assert [shown[each["cycle"]] for each in published] == published


@pytest.mark.parametrize("kind", ["overhaul", "failure", "retire"])
def test_an_engine_whose_life_has_just_ended_has_a_page(plant, kind):
    plant.end("7", 0, kind, left=100, ago=60)
    plant.settle()
    assert [plant.get(path).status for path in ("/", "/engines/7", "/engines/7?life=1", "/track-record")] == [
        200
    ] * 4
    now = plant.engine("7")["now"]
    assert (now and now["priority"]) == {"overhaul": "silent", "failure": "critical", "retire": None}[kind]


@pytest.mark.parametrize("values", [{}, {"sensor_4": 1e300}, {"sensor_4": None}, {"setting_1": 500}])
@pytest.mark.parametrize("count", [1, 2, 700])
def test_any_life_can_be_drawn(plant, values, count):
    plant.stream.now = time.time()
    plant.stream.send([reading(cycle, row=cycle % 50, **values) for cycle in range(1, count + 1)])
    plant.stream.send(event("sensor_replaced", 1, sensor="sensor_3"))
    page = plant.get("/engines/7")
    assert page.status == 200
    assert not re.search(rb"\b(nan|inf|None)\b", page.body)
    assert len(page.body) < 300_000


def test_the_csv_is_the_list_and_holds_no_formula_or_stale_good_news(fleet):
    response = fleet.get("/engines.csv")
    rows = {row["engine"]: row for row in csv.DictReader(io.StringIO(response.body.decode("utf-8-sig")))}
    assert list(rows) == [{ODD_ID: f"'{ODD_ID}", "017": '="017"'}.get(name, name) for name in listed(fleet)]
    published = fleet.sent["worn"].estimates[-1]
    assert all(float(rows["worn"][key]) == published[key] for key in ("rul", "rul_low", "days_left"))
    assert (rows["quiet"]["rul"], rows["quiet"]["health"]) == ("", "unknown")
    assert len(fleet.get("/engines.csv?priority=critical").body.splitlines()) == 2


def test_the_gateway_gives_its_newest_rejection_first(plant):
    plant.stream.send(b"{", {"cycle": -5.5})
    gateway = plant.json("/api/gateway")
    assert gateway["rejections"] == plant.stream.all.rejections[::-1]
    assert sum(gateway["rejected"].values()) == len(gateway["rejections"]) == 2


def test_the_api_is_read_only_and_compressed_on_request(fleet):
    assert fleet.get("/api/engines", "POST").status == 405
    head = fleet.get("/", "HEAD")
    assert (head.status, head.body) == (200, b"")
    assert b"ruld_engines 7\n" in gzip.decompress(fleet.get("/metrics", accept_encoding="gzip").body)


def test_a_foreign_name_gets_nothing(fleet):
    for path in ("/", "/engines/worn", "/api/engines", "/api/engines/worn", "/engines.csv", "/api/gateway"):
        response = fleet.get(path, host="rebound.example")
        assert (response.status, b"worn" in response.body) == (403, False)


def test_an_open_metrics_port_serves_the_page_only_when_asked(tmp_path):
    for clients, status in ((None, 403), (["127.0.0.0/8"], 200)):
        with serving(tmp_path, metrics_host="0.0.0.0", page_clients=clients) as plant:
            plant.run("7", 0, left=150, ago=DAY / 2)
            assert [plant.get(path).status for path in ("/metrics", "/", "/api/engines/7")] == [
                200,
                status,
                status,
            ]


def test_an_engine_that_is_forgotten_or_renamed_is_gone_until_that_is_undone(plant):
    published = plant.end("a", 0, "failure").estimates
    plant.stream.send(event("rename", to="b"), engine="a")
    assert (plant.get("/api/engines/a").status, plant.engine("b", "?life=1")["estimates"]) == (404, published)
    assert [each["engine"] for each in plant.json("/api/track-record")["scores"]] == ["b"]
    plant.stream.send(event("forget"), engine="b")
    assert (plant.get("/engines/b").status, plant.json("/api/track-record")["lives"]) == (404, 0)
    plant.stream.send(event("undo", of="forget"), engine="b")
    assert (plant.get("/engines/b").status, plant.json("/api/track-record")["in_time"]) == (200, 1)


def test_a_bundle_trained_without_failures_is_shown_by_its_anomaly(plant, tmp_path):
    put_turbofan(tmp_path / "model", gives_rul=False, alerts=ON_ANOMALY)
    plant.serve(tmp_path / "model")
    plant.end("worn", 1, "failure")
    plant.run("worn", 0, left=1)
    plant.run("new", 2, left=150)
    worn, new = plant.json("/api/engines")["engines"]
    assert (worn["rul"], new["rul"], new["priority"]) == (None, None, "ok")
    assert worn["priority"] in ("warning", "critical")
    for path in ("/", "/engines/worn"):
        page = plant.get(path).body.decode()
        assert f">{worn['anomaly']:.1f}<" in page
        assert "Cycles left</" not in page.replace("Cycles left</option>", "")
        assert "loud unknown" not in page
    record = plant.json("/api/track-record")
    assert (record["failures"], record["coverage"]) == (1, None)


def test_a_page_is_told_to_wait_longer_while_the_stream_is_behind(plant, monkeypatch):
    def wait():
        return float(re.search(rb'data-refresh="(.*?)"', plant.get("/").body)[1])

    monkeypatch.setattr(pacing.Stopwatch, "cost", lambda _: 0.01)
    at_ease = wait()
    plant.metrics.daemon = dataclasses.replace(plant.metrics.daemon, backlog=1)
    assert (at_ease, wait()) == (2.5, 20)
