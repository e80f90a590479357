"""A journal that the first release wrote opens whole, whatever happens on the way."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from ruld.store.checking import examine
from ruld.store.database import FILE_NAME, JournalError
from ruld.store.journal import Journal
from ruld.store.migration import KEPT_COPY
from tests.support import released
from tests.support.stream import START, Sent, Stream, event, full_disk, life_of, reading, readings, shipped
from tests.support.tables import parse, run

# It ends as a kill would, with a write-ahead log, and the last batch's messages are never delivered.
RECORD = """
import json, os, sys
from pathlib import Path
from ruld.backends.cpu import CpuBackend
from ruld.bundle import load_bundle
from ruld.core.settings import Limits
from ruld.daemon.journal import Journal
from ruld.daemon.processor import Processor
from ruld.wire.messages import Incoming

bundle, journal, sent = load_bundle(None), Journal(Path(sys.argv[1])), []
processor = Processor(journal, bundle, CpuBackend(bundle).infer, limits=Limits(max_lives=4))
outgoing = []
for batch in json.load(sys.stdin):
    journal.delivered(posted.id for posted in outgoing)
    outgoing = processor.process([Incoming(t, json.dumps(d).encode(), float(sys.argv[2])) for t, d in batch])
    sent.append([(m.topic, m.payload.decode()) for posted in outgoing for m in posted.messages])
print(json.dumps(sent), flush=True)
os._exit(0)
"""
KILLED_AT_CALL = """
import os, sys
from pathlib import Path
from ruld.store.journal import Journal

def watch(event, arguments):
    if event in ("os.link", "os.rename", "os.remove", "sqlite3.connect"):
        calls.append(event)
        if len(calls) == int(sys.argv[2]):
            os._exit(70)

calls = []
sys.addaudithook(watch)
Journal(Path(sys.argv[1])).close()
"""


def fleet():
    worn = len(life_of(0)) - 5
    timed = [each | {"time": START - 999 + each["cycle"]} for each in readings(1, 60, oil=2.5, crew="A")]
    return {
        "worn": readings(1, worn),
        "carried": readings(1, worn) + readings(1, 8, seed=1),
        "blind": readings(1, worn) + [{"cycle": worn + n} for n in range(1, 8)],
        "renewed": [*readings(1, 40), event("failure", 40), event("overhaul", 41), *readings(42, 60, seed=1)],
        "failed": [*readings(1, 40), event("failure", 42)],
        "explained late": [*readings(1, 90), *readings(1, 9, seed=1), event("failure", 70)],
        "slipped": readings(1, 90) + readings(70, 80, seed=1),
        "pending": [*timed, event("sensor_replaced", 30, sensor="T50"), event("overhaul", 70)],
        "retired": [*readings(1, 9), event("retire", 9)],
        "held": readings(1, 30) + readings(1, 2, seed=1),
        "early": [event("overhaul", 200), *readings(201, 210)],
        "pruned": [d for n in range(6) for d in (*readings(1, 20 + 5 * n, n), event("overhaul", 20 + 5 * n))],
        **{f"bulk {n}": [readings(1, 150, seed=n % 3)] for n in range(56)},  # enough to be folded
        "unsent": [*readings(1, 3), "rubbish"],
    }


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    source = released.unpack(folder)
    batches = [
        [(f"engines/{name}/{'event' if 'event' in each else 'cycle'}", each) for each in documents]
        for name, documents in fleet().items()
    ]
    sent = json.loads(
        released.python(source, "-c", RECORD, folder / "state", START, input=json.dumps(batches))
    )
    shutil.copytree(folder / "state", folder / "copy")
    export = released.python(source, "-m", "ruld", "export", "--state-dir", folder / "copy")
    return {"source": source, "state": folder / "state", "sent": sent, "export": export}


@pytest.fixture
def state(old, tmp_path):
    return shutil.copytree(old["state"], tmp_path / "state")


def assert_whole(old, state):
    """An event with a row of its own may stand elsewhere in its life."""
    columns = list(parse(old["export"])[0])
    before, after = (
        sorted([row[name] for name in columns] for row in parse(text))
        for text in (old["export"], run("export", "--state-dir", state))
    )
    assert after == before


def test_it_opens_whole_with_its_episodes_and_unsent_messages(old, state):
    stream = Stream(state, infer=shipped()[1])
    with stream.journal:
        unsent = Sent(stream.journal.undelivered()).messages
        assert [[each.topic, each.payload.decode()] for each in unsent] == old["sent"][-1]
        before = {topic: json.loads(payload) for batch in old["sent"] for topic, payload in batch}
        sent = stream.connect()
        for name in fleet().keys() - {"retired"}:
            alert, estimate = before[f"engines/{name}/alert"], before[f"engines/{name}/rul"]
            for key in ("episode", "life", "level", "event", "blind"):
                assert sent.retained("alert", name)[key] == alert[key], name
            assert [sent.retained("rul", name)[key] for key in ("life", "cycle")] == [
                estimate["life"],
                estimate["cycle"],
            ]
        assert not sent.retained("alert", "retired") and not sent.rejections
        assert_whole(old, state)

        assert stream.send(reading(3, seed=1), engine="held").places == [(2, 1), (2, 2), (2, 3)]
        assert not stream.send(event("overhaul", 20), engine="pruned", retained=True).messages
        later = [each | {"time": START - 999 + each["cycle"]} for each in readings(61, 71)]
        assert stream.send(*later, engine="pending").places[-2:] == [(1, 70), (2, 71)]


def test_reading_it_does_not_upgrade_it(old, state):
    assert_whole(old, state)
    run("backup", state.parent / "copy", "--state-dir", state)
    assert (examine(state).format, (state / KEPT_COPY.format(1)).exists()) == (1, False)


def test_the_old_release_reads_the_copy_that_is_kept(old, state):
    Journal(state).close()
    assert examine(state).format == 3
    os.replace(state / KEPT_COPY.format(1), state / FILE_NAME)  # noqa: PTH105
    assert released.python(old["source"], "-m", "ruld", "export", "--state-dir", state) == old["export"]


def test_a_kill_at_any_step_leaves_one_format_or_the_other_whole(old, state):
    """Each try starts from what the kill before it left."""
    formats = []
    for call in range(1, 99):
        status = subprocess.run([sys.executable, "-c", KILLED_AT_CALL, state, str(call)]).returncode
        formats.append(examine(state).format)
        if formats[-2:] == [1, 3]:
            break
        assert status == 70
        with closing(sqlite3.connect(state / FILE_NAME)) as database:
            assert database.execute("SELECT count(*) FROM engines").fetchone()[0] == len(fleet())
    assert len(formats) > 5
    assert_whole(old, state)


@pytest.mark.parametrize("room", [1, 50_000, 400_000])
def test_a_full_disk_leaves_the_old_journal(old, state, room):
    with full_disk(room), pytest.raises(JournalError, match="cannot use the journal"):
        Journal(state)
    assert (examine(state).format, list(state.glob("*.partial*"))) == (1, [])
    Journal(state).close()
    assert_whole(old, state)


def test_an_id_with_space_around_it_joins_the_id_without(old, tmp_path):
    parts = {"4": readings(1, 9), "4 ": readings(10, 20), " 5": readings(1, 3)}
    batch = [(f"engines/{name}/cycle", each) for name, each in parts.items()]
    released.python(old["source"], "-c", RECORD, tmp_path, START, input=json.dumps([batch]))
    stream = Stream(tmp_path)
    with stream.journal:
        assert sorted(stream.connect().places) == [(1, 3), (1, 20)]
        assert (stream.spans("4"), stream.spans("5")) == ([(1, 1, 20, "running")], [(1, 1, 3, "running")])
