import subprocess
from pathlib import Path

import yaml

from ruld.demo.simulation import simulate_life
from tests.support.daemon import Daemon, reading
from tests.support.mosquitto import Collector, Mosquitto, wait_until

FOLDER = Path(__file__).parents[2] / "deploy" / "prometheus"


def promtool(*arguments, text=None):
    result = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True, cwd=FOLDER)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_config_is_valid_and_the_rules_pass_their_cases():
    promtool("check", "config", "prometheus.yml")
    promtool("test", "rules", "rules_test.yml")


def test_every_alert_has_a_case():
    groups = yaml.safe_load((FOLDER / "rules.yml").read_text())["groups"]
    alerts = {rule["alert"] for group in groups for rule in group["rules"] if "alert" in rule}
    cases = (FOLDER / "rules_test.yml").read_text()
    assert alerts
    assert {alert for alert in alerts if alert not in cases} == set()


def test_the_daemons_metrics_pass_promtool_and_follow_its_engines(tmp_path, bundle):
    life = simulate_life(bundle.spec, 1)
    with (
        Mosquitto(tmp_path) as broker,
        Daemon(tmp_path, broker) as daemon,
        Collector(broker, "engines/+/rul") as client,
    ):
        for engine in ("kept", "overhauled", "retired"):
            client.publish(f"engines/{engine}/cycle", reading(bundle.spec, life, 1))
        client.publish("engines/kept/cycle", "{")
        client.publish("engines/lost/cycle", reading(bundle.spec, life, 1) | {"setting_1": 500})
        [estimate], _ = client.wait_for("engines/kept/rul"), client.wait_for("engines/lost/rul")
        assert 'engine="retired"' in daemon.metrics()
        client.publish("engines/overhauled/event", {"event": "overhaul", "cycle": 1})
        client.publish("engines/retired/event", {"event": "retire"})
        wait_until(lambda: 'engine="retired"' not in daemon.metrics())
        text = daemon.metrics()
        daemon.stop()
        daemon.start()
        restored = wait_until(lambda: "\nruld_engines 3\n" in (scraped := daemon.metrics()) and scraped)
    promtool("check", "metrics", text=text)
    samples = dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    assert all(name.startswith("ruld_") for name in samples)
    expected = {
        'ruld_rul_cycles{engine="kept"}': estimate["rul"],
        'ruld_health{engine="lost"}': 3,
        'ruld_health{engine="overhauled"}': 3,
        'ruld_rejections_total{reason="malformed"}': 1,
        'ruld_rejections_total{reason="conflict"}': 0,
        "ruld_readings_total": 4,
        "ruld_unknown_regime_readings_total": 1,
        "ruld_batch_messages_count": float(samples["ruld_latency_seconds_count"]),
        "ruld_online": 1,
        "ruld_broker_connected": 1,
    }
    assert {name: float(samples[name]) for name in expected} == expected
    assert min(float(samples[f"ruld_{name}"]) for name in ("journal_bytes", "latency_seconds_count")) > 0
    assert f'model="{bundle.name}"' in text
    per_engine = [
        sorted(line for line in each.splitlines() if "{engine=" in line) for each in (text, restored)
    ]
    assert per_engine[0] == per_engine[1]
