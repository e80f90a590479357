"""The manual's path from an empty gateway to a remaining life, with pumps and a real broker and daemon."""

import shlex

import polars as pl
import pytest
from click.testing import CliRunner

from ruld.cli import ruld
from ruld.model.bundle import load_bundle
from tests.support.daemon import Daemon
from tests.support.manual import examples
from tests.support.mosquitto import Collector, Mosquitto
from tests.support.pumps import LAST, pump_fleet

PUMPS = 12
CYCLE = pl.col("cycle")


class Plant:
    def __init__(self, broker, client, daemon):
        self.broker, self.client, self.daemon = broker, client, daemon

    def send(self, table):
        """Returns each pump's newest estimate."""
        lives = table.partition_by("pump", as_dict=True, include_key=False)
        for (pump,), life in lives.items():
            self.client.publish(f"engines/{pump}/cycle", life.to_dicts())
        return [
            self.client.wait_for(f"engines/{pump}/rul", cycle=life["cycle"][-1])[-1]
            for (pump,), life in lives.items()
        ]

    def run(self, line):
        _, *arguments = shlex.split(line.replace("/var/lib/ruld", str(self.daemon.state_dir)))
        variables = {"RULD_BROKER": self.broker.url, "RULD_EFFORT": "0.2"}
        result = CliRunner().invoke(ruld, arguments, env=variables, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def serve(self, folder):
        self.daemon.config_path.write_text(f"model = '{folder}'")
        self.daemon.reload()
        self.client.wait_for("ruld/+/status", model=load_bundle(folder).name, recording=False)


@pytest.fixture
def plant(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with (
        Mosquitto(tmp_path) as broker,
        Collector(broker, "engines/+/rul", "engines/+/alert", "ruld/+/status") as client,
        Daemon(tmp_path, broker) as daemon,
    ):
        yield Plant(broker, client, daemon)


def test_from_recording_to_remaining_life(plant, tmp_path):
    learn_health, enter_failure, learn_life, compare = "".join(examples("docs/day-one.md", "sh")).splitlines()
    fleet, client = pump_fleet(PUMPS), plant.client
    healthy = CYCLE <= LAST // 3

    assert {tuple(each["flags"]) for each in plant.send(fleet.filter(healthy))} == {("recording",)}
    client.wait_for("ruld/+/status", recording=True)
    assert not client.payloads("engines/+/alert")

    assert f"(0 failed, {PUMPS} not)" in plant.run(learn_health)
    plant.serve(tmp_path / "healthy")
    for estimate in plant.send(fleet.filter(~healthy)):
        assert (estimate["health"], estimate["rul"], estimate["risk"]) == ("critical", None, None)
        alerts = f"engines/{estimate['engine']}/alert"
        critical = client.wait_for(alerts, level="critical")[0]
        assert client.payloads(alerts)[0]["level"] == "ok"
        assert estimate["cycle"] // 3 < critical["cycle"] < estimate["cycle"] - 5
        assert critical["cause"] == "anomaly" and not critical["blind"]
        assert ("vibration", "up") in [(each["sensor"], each["direction"]) for each in critical["sensors"]]

    for pump in fleet["pump"].unique():
        assert "applied" in plant.run(enter_failure.replace("P007", pump))
    assert f"({PUMPS} failed, 0 not)" in plant.run(learn_life)
    comparison = plant.run(compare)
    assert all(load_bundle(tmp_path / name).name in comparison for name in ("healthy", "life"))

    plant.serve(tmp_path / "life")
    new = pump_fleet(3, seed=1).with_columns(pump="N" + pl.col("pump"))
    for estimate in plant.send(new.filter(CYCLE <= LAST - 5)):
        assert estimate["health"] == "critical" and estimate["rul"] < 15 and estimate["risk"]
