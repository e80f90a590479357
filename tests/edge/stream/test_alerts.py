"""Promise 6, and what an alert tells a planner."""

import json

import numpy as np
import pytest

from ruld.alerts.policy import AlertSettings
from ruld.config import load_settings
from ruld.daemon.serving import Serving
from ruld.domain.readings import timestamp
from ruld.errors import UserError
from tests.support.manual import examples
from tests.support.stream import START, event, life_of, reading, readings, shipped

DAY = 24 * 3600
BOUNDS = {"on": "rul", "warning": 60, "critical": 30, "hysteresis": 10}


def says(rul):
    return lambda inputs: np.tile(np.float32([rul, rul - 2, rul + 2]), (len(inputs["window"]), 1))


def blank(cycle):
    return {"cycle": cycle} | {name: reading(cycle)[name] for name in shipped()[0].spec.settings}


@pytest.fixture
def critical(open_stream):
    """An engine whose alert is critical, and whose next estimates will all be excellent."""
    stream = open_stream(infer=says(10), alerts=BOUNDS)
    assert stream.send(*readings(1, 40)).retained("alert")["level"] == "critical"
    stream.infer = says(120)
    return stream


def levels(sent):
    return [alert["level"] for alert in sent.alerts]


def test_a_life_that_wears_out_is_critical_once_and_names_its_sensors(open_stream):
    stream = open_stream(infer=shipped()[1])
    sent = stream.send(*readings(1, len(life_of(0))))
    alert = sent.retained("alert")
    assert (levels(sent)[0], alert["level"], levels(sent).count("critical")) == ("ok", "critical", 1)
    assert alert["sensors"][0]["label"] in alert["reason"]
    assert len({each["id"] for each in sent.alerts}) == len(sent.alerts)


@pytest.mark.parametrize(("sign", "direction"), [(1, "up"), (-1, "down")])
def test_the_explanation_finds_a_drift_planted_in_one_sensor(open_stream, sign, direction):
    stream = open_stream(infer=says(120), alerts=BOUNDS)
    drifting = readings(1, 70)
    for step, document in enumerate(drifting[35:]):
        document["sensor_4"] += sign * 0.45 * step
    stream.send(*drifting[:-1])
    stream.infer = says(50)
    driver = stream.send(drifting[-1]).retained("alert")["sensors"][0]
    assert (driver["label"], driver["direction"]) == ("T50, LPT outlet temperature", direction)
    assert 5 < sign * driver["change"] < 20


def test_hysteresis(open_stream):
    stream = open_stream(infer=says(120), alerts=BOUNDS)
    stream.send(*readings(1, 40))
    seen = []
    for cycle, rul in enumerate([59, 65, 29, 35, 29, 41, 71], 41):
        stream.infer = says(rul)
        seen.append(levels(stream.send(reading(cycle))))
    assert seen == [["warning"], [], ["critical"], [], [], ["warning"], ["ok"]]


@pytest.mark.parametrize(
    "documents",
    [[blank(41)], [reading(41, sensor_4=None)], [reading(45)], readings(1, 10, seed=1)],
    ids=["unknown", "flagged", "gap", "restart"],
)
def test_doubtful_input_never_lowers_an_alert(critical, documents):
    assert critical.send(*documents).estimates
    assert set(levels(critical.all)) == {"critical"}


def test_a_rebuild_never_lowers_an_alert_but_a_clean_reading_does(critical):
    before = critical.all.retained("alert")
    critical.restart()
    assert critical.connect().alerts == [before]
    assert levels(critical.send(reading(41))) == ["ok"]


def test_an_overhaul_clears_the_alert_at_once(critical):
    (alert,) = critical.send(event("overhaul", 40)).alerts
    assert (alert["level"], alert["life"], alert["reason"]) == ("ok", 2, "overhauled at cycle 40")
    assert critical.processor.views()[0].renewed
    assert not critical.send(reading(1, seed=1)).alerts
    assert not critical.processor.views()[0].renewed


def test_an_overhaul_record_that_explains_a_restart_clears_the_alert(critical):
    assert levels(critical.send(*readings(1, 5, seed=1))) == ["critical"]
    assert levels(critical.send(event("overhaul", 40))) == ["ok"]


@pytest.mark.parametrize("cycle", [40, 41])
def test_a_failure_is_critical_until_the_next_life_has_an_estimate(open_stream, cycle):
    stream = open_stream(infer=says(120), alerts=BOUNDS)
    stream.send(*readings(1, 40))
    (alert,) = stream.send(event("failure", cycle)).alerts
    assert (alert["level"], alert["life"], alert["event"]) == ("critical", 1, "failure")
    assert not stream.send(event("overhaul", cycle), blank(42)).alerts
    assert levels(stream.send(reading(43, seed=1, row=0))) == ["ok"]


@pytest.mark.parametrize("cycle", [None, 40, 90])
def test_a_retired_engine_says_so_and_leaves_the_metrics(critical, cycle):
    (alert,) = critical.send(event("retire", cycle)).alerts
    assert (alert["event"], alert["level"]) == ("retire", "ok")
    assert not critical.maintain(wait=2 * DAY).messages
    critical.restart()
    assert not critical.connect().messages
    assert critical.processor.views() == []


def test_an_engine_that_runs_on_before_its_retirement_keeps_its_alert(critical):
    critical.infer = says(10)
    assert levels(critical.send(event("retire", 90), reading(41))) == ["ok", "critical"]


def test_silence_marks_the_alert_stale_and_keeps_its_level_and_episode(critical):
    before = critical.all.retained("alert")
    assert not critical.maintain(wait=DAY - 10).messages
    (stale,) = critical.maintain(wait=20).alerts
    assert (stale["stale"], stale["level"], stale["episode"]) == (True, "critical", before["episode"])
    assert stale["id"] != before["id"]
    assert not critical.maintain(wait=DAY).messages
    assert critical.send(reading(41)).retained("alert")["stale"] is False


def test_silence_while_the_daemon_was_down_is_never_republished_as_fresh(critical):
    critical.restart()
    critical.now += 2 * DAY
    assert [alert["stale"] for alert in critical.connect().alerts] == [True]


def test_a_delayed_reading_does_not_look_fresh(stream):
    measured = timestamp(START - 2 * DAY)
    sent = stream.send(reading(1, time=measured))
    assert (sent.estimates[0]["time"], sent.alerts[0]["stale"]) == (measured, True)
    assert stream.processor.views()[0].last_seen == START - 2 * DAY


def test_a_time_in_the_future_does_not_put_off_staleness(stream):
    assert stream.send(reading(1, time=START + 400 * DAY)).alerts[0]["stale"] is False
    assert stream.maintain(wait=DAY + 1).alerts[0]["stale"]


def test_a_failed_sensor_is_reported_and_spikes_are_not(open_stream):
    stream = open_stream(infer=says(120), alerts=BOUNDS)
    stream.send(*readings(1, 40))
    spiky = [reading(cycle, sensor_4=9999.0) if cycle % 3 == 0 else reading(cycle) for cycle in range(41, 61)]
    assert not stream.send(*spiky, reading(61)).alerts
    stream.send(*readings(62, 64, sensor_4=None))
    stream.restart()
    (alert,) = stream.send(*readings(65, 70, sensor_4=None)).alerts
    assert (alert["cycle"], alert["failed_sensors"]) == (66, ["sensor_4"])
    assert not stream.send(reading(71), reading(72, sensor_4=None)).alerts
    assert stream.send(*readings(73, 80)).retained("alert")["failed_sensors"] == []


def test_an_engine_with_no_estimate_is_never_called_ok(stream):
    sent = stream.send(*map(blank, range(1, 9)))
    assert {(each["rul"], each["health"]) for each in sent.estimates} == {(None, "unknown")}
    assert [(alert["level"], alert["blind"]) for alert in sent.alerts] == [("warning", True)]


def test_bounds_in_the_wrong_order_are_refused(stream):
    with pytest.raises(UserError, match="critical"):
        stream.processor.switch(Serving.of_bundle(*shipped(), alerts=AlertSettings(warning=10, critical=20)))
    assert stream.send(reading(1)).estimates


def test_the_manuals_examples(open_stream, tmp_path):
    (settings, _), (shown,) = examples("docs/alerts.md", "toml"), examples("docs/alerts.md", "json")
    (config := tmp_path / "ruld.toml").write_text(settings)
    stream = open_stream(infer=shipped()[1], alerts=load_settings(config).alerts.model_dump())
    twice_a_day = [each | {"time": START + each["cycle"] * DAY / 2} for each in readings(1, len(life_of(0)))]
    alert = stream.send(*twice_a_day).retained("alert")
    assert (alert["level"], "the critical bound of 7" in alert["reason"]) == ("critical", True)
    assert alert.keys() == json.loads(shown).keys()
