"""A plant's samples through a real broker and daemon, and through the commands that users type."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from ruld.config import load_settings
from ruld.domain.channels import NASA_CHANNELS
from ruld.domain.readings import timestamp
from tests.support.daemon import RULD, Daemon
from tests.support.manual import examples
from tests.support.mosquitto import KEEP_BACKLOG, PATIENCE, Collector, Mosquitto, wait_until
from tests.support.plant import DAWN, Plant, as_influx, as_json, as_sparkplug, as_tags, runs

CYCLES = '[cycles]\nrunning = "running"\nsettle = "10s"\n'
FORMATS = {
    "tags": (as_tags, '[topics]\ncycle = "plant/{engine}/{tag}"\n[feed]\nformat = "tags"'),
    "json": (as_json, ""),
    "influx": (as_influx, '[topics]\ncycle = "lines"\n[feed]\nformat = "influx"'),
    "sparkplug": (as_sparkplug, '[feed]\nformat = "sparkplug"'),
}
KEYS = ("rul", "rul_low", "rul_high")


def predict(path, *flags):
    output = subprocess.run([*RULD, "predict", path, *flags], capture_output=True, check=True).stdout
    rows = pl.read_csv(output, schema_overrides={"engine": pl.String}).iter_rows(named=True)
    return {
        (row["engine"], row["cycle"]): pytest.approx([row[key] for key in KEYS], abs=0.11) for row in rows
    }


@pytest.fixture(scope="module")
def fleet(cmapss, tmp_path_factory):
    """Samples of a NASA engine near failure and of one in six regimes, and the clean table's estimates."""
    tables, rows = [], []
    for name, subset, unit in (("A", "train_FD001", 39), ("B", "test_FD004", 6)):
        table = np.loadtxt(cmapss / f"{subset}.txt")
        values = table[table[:, 0] == unit, 2:][:128]
        tables.append(
            pl.DataFrame(values, NASA_CHANNELS).with_row_index("cycle", 1).with_columns(engine=pl.lit(name))
        )
        rows += runs(name, NASA_CHANNELS, values)
    pl.concat(tables).write_csv(path := tmp_path_factory.mktemp("fleet") / "clean.csv")
    return sorted(rows, key=lambda row: row[:2]), predict(path)


@pytest.mark.parametrize("feed", FORMATS)
def test_noisy_runs_sent_by_exception_and_killed_midway_give_the_clean_estimates(tmp_path, fleet, feed):
    (rows, wanted), (encode, config) = fleet, FORMATS[feed]
    messages = encode(rows)
    with (
        Mosquitto(tmp_path, KEEP_BACKLOG) as broker,
        Daemon(tmp_path, broker, config=CYCLES + config) as daemon,
        Collector(broker, "engines/+/rul", "ruld/+/rejected") as client,
    ):
        for place, message in enumerate(messages):
            if place == len(messages) // 3:
                client.wait_for("engines/A/rul", cycle=20)
            if place == len(messages) // 2 + 1:
                client.flush()
                daemon.kill()
            client.publish(*message)
        daemon.start()

        def found():
            estimates = client.payloads("engines/+/rul")
            return {(each["engine"], each["cycle"]): [each[key] for key in KEYS] for each in estimates}

        wait_until(lambda: found().keys() == wanted.keys(), "an estimate for each cycle")
        assert found() == wanted
        assert client.payloads("ruld/+/rejected") == []
        assert client.payloads("engines/A/rul")[-1]["health"] == "critical"


def test_the_historians_file_of_the_same_samples_gives_them_too(tmp_path, fleet):
    rows, wanted = fleet
    table = pl.DataFrame(
        [(timestamp(row[0]), *row[1:3], float(row[3])) for row in rows],
        ["time", "engine", "tag", "value"],
        orient="row",
    )
    table.write_csv(tmp_path / "historian.csv")
    found = predict(tmp_path / "historian.csv", "--running", "running", "--settle", "10s")
    assert {key: each.expected for key, each in found.items()} == wanted


def test_a_steady_tag_is_not_a_stuck_sensor_but_a_repeated_one_is(tmp_path, cmapss):
    values = np.loadtxt(cmapss / "train_FD001.txt", max_rows=40)[:, 2:]
    values[:, NASA_CHANNELS.index("sensor_4")] = 1400.6
    again = [(DAWN + 3600 * number, "repeated", "sensor_4", 1400.6) for number in range(40)]
    rows = sorted(runs("steady", NASA_CHANNELS, values) + runs("repeated", NASA_CHANNELS, values) + again)
    with (
        Mosquitto(tmp_path) as broker,
        Daemon(tmp_path, broker, config=CYCLES),
        Collector(broker, "engines/+/rul") as client,
    ):
        for message in as_json(rows):
            client.publish(*message)
        assert client.wait_for("engines/steady/rul", cycle=40)[0]["flags"] == []
        assert client.wait_for("engines/repeated/rul", cycle=40)[0]["flags"] == ["stuck:sensor_4"]


def test_the_manuals_example(tmp_path):
    for name, config in zip(("tags", "sparkplug"), examples("docs/connect.md", "toml"), strict=True):
        (tmp_path / name).write_text(config)
        assert load_settings(tmp_path / name).feed.format == name
    settings = load_settings(tmp_path / "tags")
    plant = Plant(topics=settings.topics, feed=settings.feed, cycles=settings.cycles)
    plant.send(*(line.split(" ", 1) for line in examples("docs/connect.md", "text")[0].splitlines()))
    assert plant.wait().cycles("017") == {1: {"T50": 1409.67, "rpm": 900, "vib_rms": 0.2, "vib_peak": 0.2}}


@contextmanager
def dry_run(broker, folder, config, *flags):
    (path := folder / "dry.toml").write_text(config)
    command = [*RULD, "dry-run", "--broker", broker.url, "--config", path, *map(str, flags)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "listening to" in process.stderr.readline()
            yield process
        finally:
            process.kill()


def read_until(process, words):
    lines = []
    while words not in (line := process.stdout.readline()):
        assert line, f"no {words!r} in:\n{''.join(lines)}"
        lines.append(line)
    return "".join([*lines, line])


def test_a_dry_run_leads_from_no_config_to_a_working_one(tmp_path, fleet):
    messages = as_tags([row for row in fleet[0] if row[0] <= DAWN + 70])

    def output(config, *flags):
        with dry_run(broker, tmp_path, config, *flags) as process:
            for message in messages:
                client.publish(*message)
            return process.stdout.read(), process.wait(PATIENCE)

    with Mosquitto(tmp_path, "log_type all") as broker, Collector(broker) as client:
        shown, _ = output("", "--seconds", 2)
        assert "not in topics.cycle: plant/A/running" in shown
        config = shown.partition("may fit them:")[2]
        shown, status = output(config, "--count", len(messages))
        assert ("NO CYCLES without the tag cycle (see [cycles]), for engine A, B." in shown, status) == (
            True,
            1,
        )
        shown, status = output(config + CYCLES, "--count", len(messages))
        assert "PUBLISH from ruld-tool" not in broker.log
    for words in (
        "plant/B/sensor_2\n",
        "engine A, new tags: running (marks cycles)",
        "engine B, cycle 1,",
        "sensor_2=642.72",
    ):
        assert words in shown
    assert status == 0


class Tahu:
    """An edge node with the device `A`, on Eclipse Tahu's own client."""

    def __init__(self, broker):
        node = shutil.which("node")
        if (
            not node
            or subprocess.run([node, "-e", "require('sparkplug-client')"], capture_output=True).returncode
        ):
            pytest.skip("Tahu's client is absent: npm install sparkplug-client, and set NODE_PATH")
        script = Path(__file__).with_name("tahu_edge_node.js")
        self.process = subprocess.Popen(
            [node, script, broker.url], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        read_until(self.process, '["birth"]')

    def call(self, *words):
        print(json.dumps(words), file=self.process.stdin, flush=True)

    def birth(self, second, **values):
        self.call("publishNodeBirth", {"timestamp": (DAWN + second) * 1000, "metrics": []})
        self.call("publishDeviceBirth", "A", self._payload(second, values, named=True))

    def data(self, second, options=None, more=None, **values):
        self.call("publishDeviceData", "A", self._payload(second, values, **more or {}), options)

    def _payload(self, second, values, named=False, **more):
        kinds = {"running": "Boolean", "sensor_2": "Float", "sensor_3": "Double", "sensor_4": "Int16"}
        metrics = [
            {
                "alias": list(kinds).index(name),
                "type": kinds[name],
                "value": value,
                "timestamp": (DAWN + second) * 1000,
            }
            | ({"name": name} if named else more)
            for name, value in values.items()
        ]
        return {"timestamp": (DAWN + second) * 1000, "metrics": metrics}

    def expect_rebirth_request(self):
        [metric] = json.loads(read_until(self.process, "ncmd").splitlines()[-1])[1]["metrics"]
        assert (metric["name"], metric["type"], metric["value"]) == ("Node Control/Rebirth", "Boolean", True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()


def test_a_dry_run_asks_tahus_client_for_a_rebirth_and_reads_its_metrics(tmp_path):
    config = '[cycles]\nrunning = "running"\n' + FORMATS["sparkplug"][1]
    with Mosquitto(tmp_path) as broker, Tahu(broker) as tahu:
        with dry_run(broker, tmp_path, config) as process:
            tahu.data(0, running=False)
            read_until(process, "--rebirth would ask")
        with dry_run(broker, tmp_path, config, "--rebirth") as process:
            tahu.data(1, running=False)
            tahu.expect_rebirth_request()
            tahu.birth(2, running=True, sensor_2=642.5, sensor_3=1580.25, sensor_4=-7)
            tahu.data(3, {"compress": True, "algorithm": "gzip"}, sensor_2=643.5)
            tahu.data(3, more={"properties": {"Quality": {"type": "Int32", "value": 0}}}, sensor_3=0)
            tahu.data(3, {"compress": True}, sensor_4=None)
            tahu.data(4, running=False)
            assert "sensor_2=643, sensor_3=1580.25, sensor_4=-7\n" in read_until(process, "values:")


def test_an_edge_node_holds_data_back_while_its_primary_host_is_down(tmp_path):
    config = '[cycles]\nrunning = "running"\n' + FORMATS["sparkplug"][1] + '\nhost_id = "ruld"'
    with (
        Mosquitto(tmp_path) as broker,
        Collector(broker, "spBv1.0/STATE/ruld", "engines/A/rul") as client,
        Daemon(tmp_path, broker, config=config) as daemon,
    ):
        client.wait_for("spBv1.0/STATE/ruld", online=True)
        with Tahu(broker) as tahu:
            tahu.birth(0, running=True, sensor_2=642, sensor_3=1580)
            tahu.data(10, running=False)
            client.wait_for("engines/A/rul", cycle=1)
            daemon.kill()
            client.wait_for("spBv1.0/STATE/ruld", online=False)
        daemon.start()
        client.wait_for("spBv1.0/STATE/ruld", 2, online=True)
        with Tahu(broker) as tahu:
            tahu.birth(100, running=False, sensor_2=643, sensor_3=1580)
            for second, values in (
                (20, {"running": True}),
                (25, {"sensor_2": 643}),
                (30, {"running": False}),
            ):
                tahu.data(second, more={"isHistorical": True}, **values)
            [estimate] = client.wait_for("engines/A/rul", cycle=2)
    assert estimate["time"] == timestamp(DAWN + 25)
    assert "missing:sensor_3" not in estimate["flags"]
