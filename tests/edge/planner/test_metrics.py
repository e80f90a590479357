import gzip
import math
import socket
import urllib.error
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from ruld.errors import UserError
from ruld.fleet.records import EngineView
from ruld.web.engine_metrics import render_fleet
from ruld.web.metrics_server import serving
from tests.support.mosquitto import free_port

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def scrape(views, most_engines=100, whole=True):
    """Each metric's values by label, with None for NaN."""
    text = "".join(render_fleet(views, most_engines, whole))
    return {
        family.name: {
            next(iter(each.labels.values()), None): None if math.isnan(each.value) else each.value
            for each in family.samples
        }
        for family in text_string_to_metric_families(text)
    }


def view(estimate, level="ok", stale=False, young_distance=None):
    return EngineView(estimate.engine, estimate, level, stale, 1000.5, young_distance)


def test_an_engine_has_all_its_series(estimate):
    name = 'a "b" \\ é,}'
    metrics = scrape([view(estimate(name, 43.5, flags=("gap", "stuck:sensor_2")), "warning")])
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
        "ruld_last_seen_timestamp_seconds": 1000.5,
    }


def test_unknown_and_silent_engines_never_look_healthy(estimate):
    metrics = scrape(
        [
            view(estimate("well", 120)),
            view(estimate("blind", None)),
            view(estimate("quiet", 120), stale=True),
            view(estimate("quiet and worn", 10), "critical", stale=True),
            EngineView("unheard", None, None, False, None, None),
        ]
    )
    assert list(metrics["ruld_rul_cycles"].values()) == [120, None, None, 10, None]
    assert list(metrics["ruld_health"].values()) == [0, 3, 3, 2, 3]
    assert list(metrics["ruld_alert_level"].values()) == [0, None, None, 2, None]
    assert [int(value) for value in metrics["ruld_urgency"].values()] == [0, 4, 2, 5, 4]


def test_an_overhaul_clears_all_that_was_said_of_the_life_before(estimate):
    metrics = scrape([view(estimate("a", 10, flags=("stuck:sensor_2",)))._replace(renewed=True)])
    names = ("urgency", "rul_cycles", "health", "cycle", "faulty_sensors")
    assert [metrics[f"ruld_{name}"]["a"] for name in names] == [2, None, 3, None, 0]


def test_past_the_cap_the_most_urgent_are_listed_and_all_are_counted(estimate):
    views = [view(estimate(f"well-{n}", 125 - n)) for n in range(20)]
    views += [
        view(estimate("worn", 9)),
        view(estimate("blind", None)),
        view(estimate("quiet", 125), stale=True),
    ]
    metrics = scrape(views, most_engines=4)
    assert set(metrics["ruld_rul_cycles"]) == {"worn", "blind", "quiet", "well-19"}
    assert metrics["ruld_engines"] == {None: 23}
    assert metrics["ruld_unlisted_engines"] == {None: 19}
    assert metrics["ruld_engines_by_priority"]["ok"] == 20


def test_drift_is_the_median_of_young_engines_that_are_heard(estimate):
    views = [view(estimate(str(far), 120), young_distance=far) for far in (1, 2, 30, None)]
    metrics = scrape([*views, view(estimate("quiet", 120), stale=True, young_distance=50)])
    assert (metrics["ruld_young_engine_distance"], metrics["ruld_young_engines"]) == ({None: 2}, {None: 3})
    assert scrape([])["ruld_young_engine_distance"] == {None: None}


def test_a_fleet_that_is_still_being_restored_has_no_total(estimate):
    metrics = scrape([view(estimate("a", 120))], whole=False)
    assert metrics["ruld_rul_cycles"] == {"a": 120}
    assert "ruld_engines" not in metrics


def test_the_server_compresses_on_request_and_is_not_held_up_by_an_idle_client():
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with (
        serving("127.0.0.1", port, lambda: [b"a 1\n", b"b 2\n"]),
        socket.create_connection(("127.0.0.1", port)),
    ):
        for _ in range(40):  # more than it serves at once
            assert DIRECT.open(f"{url}/metrics").read() == b"a 1\nb 2\n"
        packed = DIRECT.open(urllib.request.Request(f"{url}/metrics", headers={"Accept-Encoding": "gzip"}))
        assert gzip.decompress(packed.read()) == b"a 1\nb 2\n"
        with pytest.raises(urllib.error.HTTPError, match="404"):
            DIRECT.open(f"{url}/other")


def test_a_busy_port_is_explained():
    port = free_port()
    with (
        serving("127.0.0.1", port, list),
        pytest.raises(UserError, match=f"port {port} .* in use.*--metrics-port"),
        serving("127.0.0.1", port, list),
    ):
        pass
