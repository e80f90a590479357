"""An engine whose samples keep coming, and make no new cycle, is blind and says why."""

import pytest

from ruld.wire.feed_settings import CycleSettings
from tests.support.stream import START, Stream, event, reading, shipped

EVERY = 120  # seconds from one run to the next


def runs(first, last, length=30, error=0, stops=True):
    for number in range(first, last + 1):
        start, tags = START + EVERY * number + error, reading(number)
        del tags["cycle"]
        yield tags | {"time": start, "running": 1}
        yield {"time": start + length, "running": int(not stops)}


def send(stream, samples, engine="7"):
    stream.send(*samples, engine=engine)
    for _ in range(3):
        stream.maintain(1)
    return stream.all.retained("alert", engine)


@pytest.fixture
def stream(tmp_path):
    stream = Stream(tmp_path, shipped()[1], cycles=CycleSettings(running="running", settle="10s"))
    stream.now += 100 * EVERY
    assert send(stream, runs(1, 20))["level"] == "ok"
    yield stream
    stream.journal.close()


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (list(runs(21, 40, stops=False)), "never ends"),
        (list(runs(21, 40, length=5)), "too short"),
        (list(runs(21, 40, error=-30 * 86_400)), "check its clock"),
        ([each | {"time": START + 21 * EVERY} for each in runs(21, 40)], "check its clock"),
        ([each | {"running": "Bad"} for each in runs(21, 40)], "is bad"),
        ([b"{"] * 20, "rejected"),
    ],
    ids=["stuck", "short", "slipped", "frozen", "bad", "unreadable"],
)
def test_it_is_blind_until_a_cycle_comes(stream, samples, cause):
    alert = send(stream, samples)
    assert (alert["level"], cause in alert["blind_reason"]) == ("warning", True)
    stream.restart()
    stream.connect()
    assert send(stream, [])["blind"]
    assert not send(stream, runs(41, 42))["blind"]


def test_neither_repeats_nor_a_backlog_blind_it(stream):
    send(stream, runs(41, 42))
    for samples in (runs(1, 20), runs(21, 40)):
        send(stream, samples)
    assert not any(alert["blind"] for alert in stream.all.alerts)
    assert stream.spans() == [(1, 1, 42, "running")]


def test_a_restart_takes_back_no_cycle_even_for_a_moment(stream):
    stream.restart()
    assert stream.connect().places == [(1, 20)]


def test_a_rename_takes_the_samples_that_were_still_waiting(stream):
    stream.send(*runs(21, 23), event("rename", to="7"), engine="O7")
    send(stream, runs(24, 30))
    assert [len(kept) for _, kept in stream.lives()] == [30]
