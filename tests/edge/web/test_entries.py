"""What comes of a planner's entries."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import pytest

from tests.edge.web.plant import DAY
from tests.edge.web.visitor import NAME, Visitor, add_user, words
from tests.support.stream import life_of

PATH = "/engines/7"


@pytest.fixture
def planner(plant):
    add_user(plant)
    planner = Visitor(plant.port)
    planner.sign_in()
    return planner


def day(ahead):
    return (datetime.now(timezone.utc) + timedelta(ahead)).date().isoformat()


def log(plant):
    return [(each["event"], each["result"]) for each in plant.engine("7")["log"]]


def is_acknowledged(plant):
    """The same everywhere."""
    [listed], published = plant.json("/api/engines")["engines"], plant.stream.all.retained("alert")
    answers = {
        listed["acknowledged"] is not None,
        published["acknowledged"] is not None,
        b"\nruld_acknowledged_timestamp_seconds{" in plant.get("/metrics").body,
        b"Every alert is acknowledged" in plant.get("/").body,
        plant.get("/engines.csv").body.strip().endswith(NAME.encode()),
    }
    [answer] = answers
    return answer


def test_an_acknowledged_alert_stays_listed_and_asks_again_when_it_gets_worse(plant, planner):
    plant.run("7", 2, left=44, ago=DAY / 2)
    assert not is_acknowledged(plant)
    page = planner.enter("7", event="acknowledge", note="Order 4711")
    assert f"Acknowledged by {NAME}" in page and "Order 4711" in page
    assert is_acknowledged(plant)
    assert plant.engine("7")["now"]["priority"] == "warning"
    plant.go_on("7", 2, len(life_of(2)) - 43, left=10)
    assert not is_acknowledged(plant)


def test_nobody_acknowledges_a_level_that_they_have_not_seen(plant, planner):
    plant.run("7", 2, left=44, ago=DAY / 2)
    form = planner.form(PATH) | {"event": "acknowledge"}
    plant.go_on("7", 2, len(life_of(2)) - 43, left=10)
    assert "has become critical since you saw it" in planner.ask(PATH, form).page
    assert log(plant) == []


def test_a_double_tap_makes_one_event_and_another_entry_from_that_form_makes_its_own(plant, planner):
    plant.run("7", 0, left=10)
    form = planner.form(PATH) | {"event": "overhaul"}
    with ThreadPoolExecutor(2) as taps:
        assert [each.status for each in taps.map(lambda _: planner.ask(PATH, form), range(2))] == [303, 303]
    assert log(plant) == [("overhaul", "applied")]
    planner.ask(PATH, form | {"event": "note", "note": "new seals"})
    assert log(plant) == [("overhaul", "applied"), ("note", "applied")]


def test_an_undone_overhaul_leaves_the_alert_as_it_was_and_both_in_the_log(plant, planner):
    plant.run("7", 0, left=10)
    before = plant.stream.all.retained("alert")
    planner.enter("7", event="overhaul")
    assert plant.stream.all.retained("alert")["level"] == "ok"
    target = plant.engine("7")["log"][0]["id"]
    page = [planner.enter("7", undoes=target) for _ in range(2)][-1]
    after = plant.stream.all.retained("alert")
    assert before["sensors"] and all(after[key] == before[key] for key in ("level", "since", "life"))
    assert [each["sensor"] for each in after["sensors"]]
    assert log(plant) == [("overhaul", "undone"), ("undo", "applied")]
    assert "Overhaul undone" in page and "of the overhaul" in page
    assert plant.json("/api/track-record")["lives"] == 0


def test_a_failure_on_a_date_ends_the_life_on_that_day(plant, planner):
    plant.run("7", 0, left=0, ago=5 * DAY)
    assert "Failure entered" in planner.enter("7", event="failure", date=day(-4))
    [entry], [score] = plant.engine("7")["log"], plant.json("/api/track-record")["scores"]
    assert (entry["time"][:10], entry["cycle"], entry["by"]) == (day(-4), len(life_of(0)), NAME)
    assert score["result"] == "in_time"
    assert "waiting" in planner.enter("7", event="overhaul", date=day(30), time="08:30")


def test_an_entry_that_changes_nothing_says_why(plant, planner):
    plant.run("7", 0, left=190)
    assert "changed nothing: engine 7 has no fan" in planner.enter("7", event="overhaul", component="fan")
    assert "changed nothing: there is no alert" in planner.enter("7", event="acknowledge")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"event": "failure", "date": day(2)}, "cannot be in the future"),
        ({"event": "overhaul", "date": "yesterday"}, "Date: Not a valid date"),
        ({"event": "sensor_replaced"}, "Choose the sensor"),
        ({"event": "sensor_replaced", "sensor": "nonesuch"}, "nonesuch"),
        ({"event": "note", "note": "x" * 2001}, "2000"),
        ({"event": "forget"}, "Choose what to enter"),
    ],
)
def test_a_mistake_is_named_and_what_was_typed_is_kept(plant, planner, fields, cause):
    plant.run("7", 0, left=190)
    fields = {"note": "<b>typed</b>"} | fields
    answer = planner.ask(PATH, planner.form(PATH) | fields)
    assert answer.status == 400 and cause in words(answer.page)
    assert fields["note"].replace("<", "&lt;").replace(">", "&gt;") in answer.page
    assert log(plant) == []
