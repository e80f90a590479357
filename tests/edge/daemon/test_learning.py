"""From an empty gateway to a warning with `ruld run` alone, through a real broker."""

import shutil

import polars as pl
import pytest

from tests.support.daemon import Daemon
from tests.support.machines import DAY, machine, with_fault
from tests.support.manual import examples
from tests.support.mosquitto import Collector, Mosquitto, wait_until
from tests.support.tables import parse, run

[CONFIG] = examples("docs/day-one.md", "toml")
PUMP = with_fault(machine("P1", days=50), 20, 40, 2)
LEARNT = "learnt what is normal for P1"


@pytest.fixture
def plant(tmp_path):
    with (
        Mosquitto(tmp_path) as broker,
        Collector(broker, "engines/+/rul", "engines/+/alert") as client,
        Daemon(tmp_path, broker, config=CONFIG) as daemon,
    ):
        yield client, daemon


def send(client, first_day, last_day, table=PUMP):
    """Returns the newest estimate."""
    part = table.filter(DAY.is_between(first_day, last_day, "left"))
    for day in part.drop("engine").with_columns(pl.col("time").dt.strftime("%FT%TZ")).iter_slices(24):
        client.publish("engines/P1/cycle", day.to_dicts())
    return client.wait_for("engines/P1/rul", cycle=part["cycle"][-1])[-1]


def test_from_an_empty_gateway_to_a_warning(plant):
    client, daemon = plant
    assert send(client, 0, 29)["flags"] == ["recording"]
    send(client, 29, 31)
    daemon.wait_for_log(LEARNT)
    model = client.wait_for("engines/P1/rul", health="normal")[-1]["model"]
    assert "bearing_temp: +" in daemon.log
    assert send(client, 31, 40)["health"] == "normal"
    assert {alert["level"] for alert in client.payloads("engines/P1/alert")} == {"ok"}

    assert daemon.stop() == 0
    daemon.start()
    newest = send(client, 40, 45)
    assert (newest["model"], newest["suspect"]) == (model, "bearing_temp")
    assert "bearing_temp reads" in client.wait_for("engines/P1/alert", level="warning")[0]["reason"]
    assert LEARNT not in daemon.log

    client.publish("engines/P1/event", {"event": "accept", "id": "checked"})
    assert send(client, 45, 50)["health"] == "normal"
    wait_until(lambda: client.payloads("engines/P1/alert")[-1]["level"] == "ok")

    published = {each["cycle"]: each for each in client.payloads("engines/P1/rul") if each["model"] == model}
    predicted = [row for row in parse(run("predict", daemon.state_dir)) if int(row["cycle"]) in published]
    assert len(predicted) >= 19 * 24
    for row in predicted:
        estimate = published[int(row["cycle"])]
        assert (row["model"], row["health"]) == (model, estimate["health"])
        assert float(row["anomaly"]) == pytest.approx(estimate["anomaly"], abs=0.011)


def test_a_fault_in_the_backlog_is_not_learnt_and_a_forgotten_engine_loses_its_model(plant):
    client, daemon = plant
    send(client, 0, 50)
    client.wait_for("engines/P1/alert", level="critical")

    client.publish("engines/P1/event", {"event": "forget", "id": "sold"})
    wait_until(lambda: not list(daemon.state_dir.glob("models/*")))
    other = machine("P1", days=60, seed=1, warmer=30).with_columns(pl.col("cycle") + 5000)
    assert send(client, 58, 60, other)["flags"] == ["recording"]


def test_readings_flow_while_learning_fails(plant):
    client, daemon = plant
    shutil.copy(daemon.config_path, daemon.state_dir / "models")  # a file, where the folder should be
    send(client, 0, 31)
    daemon.wait_for_log("cannot learn what is normal for P1 yet")
    assert send(client, 31, 32)["flags"] == ["recording"]
