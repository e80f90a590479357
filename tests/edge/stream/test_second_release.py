"""A journal that the second release wrote opens whole: open cycles, unsent messages and corrections too."""

import json
import shutil

import pytest

from ruld.store.checking import examine
from ruld.wire.feed_settings import CycleSettings
from tests.edge.stream.test_migration import assert_whole, fleet
from tests.support import released
from tests.support.stream import START, Sent, Stream, event, life_of, reading, readings, shipped

# It ends as a kill would. The last batch's messages are never delivered, and its samples are never cut.
RECORD = """
import json, os, sys
from pathlib import Path
from ruld.daemon.processor import Processor
from ruld.daemon.serving import Serving
from ruld.model.backends.cpu import CpuBackend
from ruld.model.bundle import load_bundle
from ruld.store.journal import Journal
from ruld.wire.feed_settings import CycleSettings
from ruld.wire.messages import Incoming

bundle, journal, sent, now = load_bundle(None), Journal(Path(sys.argv[1])), [], float(sys.argv[2])
cycles = CycleSettings(running="running") if sys.argv[3] == "samples" else None
processor, outgoing = Processor(journal, Serving(bundle, CpuBackend(bundle).infer), cycles=cycles), []
for batch in json.load(sys.stdin):
    journal.delivered(posted.id for posted in outgoing)
    now += 1
    outgoing = processor.process([Incoming(t, json.dumps(d).encode(), now) for t, d in batch], now)
    outgoing += [] if batch else processor.maintain(now)
    while processor.pending:
        outgoing += processor.maintain(now)
    sent.append([(m.topic, m.payload.decode()) for posted in outgoing for m in posted.messages])
print(json.dumps(sent), flush=True)
os._exit(0)
"""
WORN = len(life_of(0)) - 5


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return released.unpack(tmp_path_factory.mktemp("released"), released.SECOND)


def record(source, state, input_, batches):
    addressed = [
        [(f"engines/{name}/{'event' if 'event' in each else 'cycle'}", each) for each in documents]
        for name, documents in batches
    ]
    sent = released.python(source, "-c", RECORD, state, START - 999, input_, input=json.dumps(addressed))
    copy = shutil.copytree(state, state.with_name("copy"))
    return {
        "sent": json.loads(sent),
        "export": released.python(source, "-m", "ruld", "export", "--state-dir", copy),
    }


def test_readings_and_corrections(source, tmp_path):
    corrected = {
        "mistaken": [*readings(1, WORN), event("overhaul", WORN - 20)],
        "O17": [*readings(1, 30), event("rename", to="017")],
        "rig": [*readings(1, 30), event("forget")],
    }
    old = record(source, state := tmp_path / "state", "readings", (corrected | fleet()).items())
    assert_whole(old, state)
    assert examine(state) == (2, None)
    stream = Stream(state, infer=shipped()[1])
    with stream.journal:
        assert [
            [each.topic, each.payload.decode()] for each in Sent(stream.journal.undelivered()).messages
        ] == old["sent"][-1]
        before = {topic: payload and json.loads(payload) for batch in old["sent"] for topic, payload in batch}
        sent = stream.connect()
        for name in fleet().keys() - {"retired"} | {"mistaken", "017"}:
            for key in ("episode", "life", "level", "event", "blind"):
                assert sent.retained("alert", name)[key] == before[f"engines/{name}/alert"][key], name
        assert not sent.rejections
        assert not any(sent.retained("alert", name) for name in ("retired", "O17", "rig"))
        assert_whole(old, state)
        for name, kind in (("mistaken", "overhaul"), ("O17", "rename"), ("rig", "forget")):
            stream.send(event("undo", of=kind), engine=name)
            assert stream.spans(name) == [(1, 1, WORN if name == "mistaken" else 30, "running")]
        assert stream.all.retained("alert", "mistaken")["level"] == "critical"


def run_samples(cycle):
    values = {key: value for key, value in reading(cycle).items() if key != "cycle"}
    began = START - 90_000 + 300 * cycle
    return [values | {"time": began + 60 * minute, "running": int(minute < 3)} for minute in range(4)]


def test_samples_with_an_open_cycle_and_some_that_were_never_cut(source, tmp_path):
    samples = [each for cycle in range(1, 61) for each in run_samples(cycle)]
    batches = [("7", samples[:200]), ("7", []), ("7", []), ("7", []), ("7", samples[200:218])]
    record(source, state := tmp_path / "state", "samples", batches)
    options = {"infer": shipped()[1], "cycles": CycleSettings(running="running")}
    upgraded, fresh = Stream(state, **options), Stream(tmp_path / "fresh", **options)
    with upgraded.journal, fresh.journal:
        for stream, rest in ((upgraded, samples[218:]), (fresh, samples)):
            stream.send(*rest)
            for _ in range(4):
                stream.maintain(1)
        assert upgraded.spans() == fresh.spans() == [(1, 1, 60, "running")]
        assert upgraded.all.retained("rul") == fresh.all.retained("rul")
        assert [cycle for _, cycle in upgraded.all.places] == [50, *range(51, 61)][
            -len(upgraded.all.places) :
        ]
