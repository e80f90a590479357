"""The shipped feeds and `ruld dry-run`, as real processes."""

import json
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest

from ruld.config import Settings
from ruld.daemon.inspection import Inspector
from ruld.demo.simulation import simulate_life
from ruld.domain.lives import Origin
from ruld.model.backends.cpu import CpuBackend
from ruld.model.estimator import Estimator
from ruld.wire.messages import Incoming
from tests.support.daemon import RULD, Daemon, reading
from tests.support.manual import ROOT
from tests.support.mosquitto import PATIENCE, Collector, Mosquitto
from tests.support.plant import DAWN, TAGS

CONFIGS = ROOT / "configs"


def ruld(*arguments, **options):
    command = [*RULD, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=2 * PATIENCE, **options)


@contextmanager
def started(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    with subprocess.Popen([*RULD, *map(str, arguments)], **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def as_telegraf(spec, lives, cycle):
    metrics = []
    for engine, life in lives.items():
        fields = reading(spec, life, cycle)
        fields["egt_celsius"] = (fields.pop("sensor_4") - 491.67) / 1.8
        fields["hpc_outlet_bar"], fields["fan_rpm"] = (
            fields.pop("sensor_7") / 14.503774,
            fields.pop("sensor_8"),
        )
        metrics.append({"name": "engine", "tags": {"engine": engine}, "fields": fields, "timestamp": 1.6e9})
    return "telegraf/host/engine", {"metrics": metrics}


def as_kepware(spec, lives, cycle):
    values = []
    for engine, life in lives.items():
        tags = reading(spec, life, cycle)
        tags["Cycle"], tags["EGT"] = tags.pop("cycle"), (tags.pop("sensor_4") - 491.67) / 1.8
        tags["N1"], tags["N2"] = tags.pop("sensor_8"), tags.pop("sensor_9")
        values += [{"id": f"{engine}.{tag}", "v": v, "q": True, "t": 1.6e12} for tag, v in tags.items()]
    return "iotgateway", {"timestamp": 1.6e12, "values": values}


@pytest.mark.parametrize(("name", "reshape"), [("telegraf", as_telegraf), ("kepware", as_kepware)])
def test_a_shipped_feed_gives_the_estimates_of_our_own_json(tmp_path, bundle, name, reshape):
    spec = bundle.spec
    lives = {"Plant.017": simulate_life(spec, 1)[-40:], "Plant.17": simulate_life(spec, 2)[:40]}
    with (
        Mosquitto(tmp_path) as broker,
        Daemon(tmp_path, broker, config=(CONFIGS / f"{name}.toml").read_text()),
        Collector(broker, "engines/+/rul") as client,
    ):
        for cycle in range(1, 41):
            client.publish(*reshape(spec, lives, cycle))
        for engine, life in lives.items():
            estimates = client.wait_for(f"engines/{engine}/rul", 40)
            assert [each["rul"] for each in estimates] == pytest.approx(expected(bundle, life), abs=0.11)
            assert estimates[-1]["time"] == "2020-09-13T12:26:40.000Z"


def expected(bundle, life):
    estimator = Estimator(bundle.spec, CpuBackend(bundle).infer)
    slots = np.full(len(life), estimator.open(Origin.FIRST_SEEN))
    return estimator.advance(slots, np.arange(1, len(life) + 1), life.round(4)).rul.tolist()


def test_a_dry_run_explains_messages_and_leaves_the_daemon_alone(tmp_path, bundle):
    config = 'client_id = "gateway"\nstate_dir = "untouched"\n' + (CONFIGS / "kepware.toml").read_text()
    topic, whole = as_kepware(bundle.spec, {"Plant.017": simulate_life(bundle.spec, 1)}, 1)
    faulty = [tag | {"q": not tag["id"].endswith("EGT")} for tag in whole["values"]]
    faulty.append({"id": "Plant.017.Oil", "v": 3, "q": True})
    no_units = [tag | {"v": 2 * tag["v"]} for tag in whole["values"]]
    with (
        Mosquitto(tmp_path, "log_type all") as broker,
        Daemon(tmp_path, broker, config=config) as daemon,
        Collector(broker, "engines/+/rul") as client,
        started("dry-run", "--config", daemon.config_path, "--broker", broker.url, "--count", 3) as dry_run,
    ):
        assert "listening to iotgateway/#" in dry_run.stderr.readline()
        for payload in (whole | {"values": faulty}, whole | {"values": no_units}, "\x1b[2J"):
            client.publish(topic, payload)
        output = dry_run.stdout.read()
        assert dry_run.wait(PATIENCE) == 1
        assert client.wait_for("engines/Plant.017/rul", cycle=1)
        assert broker.log.count(" as gateway ") == 1
        assert " as ruld-tool" in broker.log
        assert "PUBLISH from ruld-tool" not in broker.log
    assert not (daemon.folder / "untouched").exists()
    for shown in (
        "engine Plant.017, cycle 1, measured 2020-09-13T12:26:40.000Z",
        "missing: sensor_4\n",
        "not used by the model: Oil\n",
        "NO ESTIMATE",
        "REJECTED (malformed)",
        r"payload: \x1b[2J",
        "3 messages, 2 readings, 1 with no estimate, 1 rejected",
    ):
        assert shown in output


def test_a_dry_run_says_whether_it_heard_anything(tmp_path, bundle):
    with Mosquitto(tmp_path) as broker, Collector(broker) as client:
        silent = ruld("dry-run", "--broker", broker.url, "--seconds", 0.1)
        client.publish("engines/a/cycle", reading(bundle.spec, simulate_life(bundle.spec, 1), 1), retain=True)
        sound = ruld("dry-run", "--broker", broker.url, "--count", 1)
    assert (silent.returncode, sound.returncode) == (1, 0)
    assert "No message came on engines/+/cycle" in silent.stdout


def summary(messages, **config):
    inspector = Inspector(settings := Settings(**config), settings.catalog())
    for topic, payload in messages:
        inspector.describe(Incoming(topic, json.dumps(payload).encode(), DAWN))
    inspector.cut_due(DAWN)
    return "\n".join(inspector.finish(DAWN))


def test_a_dry_run_suggests_learning_only_for_what_fits_no_model(bundle):
    turbofan = ("engines/T1/cycle", reading(bundle.spec, simulate_life(bundle.spec, 1), 1))
    assert "[learn]" not in summary([turbofan])
    shown = summary([turbofan, ("engines/P1/cycle", {"cycle": 1, "load": 3, "oil": 60})])
    assert "No model fits engine P1." in shown
    assert "among: load, oil" in shown
    shown = summary([("plant/P1/load", 3), ("plant/P1/oil", 60)], **TAGS)
    assert "  [cycles]\n" in shown
    assert '  [learn]\n  after = "30d"' in shown


def test_a_dry_run_names_the_setting_for_a_quality_of_zero(tmp_path, shared):
    live = shared / "cases/tables/live"
    messages = [line.split(" ", 1) for line in (live / "quality_zero.txt").read_text().splitlines()]
    flags = ("--config", live / "runs.toml", "--count", len(messages))
    with (
        Mosquitto(tmp_path) as broker,
        Collector(broker) as client,
        started("dry-run", "--broker", broker.url, *flags) as dry_run,
    ):
        assert "listening to" in dry_run.stderr.readline()
        for message in messages:
            client.publish(*message)
        output = dry_run.stdout.read()
        assert dry_run.wait(PATIENCE) == 1
    assert "good_quality = [0]" in output
