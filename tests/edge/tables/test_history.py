"""Export and import."""

import json
import time

import pytest

from ruld.backends.cpu import CpuBackend
from ruld.daemon.journal import Journal
from ruld.daemon.processor import Processor
from ruld.errors import UserError
from ruld.tables import Layout, exporting, read_history
from tests.support.daemon import undisturbed
from tests.support.tables import life_rows, parse, run, same_estimates, write_csv


def readings(spec, engine, seed, count=40, first_cycle=1, **constants):
    rows = life_rows(spec, None, seed, count, first_cycle, **constants)
    return [
        (f"engines/{engine}/cycle", json.dumps(row).replace('"engine": null, ', "").encode()) for row in rows
    ]


def event(engine, kind, cycle, **more):
    return [(f"engines/{engine}/event", json.dumps({"event": kind, "cycle": cycle, **more}).encode())]


def retained(bundle, state_dir):
    """All that a daemon publishes when it starts on this journal."""
    with Journal(state_dir) as journal:
        processor = Processor(journal, bundle, CpuBackend(bundle).infer)
        processor.republish()
        while processor.pending:
            processor.maintain(time.time())
        return [(m.topic, json.loads(m.payload or "null")) for p in journal.parcels() for m in p.messages]


def export(state_dir, path, *options):
    path.write_text(run("export", "--state-dir", state_dir, *options))
    return path


@pytest.fixture(scope="module")
def recorded(bundle, tmp_path_factory):
    """A journal with every kind of life, and the estimates that were published as it was written."""
    spec, folder = bundle.spec, tmp_path_factory.mktemp("recorded")
    messages = [
        *readings(spec, "017", 1, oil=3.5),
        *event("017", "failure", 40),
        *event("017", "overhaul", 40),
        *readings(spec, "017", 2, first_cycle=41),
        *event("017", "overhaul", 82),
        *readings(spec, "017", 3, 30),
        *readings(spec, "017", 4, 20),
        *event("017", "sensor_replaced", 21, sensor="T50"),
        *readings(spec, "017", 4, 60)[20:],
        *event("1.0", "overhaul", 200),
        *readings(spec, "1.0", 5, first_cycle=201),
        *readings(spec, "=A", 6, None),
        *readings(spec, "1", 7),
        *event("1", "retire", 40),
        *readings(spec, "2", 8),
        *event("2", "overhaul", 40),
        *event("2", "sensor_replaced", 140, sensor="s2"),
    ]
    return folder, list(undisturbed(bundle, folder, messages))


def test_training_reads_each_lifes_outcome(recorded, bundle, tmp_path):
    history = read_history([export(recorded[0], tmp_path / "all.csv")], Layout())
    assert history.channels == (*bundle.spec.channels, "oil")
    assert [(life.engine, life.number, life.outcome, life.failure_cycle) for life in history.lives] == [
        ("1", 1, "preventive", None),
        ("1.0", 2, "running", None),
        ("2", 1, "preventive", None),
        ("017", 1, "failed", 40),
        ("017", 2, "preventive", None),
        ("017", 3, "preventive", None),
        ("017", 4, "running", None),
        ("=A", 1, "running", None),
    ]
    assert history.lives[6].replacements == (("sensor_4", 21),)
    assert "\n=A" not in (tmp_path / "all.csv").read_text()


def test_predict_on_an_export_repeats_the_daemon(recorded, tmp_path):
    folder, published = recorded
    predicted = parse(run("predict", export(folder, tmp_path / "one.csv", "--engine", "017")))
    live = {(p["life"], p["cycle"]): p for topic, p in published if topic == "engines/017/rul"}
    same_estimates(predicted, list(live.values()))
    assert [row["time"] for row in predicted] == [payload["time"] for payload in live.values()]


def test_engines_move_to_another_gateway_unchanged(recorded, bundle, tmp_path, monkeypatch):
    first = export(recorded[0], tmp_path / "first.csv")
    run("import", first, "--state-dir", tmp_path / "new")
    assert "Added 0 readings and 0 events" in run("import", first, "--state-dir", tmp_path / "new")
    monkeypatch.setattr(exporting, "BATCH_CELLS", 100)
    assert export(tmp_path / "new", tmp_path / "second.csv").read_text() == first.read_text()

    before, after = dict(recorded[1]), retained(bundle, tmp_path / "new")
    assert len(dict(after)) == len(after)
    for engine in ("017", "1.0", "=A"):
        assert dict(after)[f"engines/{engine}/rul"] == before[f"engines/{engine}/rul"]
    levels = [payload["level"] for topic, payload in after if topic == "engines/=A/alert"]
    assert levels == ["critical"]


def test_events_alone_can_be_imported_later(bundle, tmp_path):
    state = ("--state-dir", tmp_path / "state")
    run("import", write_csv(tmp_path / "f.csv", life_rows(bundle.spec, "A", 1)), *state)
    records = write_csv(tmp_path / "records.csv", [{"engine": "A", "cycle": 25, "event": "overhaul"}])
    assert "0 readings and 1 events" in run("import", records, *state)
    assert "0 readings and 0 events" in run("import", records, *state)
    lives = [(row["life"], row["outcome"]) for row in parse(run("export", *state))]
    assert lives == [("1", "preventive")] * 25 + [("2", "running")] * 15


def test_spellings_of_one_channel_share_a_column(bundle, tmp_path):
    messages = readings(bundle.spec, "A", 1, 2, engine_id=5, outcome=1)
    messages[1] = messages[1][0], messages[1][1].replace(b'"sensor_2"', b'"T24"')
    list(undisturbed(bundle, tmp_path, messages))
    history = read_history([export(tmp_path, tmp_path / "f.csv")], Layout())
    assert history.channels == bundle.spec.channels
    assert (history.lives[0].values > -1).all()
    assert history.lives[0].outcome == "running"


def test_beside_a_running_daemon_export_works_and_import_says_what_to_do(bundle, tmp_path):
    path = write_csv(tmp_path / "f.csv", life_rows(bundle.spec, "A", 1))
    with Journal(tmp_path):
        with pytest.raises(UserError, match=r"daemon is running.*Stop it"):
            run("import", path, "--state-dir", tmp_path)
        assert run("export", "--state-dir", tmp_path).count("\n") == 1


def test_mistakes(recorded, bundle, tmp_path):
    with pytest.raises(UserError, match="no engine '17'"):
        run("export", "--state-dir", recorded[0], "--engine", "17")
    with pytest.raises(UserError, match="no journal"):
        run("export", "--state-dir", tmp_path)
    state = ("--state-dir", tmp_path / "state")
    with pytest.raises(UserError, match="'a/b' cannot be part of a topic"):
        run("import", write_csv(tmp_path / "f.csv", life_rows(bundle.spec, "a/b", 1)), *state)
    run("import", write_csv(tmp_path / "f.csv", life_rows(bundle.spec, "A", 1)), *state)
    with pytest.raises(UserError, match="not imported: engine 'A'"):
        run("import", write_csv(tmp_path / "f.csv", life_rows(bundle.spec, "A", 2)), *state)
