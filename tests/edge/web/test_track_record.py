import re
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace

from ruld.alerts.scoring import ModelBounds, score_alerts
from ruld.domain.levels import ON_ANOMALY, AlertPolicy
from ruld.views import pacing, track_keeper
from ruld.views.track_record import review, sum_up
from ruld.web import context
from tests.edge.planner.conftest import make_alert, make_estimate
from tests.edge.web.plant import DAY, serving
from tests.edge.web.visitor import words
from tests.support.mosquitto import wait_until
from tests.support.stream import event, life_of, reading, shipped

USUAL = ModelBounds.released(125, 80, 30, None)  # so a lead of 15 to 80 cycles is in time
MODELS = {
    "m": USUAL,
    "short": replace(USUAL, cap=50),
    "watching": replace(USUAL, degrading_below=10, critical_below=4, gives_rul=False, policy=ON_ANOMALY),
    "in days": replace(USUAL, policy=AlertPolicy("days_left_low", 21, 7, 1), is_users=True),
}


def life(alerts, failed=True, error=0, model="m", estimated=True, **said):
    """200 cycles, one a day, with an interval of 5 each way. `alerts` maps the cycles left to a level."""
    cycles, cap = np.arange(1, 201), MODELS[model].cap
    estimates = [
        replace(make_estimate("7", rul, model=model, days_left=rul), **{"rul_high": min(rul + 5, cap)} | said)
        for rul in np.minimum(200 - cycles + error, cap).tolist()
    ]
    published = [(199 - left, make_alert("7", level)) for left, level in alerts.items()]
    if failed:
        published.append((199, make_alert("7", "critical", event="failure")))
    return SimpleNamespace(
        number=1,
        cycles=cycles,
        times=cycles * DAY,
        estimates_at=lambda rows: [estimates[row] if estimated else None for row in rows],
        alerts=published,
        inherited=None,
        outcome="failed" if failed else "preventive",
        failure_cycle=200 if failed else None,
    )


def record_of(*lives):
    histories = [
        SimpleNamespace(engine="7", entries=[], lives=[each], parts={None: [each]}, applied=lambda _: [])
        for each in lives
    ]
    return sum_up([review(each, MODELS) for each in histories], MODELS)


def score(*arguments, **options):
    return record_of(life(*arguments, **options))[1][0]


@pytest.mark.parametrize(
    ("alerts", "failed", "expected"),
    [
        ({50: "warning", 25: "critical"}, True, ("in_time", False, 25)),
        ({15: "critical"}, True, ("in_time", False, 15)),
        ({14: "critical"}, True, ("late", False, 14)),
        ({50: "warning"}, True, ("never_warned", False, None)),
        ({150: "critical"}, True, ("in_time", True, 150)),
        ({150: "critical", 140: "ok"}, True, ("late", True, 150)),
        ({81: "critical"}, False, ("needless", True, 81)),
        ({10: "critical"}, False, ("heeded", False, 10)),
        ({10: "warning"}, False, ("heeded", False, None)),
        ({}, False, ("quiet", False, None)),
    ],
)
def test_how_a_life_is_scored(alerts, failed, expected):
    found = score(alerts, failed)
    assert (found.result, found.needless, found.lead) == expected


def test_keeping_only_the_changes_of_level_scores_as_every_row_does():
    random, left = np.random.default_rng(0), np.arange(199, -1, -1)
    for _ in range(200):
        changes = sorted(random.choice(100, 4, replace=False).tolist(), reverse=True)
        alerts = dict(zip(changes, ["critical", "ok"] * 2, strict=True))
        standing = ((left <= changes[0]) & (left > changes[1])) | ((left <= changes[2]) & (left > changes[3]))
        whole = score_alerts(np.array([0]), left, standing, np.array([True]), USUAL.leads())
        assert (score(alerts).result == "in_time") == whole.in_time[0], alerts


def test_a_model_with_no_remaining_life_is_judged_by_the_usual_life_as_in_evaluate():
    found = score({100: "critical"}, model="watching", rul=None, rul_low=None, rul_high=None)
    assert (found.result, found.needless, found.least_lead, found.most_lead) == ("in_time", False, 14, 160)


def test_an_alert_that_comes_as_the_user_configured_is_in_time():
    assert [score({8: "critical"}, model=model).result for model in ("m", "in days")] == ["late", "in_time"]


def test_the_interval_is_judged_at_the_cap_of_the_model_that_published_it():
    def coverage(*lives):
        return record_of(*lives)[0].coverage

    assert coverage(life({}), life({}, model="short")) == 1
    assert coverage(life({}, error=10)) == 80 / 200
    assert coverage(life({}, failed=False)) is None
    assert coverage(life({25: "critical"}, rul=None, rul_low=None, rul_high=None)) is None


def test_a_life_that_no_model_watched_is_not_a_miss():
    record, _ = record_of(life({}, estimated=False), life({}, flags=("recording",)), life({20: "critical"}))
    assert (record.lives, record.failures, record.in_time, record.never_warned) == (1, 1, 1, 0)


def results(plant):
    return [
        (each["engine"], each["life"], each["result"]) for each in plant.json("/api/track-record")["scores"]
    ]


def test_an_engine_that_was_renamed_keeps_its_warning(plant):
    plant.run("old", 0, left=len(life_of(0)) - 50, ago=(len(life_of(0)) - 50) * DAY / 2)
    plant.stream.send(event("rename", to="new"), engine="old")
    plant.run("new", 0, first=51, ago=0)
    plant.stream.send(event("failure", len(life_of(0))), engine="new")
    assert results(plant) == [("new", 1, "in_time")]


def test_a_few_readings_under_a_mistyped_id_do_not_end_the_alert_that_stood(plant):
    last = len(life_of(0))
    plant.run("7", 0, left=20, ago=10 * DAY)
    plant.stream.send(reading(last - 19, 0, time=time.time() - 9.5 * DAY), engine="typo")
    plant.stream.send(event("rename", to="7"), engine="typo")
    plant.run("7", 0, first=last - 18, ago=0)
    plant.stream.send(event("overhaul", last))
    [found] = plant.json("/api/track-record")["scores"]
    assert (found["result"], found["level"]) == ("heeded", "critical")


def test_an_alert_that_stood_until_the_failure_counts_though_a_life_began_under_it(plant):
    last = len(life_of(0))
    plant.run("7", 0)
    plant.stream.send(event("failure", last))
    plant.stream.send(event("overhaul", last - 20))
    newest = plant.json("/api/track-record")["scores"][0]
    assert (newest["life"], newest["result"], newest["lead"]) == (2, "in_time", 19)


@pytest.mark.parametrize("place", ["cycle", "time", "now"])
def test_a_late_overhaul_leaves_the_old_lifes_alert_with_the_old_life(plant, place):
    last = len(life_of(0)) - 10
    plant.run("7", 0, left=10, ago=30 * DAY)
    plant.run("7", 1, left=len(life_of(1)) - 5, ago=27 * DAY)
    where = {"cycle": {"cycle": last}, "time": {"time": time.time() - 29.5 * DAY}, "now": {"id": "x"}}
    plant.stream.send({"event": "overhaul", **where[place]})
    plant.run("7", 1, left=len(life_of(1)) - 40, first=6, ago=9.5 * DAY)
    plant.stream.send(event("failure", 40))
    scores = plant.json("/api/track-record")["scores"]
    assert (scores[0]["outcome"], scores[0]["result"], scores[0]["needless"]) == (
        "failed",
        "never_warned",
        False,
    )
    assert scores[-1]["result"] == "heeded"


def test_an_overhaul_dated_ahead_is_shown_as_waiting_and_not_scored(plant):
    plant.run("7", 0, left=20)
    plant.stream.send(event("overhaul", time=time.time() + 30 * DAY))
    answer = plant.engine("7")
    assert ([each["outcome"] for each in answer["lives"]], results(plant)) == (["running"], [])
    assert (answer["log"][0]["result"], answer["now"]["priority"]) == ("waiting", "critical")
    assert "Overhaul waiting" in words(plant.get("/engines/7").body.decode())


def test_a_failure_dated_ahead_is_not_scored_but_one_that_the_logger_missed_is(plant):
    for engine, place in (("a", {"time": time.time() + 30 * DAY}), ("b", {"cycle": len(life_of(0))})):
        plant.run(engine, 0, left=5)
        plant.stream.send(event("failure", **place), engine=engine)
    assert results(plant) == [("b", 1, "in_time")]


@pytest.mark.parametrize(
    ("kind", "verdict"), [("overhaul", "Ended after a warning"), ("failure", "Failed at warning")]
)
def test_a_life_that_ends_at_warning_says_so(plant, kind, verdict):
    plant.end("7", 2, kind, left=44)
    assert all(verdict in plant.get(path).body.decode() for path in ("/track-record", "/engines/7"))


def test_the_daemon_scores_by_the_bounds_in_its_config(tmp_path):
    with serving(tmp_path, alerts={"on": "days_left_low", "warning": 10, "critical": 3}) as plant:
        plant.end("7", 0, "failure")
        [found] = plant.json("/api/track-record")["scores"]
    assert (found["result"], found["least_lead"]) == ("in_time", 3)
    assert found["lead"] < 15


def test_with_no_failure_it_counts_alerts_a_machine_year_and_those_accepted(plant):
    for engine, left in (("a", 40), ("b", 40), ("c", 150)):
        plant.run(engine, 2, left=left)
    plant.stream.send(event("accept", id="1"), engine="a")
    days = (3 * (len(life_of(2)) - 1) - 230) / 2
    record = plant.json("/api/track-record")
    assert (record["alerts"], record["accepted"]) == (2, 1)
    assert record["alerts_a_machine_year"] == pytest.approx(2 * 365.25 / days, abs=0.01)
    assert "Accepted as normal 1 of 2 alerts" in words(plant.get("/").body.decode())
    plant.stream.send(event("undo", of="accept", id="2"), engine="a")
    assert plant.json("/api/track-record")["accepted"] == 0


@pytest.mark.parametrize("has_had_an_alert", [False, True])
def test_the_time_watched_grows_while_nothing_happens(tmp_path, has_had_an_alert):
    last = len(life_of(2)) - (40 if has_had_an_alert else 150)
    with serving(tmp_path, alerts={"stale_after_seconds": 1000 * DAY}) as plant:
        plant.run("7", 2, left=len(life_of(2)) - last + 2, ago=DAY)
        before = plant.json("/api/track-record")["watched_seconds"]
        plant.run("7", 2, left=len(life_of(2)) - last, first=last - 1, ago=0)
        after = plant.json("/api/track-record")["watched_seconds"]
    assert (before, after) == pytest.approx(((last - 3) * DAY / 2, (last - 1) * DAY / 2), abs=60)


def test_the_record_follows_events_and_their_undoing_in_the_api_and_the_metrics(plant):
    def scraped():
        return dict(re.findall(r"(?m)^ruld_track_(\S+) (.*)", plant.get("/metrics").body.decode()))

    assert plant.json("/api/track-record")["lives"] == 0
    sent, last = plant.end("a", 0, "failure"), len(life_of(0))
    plant.end("b", 1, "failure", left=150)  # with no sign of wear
    lead = last - next(each["cycle"] for each in sent.alerts if each["level"] == "critical")
    record = plant.json("/api/track-record")
    assert [record[key] for key in ("failures", "in_time", "late", "never_warned", "needless")] == [
        2,
        1,
        0,
        1,
        0,
    ]
    assert record["lead"]["median"] == float(scraped()["median_lead_cycles"]) == lead
    assert scraped()['failures{result="never_warned"}'] == "1"

    plant.stream.send(event("undo", len(life_of(1)) - 150, of="failure"), engine="b")
    record = plant.json("/api/track-record")
    cap = shipped()[0].spec.rul_cap
    held = [each["rul_low"] <= min(last - each["cycle"], cap) <= each["rul_high"] for each in sent.estimates]
    assert (record["failures"], [each["engine"] for each in record["scores"]]) == (1, ["a"])
    assert record["coverage"] == float(scraped()["coverage_ratio"]) == pytest.approx(np.mean(held), abs=1e-4)


def test_a_long_history_is_scored_in_the_background_and_no_part_of_it_is_scraped(plant, monkeypatch):
    for seed in range(4):
        plant.end(f"e{seed}", seed, "overhaul", left=len(life_of(seed)) - 20, ago=DAY)
    gate = threading.Event()
    monkeypatch.setattr(track_keeper, "CHEAP_SECONDS", 0)
    monkeypatch.setattr(context, "SCORING_PATIENCE", 0)
    monkeypatch.setattr(track_keeper, "give_way", lambda _: gate.wait())
    wait_until(lambda: plant.json("/api/track-record")["pending"] == 3)
    assert b"ruld_track" not in plant.get("/metrics").body
    gate.set()
    wait_until(lambda: b"\nruld_track_lives 4\n" in plant.get("/metrics").body)


@pytest.mark.parametrize(("has_time", "slices"), [(True, 2), (False, 4)])
def test_scoring_takes_long_slices_only_from_a_daemon_with_time_to_spare(
    plant, monkeypatch, has_time, slices
):
    for seed in range(4):
        plant.end(f"e{seed}", seed, "overhaul", left=len(life_of(seed)) - 20, ago=DAY)
    rests = []
    monkeypatch.setattr(track_keeper, "CHEAP_SECONDS", 0)
    monkeypatch.setattr(track_keeper, "give_way", lambda cost: rests.append(cost) or has_time)
    assert plant.json("/api/track-record")["lives"] == 4
    wait_until(lambda: len(rests) == slices)


def test_a_value_is_reused_in_proportion_to_its_cost(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now, thread_time=lambda: clock.now)
    monkeypatch.setattr(pacing, "time", clock)
    monkeypatch.setattr(pacing, "OLDEST_SECONDS", 15)

    def work():
        clock.now += 5 * pacing.SHARE
        return clock.now

    paced = pacing.Paced(work)
    first = paced.get()
    clock.now += 4.9
    assert paced.get() == first
    clock.now += 0.2
    assert paced.get() > first
