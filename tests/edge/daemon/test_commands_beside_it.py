"""`ruld event` and `ruld import`, with a real daemon and broker."""

import json
import shlex

import pytest

from ruld.errors import UserError
from tests.support.daemon import Daemon
from tests.support.manual import examples
from tests.support.mosquitto import Collector, Mosquitto, wait_until
from tests.support.tables import life_rows, parse, run, write_csv


@pytest.fixture
def gateway(tmp_path, bundle, monkeypatch):
    """A daemon that has engines 017 and O17, by an import made while it runs."""
    with Mosquitto(tmp_path) as broker, Daemon(tmp_path, broker) as daemon:
        monkeypatch.setenv("RULD_BROKER", broker.url)
        monkeypatch.setenv("RULD_STATE_DIR", str(daemon.state_dir))
        monkeypatch.chdir(tmp_path)
        rows = life_rows(bundle.spec, "017", 0, None) + life_rows(bundle.spec, "test-rig", 1, 5)
        for day, row in enumerate(rows):
            row["time"] = 1_767_225_600 + 3600 * day
        rows[3]["engine"] = "O17"
        with Collector(broker, "engines/017/alert") as alerts:
            assert "3 engines" in run("import", write_csv(tmp_path / "history.csv", rows))
            alerts.wait_for("engines/017/alert", 1)
            daemon.alerts, daemon.length = alerts, len(rows) - 5
            yield daemon


def levels(gateway):
    return [json.loads(payload)["level"] for _, payload, _ in gateway.alerts.messages]


def test_an_import_reaches_the_running_daemon_once(gateway):
    assert "Added 0 readings" in run("import", "history.csv")
    assert levels(gateway) == ["critical"]
    assert not list((gateway.state_dir / "inbox").iterdir())


def test_event_says_what_the_daemon_made_of_it(gateway):
    assert f"life 1 ends at cycle {gateway.length}" in run("event", "017", "overhaul")
    assert "undone" in run("event", "017", "undo", "--of", "overhaul")
    wait_until(lambda: levels(gateway) == ["critical", "ok", "critical"], lambda: levels(gateway))
    with pytest.raises(UserError, match="there is no engine 17"):
        run("event", "17", "failure", "--cycle", 9)
    with pytest.raises(UserError, match='"time" must'):
        run("event", "017", "failure", "--time", "noon")
    gateway.stop()
    with pytest.raises(UserError, match="no daemon answered"):
        run("event", "017", "failure", "--wait", 0.2)


def test_the_manuals_corrections(gateway):
    for block in examples("docs/events.md", "sh"):
        for line in block.splitlines():
            words, _, target = line.partition("#")[0].partition(">")
            said = run(*shlex.split(words)[1:])
            if target:
                (gateway.folder.parent / target.strip()).write_text(said)
    rows = parse(run("export"))
    assert ({row["engine"] for row in rows}, len(rows)) == ({"017"}, gateway.length)
    assert [row["outcome"] for row in (rows[0], rows[-1])] == ["preventive", "running"]
