import csv
import io
import json
import re
import subprocess
from pathlib import Path

import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from ruld.store.journal import Journal
from tests.support.daemon import RULD, reading
from tests.support.mosquitto import KEEP_BACKLOG, Collector, wait_until


def test_it_estimates_stops_cleanly_and_resumes_with_what_was_sent_meanwhile(rig, bundle):
    broker = rig.broker()
    client, daemon = rig.client(broker), rig.daemon(broker).start()
    status = client.wait_for(daemon.status_topic, state="online")[0]
    assert (status["model"], status["instance"]) == (bundle.name, "test")
    unbroken = rig.round_trip(client, "unbroken", *range(1, 41))
    rig.round_trip(client, "017", *range(1, 36))
    assert not re.search("torch|polars", Path(f"/proc/{daemon.process.pid}/maps").read_text())

    assert daemon.stop() == 0
    client.wait_for(daemon.status_topic, state="stopped")
    with Journal(daemon.state_dir) as journal:
        assert journal.undelivered() == []
    rig.send(client, "017", *range(36, 41))
    daemon.start()
    assert rig.expect(client, "017", 40)[0]["rul"] == pytest.approx(unbroken[-1]["rul"], abs=0.11)

    daemon.kill()
    client.wait_for(daemon.status_topic, state="lost")
    assert [s["state"] for s in client.payloads(daemon.status_topic)] == [
        "online",
        "stopped",
        "online",
        "lost",
    ]


def test_all_of_fd004_through_mosquitto_equals_predict(rig, cmapss):
    table = cmapss / "test_FD004.txt"
    predicted = subprocess.run([*RULD, "predict", table], capture_output=True, text=True, check=True).stdout
    expected = {(row["engine"], int(row["cycle"])): row for row in csv.DictReader(io.StringIO(predicted))}
    assert len(expected) == len(table.read_text().splitlines())
    broker = rig.broker(KEEP_BACKLOG)
    client, daemon = rig.client(broker), rig.daemon(broker).start()

    subprocess.run([*RULD, "replay", table, "--broker", broker.url, "--rate", "0"], check=True)
    client.wait_for("engines/+/rul", len(expected))
    metrics = daemon.metrics()
    assert daemon.stop() == 0
    client.wait_for(daemon.status_topic, state="stopped")

    estimates = client.payloads("engines/+/rul")
    assert sorted((e["engine"], e["cycle"]) for e in estimates) == sorted(expected)
    for estimate in estimates:
        row = expected[estimate["engine"], estimate["cycle"]]
        assert "|".join(estimate["flags"]) == row["flags"]
        for name in ("rul", "rul_low", "rul_high"):
            assert abs(estimate[name] - float(row[name])) < 0.101, (estimate, row)
    assert set(re.findall(r'^ruld_rul_cycles{engine="(.*)"}', metrics, re.M)) == {e for e, _ in expected}


def test_bad_and_huge_payloads_are_rejected_without_being_held_and_the_stream_goes_on(rig):
    broker = rig.broker()
    client, daemon = rig.client(broker), rig.daemon(broker).start()
    rig.round_trip(client, "1", 1)
    before = peak_megabytes(daemon)
    for payload in (b"not json", b"", b"[" * 100_000, b" " * (48 << 20)):
        client.publish("engines/1/cycle", payload)
    rig.round_trip(client, "1", 2)
    reasons = [rejection["reason"] for rejection in client.wait_for("ruld/test/rejected", 4)]
    assert reasons == ["malformed", "malformed", "malformed", "too_large"]
    assert peak_megabytes(daemon) - before < 24


def test_properties_qos_and_the_retain_flag_do_not_change_how_a_reading_is_read(rig):
    broker = rig.broker()
    client = rig.client(broker)
    payloads = [json.dumps(reading(rig.spec, rig.life, cycle)) for cycle in (1, 2, 3, 4)]
    client.publish("engines/é 1/cycle", payloads[0], retain=True)
    client.flush()
    rig.daemon(broker).start()
    properties = Properties(PacketTypes.PUBLISH)
    properties.UserProperty = [("note", "\ufeff" + "x" * 300)]  # paho itself cannot read this one back
    for qos in (0, 1, 2):
        client.client.publish("engines/é 1/cycle", payloads[qos + 1], qos, properties=properties)
    rig.expect(client, "é 1", 1, 2, 3, 4)


def peak_megabytes(daemon):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{daemon.process.pid}/status").read_text())[1]) / 1024


def test_a_burst_of_10000_survives_mosquittos_default_queue(rig):
    broker = rig.broker()
    daemon = rig.daemon(broker).start()
    with Collector(broker) as client:
        for engine in range(100):
            rig.send(client, engine, *range(1, 101), wait=False)
        client.flush()
    wait_until(
        lambda: "ruld_readings_total 10000" in daemon.metrics(), lambda: f"10,000 readings\n{broker.log}"
    )


def test_instances_split_a_fleet_by_filter_and_drop_a_filter_that_is_taken_away(rig):
    def config(*engines):
        return f"[topics]\nfilters = {[f'engines/{engine}/cycle' for engine in engines]}"

    broker = rig.broker()
    client = rig.client(broker)
    north = rig.daemon(broker, instance="north", config=config("a", "b")).start(wait=False)
    south = rig.daemon(broker, instance="south", config=config("c")).start()
    north.wait_for_log("state: online")
    for engine in "abc":
        rig.round_trip(client, engine, 1)
    wait_until(lambda: "ruld_readings_total 2.0" in north.metrics(), "north's two readings")
    assert 'engine="c"' in south.metrics()
    assert 'engine="a"' not in south.metrics()

    north.stop()
    north.config_path.write_text(config("a"))
    north.start()
    rig.send(client, "b", 2)
    rig.round_trip(client, "a", 2)
    assert [estimate["cycle"] for estimate in client.payloads("engines/b/rul") if estimate["cycle"] > 1] == []
    assert "ended the old subscriptions to engines/b/cycle" in north.log
