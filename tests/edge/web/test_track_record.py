import re
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from ruld.alerts.track import score_life, sum_up
from ruld.web import pacing, track_record
from tests.edge.web.plant import DAY
from tests.support.mosquitto import wait_until
from tests.support.stream import event, life_of

MODELS = {"m": (125, 80, 30, None), "short": (50, 80, 30, None)}  # so a lead of 15 to 80 cycles is in time


def life(alerts, failed=True, error=0, model="m", **said):
    """200 cycles, with an interval of 5 each way. `alerts` maps the cycles left to a level."""
    cycles, cap = np.arange(1, 201), MODELS[model][0]
    estimates = [
        SimpleNamespace(
            **{"model": model, "flags": (), "rul": rul, "rul_low": rul - 5, "rul_high": min(rul + 5, cap)}
            | said
        )
        for rul in np.minimum(200 - cycles + error, cap)
    ]
    published = [(199 - left, SimpleNamespace(level=level, event=None)) for left, level in alerts.items()]
    if failed:
        published.append((199, SimpleNamespace(level="critical", event="failure")))
    outcome = {"outcome": "failed" if failed else "preventive", "failure_cycle": 200 if failed else None}
    return SimpleNamespace(
        number=1, cycles=cycles, times=cycles, estimates=estimates, alerts=published, **outcome
    )


def score(*arguments, **options):
    return score_life("7", life(*arguments, **options), MODELS)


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
        ({}, False, ("quiet", False, None)),
    ],
)
def test_how_a_life_is_scored(alerts, failed, expected):
    found = score(alerts, failed)
    assert (found.result, found.needless, found.lead) == expected


def test_the_interval_is_judged_at_the_cap_of_the_model_that_published_it():
    assert sum_up([score({}), score({}, model="short")]).coverage == 1
    assert sum_up([score({}, error=10)]).coverage == 80 / 200
    assert sum_up([score({}, failed=False)]).coverage is None
    assert sum_up([score({25: "critical"}, rul=None, rul_low=None, rul_high=None)]).coverage is None


def test_a_life_that_no_model_watched_is_not_a_miss():
    imported = life({})
    imported.estimates = [None] * 200
    scores = [score_life("7", imported, MODELS), score({}, flags=("recording",)), score({20: "critical"})]
    record = sum_up(scores)
    assert (record.lives, record.failures, record.in_time, record.never_warned) == (1, 1, 1, 0)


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
    cap = plant.metrics.spec.rul_cap
    held = [each["rul_low"] <= min(last - each["cycle"], cap) <= each["rul_high"] for each in sent.estimates]
    assert (record["failures"], [each["engine"] for each in record["scores"]]) == (1, ["a"])
    assert record["coverage"] == float(scraped()["coverage_ratio"]) == pytest.approx(np.mean(held), abs=1e-4)


def test_a_long_history_is_scored_in_the_background_and_no_part_of_it_is_scraped(plant, monkeypatch):
    for seed in range(4):
        plant.end(f"e{seed}", seed, "overhaul", left=len(life_of(seed)) - 20, ago=DAY)
    gate = threading.Event()
    monkeypatch.setattr(track_record, "SLICE_SECONDS", 0)
    monkeypatch.setattr(track_record, "give_way", lambda _: gate.wait())
    assert plant.json("/api/track-record")["pending"] == 3
    assert b"ruld_track" not in plant.get("/metrics").body
    gate.set()
    wait_until(lambda: b"\nruld_track_lives 4\n" in plant.get("/metrics").body)


def test_a_value_is_reused_in_proportion_to_its_cost(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now, thread_time=lambda: clock.now)
    monkeypatch.setattr(pacing, "time", clock)
    monkeypatch.setattr(pacing, "OLDEST_SECONDS", 15)

    def work():
        clock.now += 0.05
        return clock.now

    paced = pacing.Paced(work)
    first = paced.get()
    clock.now += 4.9
    assert paced.get() == first
    clock.now += 0.2
    assert paced.get() > first
