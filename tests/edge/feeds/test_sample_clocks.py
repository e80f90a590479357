"""Samples that come at the pace of the present make cycles, whatever their clock says."""

import pytest
from msgspec.structs import replace

from ruld.wire.feed_settings import CycleSettings
from tests.support.stream import START, Stream, reading, shipped

HOUR, DAY, RUN = 3600, 86_400, 600
CLOCKS = {
    "put back a day": lambda number, time: time - DAY * (number > 40),
    "put back a month": lambda number, time: time - 30 * DAY * (number > 40),
    "reset": lambda number, time: time - 27 * 365 * DAY * (number > 40),
    "once a month ahead": lambda number, time: time + 30 * DAY * (number == 40),
    "frozen": lambda number, time: min(time, START + 40 * HOUR),
}


@pytest.fixture
def stream(tmp_path):
    stream = Stream(tmp_path, shipped()[1], cycles=CycleSettings(running="running"))
    yield stream
    stream.journal.close()


def runs(stream, numbers, clock=lambda _, time: time):
    messages = []
    for number in numbers:
        tags = reading(number, running=1, mark=number)
        del tags["cycle"]
        for after, values in ((0, tags), (RUN, {"running": 0})):
            stream.now = START + HOUR * number + after
            document = values | {"time": clock(number, stream.now)}
            messages.append(stream.message(document, packet_id=2 * number + bool(after)))
    return messages


def marks(stream):
    for _ in range(3):
        stream.maintain(1)
    [(_, kept)] = stream.lives()
    return [each.unpack()[each.names.index("mark")] for each in kept]


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("is_redelivered", [False, True])
def test_the_life_goes_on(stream, clock, is_redelivered):
    stream.process(runs(stream, range(1, 21)))
    stream.process(batch := runs(stream, range(21, 61), CLOCKS[clock]))
    if is_redelivered:
        stream.restart()
        stream.process([replace(each, redelivered=True, received=stream.now) for each in batch])
    found, wanted = marks(stream), list(range(1, 61))
    if clock == "frozen":  # until that is clear, the runs count as one
        wanted[39:43] = [pytest.approx(40, abs=1)]
    assert found == wanted
    alert = stream.all.retained("alert")
    assert (alert["level"], alert["blind"]) == ("ok", False)


def test_a_slow_backlog_is_no_wrong_clock(stream):
    stream.process(runs(stream, [*range(1, 21), *range(41, 51)]))
    backlog = runs(stream, range(21, 41))
    stream.now = START + 52 * HOUR
    stream.process([replace(each, received=stream.now + 3 * at) for at, each in enumerate(backlog)])
    assert marks(stream) == list(range(1, 51))
