import math

import pytest
from prometheus_client.parser import text_string_to_metric_families

from ruld.alerts.state import Acknowledgement
from ruld.views.metrics import render_fleet
from ruld.views.source import EngineView
from tests.edge.planner.conftest import NOON


def scrape(views, most_engines=100, whole=True):
    """Each metric's values by label, with None for NaN."""
    text = "".join(render_fleet(views, NOON, most_engines, whole))
    return {
        family.name: {
            " ".join(each.labels.values()) or None: None if math.isnan(each.value) else each.value
            for each in family.samples
        }
        for family in text_string_to_metric_families(text)
    }


@pytest.fixture
def shown(view, alert):
    def make(estimate, level="ok", stale=False, life=1, acknowledged=None, **more):
        return view(
            estimate, alert(estimate.engine, level, stale=stale, life=life, acknowledged=acknowledged), **more
        )

    return make


def test_an_engine_has_all_its_series(shown, estimate):
    name = 'a "b" \\ é,}'
    metrics = scrape([shown(estimate(name, 43.5, flags=("gap", "stuck:sensor_2")), "warning")])
    assert {metric: values[name] for metric, values in metrics.items() if name in values} == {
        "ruld_urgency": pytest.approx(3 + 1 / 40.5),
        "ruld_rul_cycles": 43.5,
        "ruld_rul_low_cycles": 38.5,
        "ruld_rul_high_cycles": 48.5,
        "ruld_health": 1,
        "ruld_alert_level": 1,
        "ruld_silent": 0,
        "ruld_regime": 2,
        "ruld_cycle": 40,
        "ruld_faulty_sensors": 1,
        "ruld_last_seen_timestamp_seconds": NOON,
    }


def test_unknown_and_silent_engines_never_look_healthy(shown, estimate):
    metrics = scrape(
        [
            shown(estimate("well", 120)),
            shown(estimate("blind", None)),
            shown(estimate("quiet", 120), stale=True),
            shown(estimate("quiet and worn", 10), "critical", stale=True),
            EngineView("unheard", None, None, None),
        ]
    )
    assert list(metrics["ruld_rul_cycles"].values()) == [120, None, None, 10, None]
    assert list(metrics["ruld_health"].values()) == [0, 3, 3, 2, 3]
    assert list(metrics["ruld_alert_level"].values()) == [0, None, None, 2, None]
    assert [int(value) for value in metrics["ruld_urgency"].values()] == [0, 4, 2, 5, 4]


def test_an_overhaul_clears_all_that_was_said_of_the_life_before(shown, estimate):
    metrics = scrape([shown(estimate("a", 10, flags=("stuck:sensor_2",)), life=2)])
    names = ("urgency", "rul_cycles", "health", "cycle", "faulty_sensors")
    assert [metrics[f"ruld_{name}"]["a"] for name in names] == [2, None, 3, None, 0]


def test_past_the_cap_the_most_urgent_are_listed_and_all_are_counted(shown, estimate):
    views = [shown(estimate(f"well-{n}", 125 - n)) for n in range(20)]
    views += [
        shown(estimate("worn", 9)),
        shown(estimate("blind", None)),
        shown(estimate("quiet", 125), stale=True),
    ]
    metrics = scrape(views, most_engines=4)
    assert set(metrics["ruld_rul_cycles"]) == {"worn", "blind", "quiet", "well-19"}
    assert metrics["ruld_engines"] == {None: 23}
    assert metrics["ruld_unlisted_engines"] == {None: 19}
    assert metrics["ruld_engines_by_priority"]["ok"] == 20


def test_drift_is_the_median_of_young_engines_that_are_heard(shown, estimate):
    views = [shown(estimate(str(far), 120), young_distance=far) for far in (1, 2, 30, None)]
    metrics = scrape([*views, shown(estimate("quiet", 120), stale=True, young_distance=50)])
    assert (metrics["ruld_young_engine_distance"], metrics["ruld_young_engines"]) == ({None: 2}, {None: 3})
    assert scrape([])["ruld_young_engine_distance"] == {None: None}


def test_a_fleet_that_is_still_being_restored_has_no_total(shown, estimate):
    metrics = scrape([shown(estimate("a", 120))], whole=False)
    assert metrics["ruld_rul_cycles"] == {"a": 120}
    assert "ruld_engines" not in metrics


def test_risk_time_left_and_anomaly_are_there_while_they_can_be_believed(shown, estimate):
    outlook = {"risk": {"10": 0.01, "30": 0.4}, "anomaly": 0.7}
    outlook |= {"days_left": 2.5, "days_left_low": 1.0, "days_left_high": 4.0}
    views = [shown(estimate("a", 120, **outlook)), shown(estimate("quiet", 120, **outlook), stale=True)]
    metrics = scrape([*views, shown(estimate("new", 120))])
    assert metrics["ruld_risk"] == {"a 10": 0.01, "a 30": 0.4}
    assert metrics["ruld_anomaly"] == {"a": 0.7}
    assert [metrics[f"ruld_time_left{end}_seconds"]["a"] / 86400 for end in ("_low", "", "_high")] == [
        1,
        2.5,
        4,
    ]


def test_with_no_rul_engines_are_ranked_by_anomaly(shown, estimate):
    metrics = scrape([shown(estimate(str(far), None, health="normal", anomaly=far)) for far in (0.2, 0.9)])
    assert 0 < metrics["ruld_urgency"]["0.2"] < metrics["ruld_urgency"]["0.9"] < 1
    assert (metrics["ruld_health"]["0.9"], metrics["ruld_rul_cycles"]["0.9"]) == (0, None)


def test_recording_is_neither_ok_nor_a_fault_and_hides_no_alert(shown, estimate):
    metrics = scrape(
        [shown(estimate(level, None, flags=("recording",)), level) for level in ("ok", "critical")]
    )
    assert metrics["ruld_urgency"] == {"ok": -1, "critical": 5.5}
    assert (metrics["ruld_health"]["ok"], metrics["ruld_alert_level"]["ok"]) == (3, None)


def test_kinds_components_suspects_and_acknowledgements_have_series(shown, estimate):
    answer = Acknowledgement(by="Ana", time="2027-01-01T12:00:00.000Z", note=None)
    hot = estimate("T1", 9, suspect="oil", suspect_reads=71.0, suspect_expected=63.0)
    parts = {"gearbox": shown(estimate("T1", 120), kind="turbine")}
    metrics = scrape([shown(hot, "critical", acknowledged=answer, kind="turbine", components=parts)])
    values = {
        name: {frozenset((key or "").split()): each for key, each in series.items()}
        for name, series in metrics.items()
    }
    machine = frozenset({"T1", "turbine"})
    assert values["ruld_rul_cycles"] == {machine: 9, machine | {"gearbox"}: 120}
    assert values["ruld_acknowledged_timestamp_seconds"] == {machine: NOON}
    assert values["ruld_suspect_expected"] == {machine | {"oil"}: 63}
    assert metrics["ruld_engines"] == {None: 1}
