"""Export and import."""

import json
import shutil
import time

import pytest

from ruld.daemon.processor import Processor
from ruld.daemon.serving import Serving
from ruld.errors import UserError
from ruld.model.backends.cpu import CpuBackend
from ruld.store.journal import Journal
from ruld.tables import Layout, exporting, read_history, read_kinds
from tests.support.daemon import Daemon, undisturbed
from tests.support.mosquitto import Collector, Mosquitto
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
        processor = Processor(journal, Serving.of_bundle(bundle, CpuBackend(bundle).infer))
        processor.republish()
        while processor.pending:
            processor.maintain(time.time())
        return [(m.topic, json.loads(m.payload or "null")) for p in journal.undelivered() for m in p.messages]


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


def test_a_moved_engine_goes_on_as_it_would_have(recorded, bundle, tmp_path):
    old, new = shutil.copytree(recorded[0], tmp_path / "old"), tmp_path / "new"
    run("import", export(old, tmp_path / "one.csv", "--engine", "017"), "--state-dir", new)
    later = readings(bundle.spec, "017", 4, 70, time="2020-01-05T09:30:00Z")[60:]
    here, there = (
        [payload for topic, payload in undisturbed(bundle, folder, later) if topic == "engines/017/rul"][-10:]
        for folder in (old, new)
    )
    assert [payload["cycle"] for payload in there] == list(range(61, 71))
    assert here == there
    assert {row["engine"] for row in parse(run("export", "--state-dir", new))} == {"017"}


def test_after_two_imports_the_daemon_sends_only_final_states(bundle, tmp_path):
    worn_out = life_rows(bundle.spec, "A", 1, None, outcome="failed")
    rows = [*worn_out, *life_rows(bundle.spec, "A", 2, 35), *life_rows(bundle.spec, "B", 3, None)]
    path = write_csv(tmp_path / "f.csv", rows)
    with Mosquitto(tmp_path) as broker, Collector(broker, "engines/+/rul") as estimates:
        daemon = Daemon(tmp_path, broker)
        for _ in range(2):
            run("import", path, "--state-dir", daemon.state_dir)
        with Collector(broker, "engines/+/alert") as alerts, daemon:
            estimates.wait_for("engines/+/rul", 2)
            alerts.wait_for("engines/+/alert", 2)
            assert daemon.stop() == 0
    final = {row["engine"]: row for row in parse(run("predict", path))}
    same_estimates(list(final.values()), [json.loads(body) for _, body, _ in sorted(estimates.messages)])
    assert [json.loads(body)["level"] for _, body, _ in sorted(alerts.messages)] == ["ok", "critical"]


def test_no_cell_of_an_export_is_a_formula(bundle, tmp_path):
    messages = [
        *readings(bundle.spec, "-A", 1, 2, **{"=key()": 1.5}),
        *readings(bundle.spec, '@"B",', 1, 2),
    ]
    list(undisturbed(bundle, tmp_path, messages))
    rows = parse(export(tmp_path, tmp_path / "f.csv").read_text())
    assert "'=key()" in rows[0]
    assert {row["engine"] for row in rows} == {"'-A", '\'@"B",'}
    history = read_history([tmp_path / "f.csv"], Layout())
    assert (set(history.by_engine()), history.channels[-1]) == ({"-A", '@"B",'}, "=key()")


def test_one_layout_reads_a_users_file_and_an_export(bundle, tmp_path):
    (own := tmp_path / "own.csv").write_text("pump;starts;flow;length\nA;1;0,5;2\nA;2;1,234;2\n")
    list(undisturbed(bundle, tmp_path, [("engines/B/cycle", b'{"cycle": 1, "flow": 1.234}')]))
    layout = Layout(engine_column="pump", cycle_column="starts", life_column="length", decimal=",")
    lives = read_history([own, export(tmp_path, tmp_path / "f.csv")], layout).lives
    assert [(life.engine, life.outcome, life.values[-1, 0]) for life in lives] == [
        ("A", "failed", 1.234),
        ("B", "running", 1.234),
    ]


def test_readings_with_unclear_dates_are_not_imported_as_fresh(bundle, tmp_path):
    path = write_csv(tmp_path / "f.csv", life_rows(bundle.spec, "A", 1, 2, date="01/02/2020"))
    with pytest.raises(UserError, match="--date-order"):
        run("import", path, "--state-dir", tmp_path)
    run("import", path, "--state-dir", tmp_path, "--date-order", "dmy")
    assert parse(run("export", "--state-dir", tmp_path))[0]["time"] == "2020-02-01T00:00:00.000Z"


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


@pytest.mark.parametrize("timed", [True, False])
def test_an_engine_that_moves_away_and_back_is_unchanged(bundle, tmp_path, timed):
    messages = readings(bundle.spec, "A", 1, 150)
    if timed:
        stamps = (b'{"time": %d, ' % (1_700_000_000 + 60 * row) for row in range(150))
        messages = [(topic, stamp + body[1:]) for (topic, body), stamp in zip(messages, stamps, strict=True)]
    here, there = tmp_path / "here", tmp_path / "there"
    for gateway, other, part in ((here, there, messages[:50]), (there, here, messages[50:100])):
        list(undisturbed(bundle, gateway, part))
        moved = export(gateway, tmp_path / "moved.csv")
        list(undisturbed(bundle, gateway, event("A", "retire", None)))
        run("import", moved, "--state-dir", other)
    back, stayed = (
        dict(undisturbed(bundle, here, messages[100:])),
        dict(undisturbed(bundle, tmp_path, messages)),
    )
    assert back["engines/A/rul"] | {"time": 0} == stayed["engines/A/rul"] | {"time": 0}
    assert {(row["life"], row["outcome"]) for row in parse(run("export", "--state-dir", here))} == {
        ("1", "running")
    }


def test_export_then_import_keeps_alerts_that_the_last_readings_do_not_show(bundle, tmp_path):
    worn = len(life_rows(bundle.spec, "A", 1, None))
    blanks = [("engines/blind/cycle", b'{"cycle": %d, "setting_1": 0}' % (worn + n)) for n in range(1, 40)]
    messages = [*readings(bundle.spec, "blind", 1, None), *blanks]
    messages += readings(bundle.spec, "carried", 1, None) + readings(bundle.spec, "carried", 2, 20)
    before = dict(undisturbed(bundle, tmp_path, messages))
    run("import", export(tmp_path, tmp_path / "f.csv"), "--state-dir", tmp_path / "new")
    after = dict(retained(bundle, tmp_path / "new"))
    for name, blind in (("blind", True), ("carried", False)):
        for alerts in (before, after):
            assert [alerts[f"engines/{name}/alert"][key] for key in ("level", "blind")] == ["critical", blind]


def test_a_life_whose_rul_reaches_zero_is_imported_as_failed(bundle, tmp_path):
    rows = [row | {"RUL": 40 - row["cycle"], "kind": "steel"} for row in life_rows(bundle.spec, "A", 1)]
    run("import", write_csv(tmp_path / "f.csv", rows), "--state-dir", tmp_path)
    exported = parse(run("export", "--state-dir", tmp_path))
    assert {(row["outcome"], row["kind"], row.get("RUL")) for row in exported} == {("failed", "steel", None)}


def test_components_and_remarks_move_with_their_engine(bundle, tmp_path):
    sent = readings(bundle.spec, "A", 1, 40)
    remark = {"by": "=Ann", "note": 'Seal "B", see\nthe order'}
    messages = [
        *sent[:15],
        *event("A", "failure", 15, component="seal", **remark),
        *event("A", "overhaul", 15, component="fan"),
        *sent[15:],
        *event("A", "note", 20, **remark),
        *event("A", "accept", 30, by="Bo"),
        *event("A", "overhaul", 40),
        *readings(bundle.spec, "A", 2, 20),
        *event("A", "failure", 15, component="seal"),
    ]
    list(undisturbed(bundle, tmp_path, messages))
    first = export(tmp_path, tmp_path / "first.csv")
    run("import", first, "--state-dir", tmp_path / "new")
    assert "0 readings and 0 events" in run("import", first, "--state-dir", tmp_path / "new")
    assert export(tmp_path / "new", tmp_path / "second.csv").read_text() == first.read_text()

    old, new = read_history(tmp_path / "new", Layout()).lives
    assert [(e.kind, e.cycle, e.by) for e in old.events] == [
        ("note", 20, "=Ann"),
        ("accept", 30, "Bo"),
        ("overhaul", 40, None),
    ]
    assert [(e.component, e.note) for e in old.component_events] == [("seal", remark["note"]), ("fan", None)]
    assert (old.outcome, new.outcome, len(new.component_events)) == ("preventive", "running", 1)
    (kind,) = read_kinds(first, Layout(), by_component=True)
    assert kind.components == ["fan", "seal"]
    seals = read_history(first, Layout(component="Seal")).lives
    assert [(len(life.cycles), life.outcome) for life in seals] == [
        (15, "failed"),
        (25, "preventive"),
        (15, "failed"),
        (5, "running"),
    ]
