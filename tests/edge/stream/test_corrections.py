"""Mistakes can be undone, and their sender is told what came of each event."""

import pytest

from ruld.domain.readings import timestamp
from tests.support.stream import START, event, reading, readings


def undo(of, cycle=None, **more):
    return event("undo", cycle, of=of, **more)


def timed(first, last, seed=0, since=START - 10_000):
    return [each | {"time": since + 10 * each["cycle"]} for each in readings(first, last, seed)]


def state(stream, engine="7"):
    alert = stream.all.retained("alert", engine)
    return stream.all.retained("rul", engine), alert and (alert["life"], alert["level"], alert["event"])


def listed(stream):
    return sorted(view.engine for view in stream.processor.views())


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(
    "mistake",
    [
        event("failure", 190),
        event("failure", 20),
        event("overhaul", 40),
        event("overhaul", time=timestamp(START - 9800)),
        event("retire", 40),
        event("sensor_replaced", 30, sensor="T50"),
        event("forget"),
        event("rename", to="8"),
    ],
    ids=lambda each: f"{each['event']} {each['cycle']}",
)
def test_an_event_that_is_undone_leaves_no_trace(open_stream, mistake, restart):
    stream, clean = open_stream(), open_stream()
    for each in (stream, clean):
        each.send(*timed(1, 40))
    stream.send(mistake)
    assert state(stream) != state(clean)
    stream.send(*timed(41, 45))
    if restart:
        stream.restart()
    stream.send(mistake | {"event": "undo", "of": mistake["event"]})
    clean.send(*timed(41, 45))
    assert (state(stream), stream.spans(), listed(stream)) == (state(clean), clean.spans(), ["7"])
    assert not stream.send(mistake).estimates
    assert not stream.send(mistake, retained=True).messages
    assert stream.send(*timed(46, 46)).estimates == clean.send(*timed(46, 46)).estimates


def test_an_undone_event_can_be_entered_again_under_a_new_id(stream):
    stream.send(*readings(1, 40), event("overhaul", 20), undo("overhaul", 20), event("overhaul", 20, id="b"))
    assert stream.spans() == [(1, 1, 20, "preventive"), (2, 21, 40, "running")]
    assert not stream.send(undo("overhaul", 20), redelivered=True).messages
    stream.send(undo("overhaul", id="c"))
    assert stream.spans() == [(1, 1, 40, "running")]


def test_undo_takes_only_the_event_that_it_names(stream):
    stream.send(
        *timed(1, 60), event("overhaul", time=START - 9800), event("overhaul", 40), undo("overhaul", 20)
    )
    assert stream.spans() == [(1, 1, 40, "preventive"), (2, 41, 60, "running")]


@pytest.mark.parametrize("make", [readings, timed])
def test_rename_merges_into_an_engine_that_exists(open_stream, make):
    stream, clean = open_stream(), open_stream()
    clean.send(*make(1, 60))
    stream.send(*make(1, 20), *make(31, 60))
    stream.send(*make(21, 30), engine="O7")
    before = state(stream), state(stream, "O7")
    sent = stream.send(event("rename", to="7"), engine="O7")
    assert {m.topic for m in sent.messages if m.retain and not m.payload} == {
        "engines/O7/rul",
        "engines/O7/alert",
    }
    assert (state(stream), listed(stream)) == (state(clean), ["7"])
    stream.restart()
    stream.send(undo("rename"), engine="O7")
    assert ((state(stream), state(stream, "O7")), listed(stream)) == (before, ["7", "O7"])


def test_a_rename_can_be_undone_after_the_next(stream):
    stream.send(*timed(1, 20), event("rename", to="8"))
    stream.send(*timed(21, 30), event("rename", to="9"), engine="8")
    assert (stream.spans("9"), listed(stream)) == ([(1, 1, 30, "running")], ["9"])
    stream.send(undo("rename"))
    assert (stream.spans(), stream.spans("9")) == ([(1, 1, 20, "running")], [(1, 21, 30, "running")])
    assert "joined_late" in stream.all.retained("rul", "9")["flags"]


@pytest.mark.parametrize("correction", [event("forget"), event("rename", to="8")])
def test_what_comes_later_to_the_old_id_is_a_new_engine(stream, correction):
    stream.send(*readings(1, 20), correction, *readings(1, 5, seed=1))
    for marks in ({"retained": True}, {"redelivered": True}, {}):
        stream.send(correction, **marks)
        assert stream.spans() == [(1, 1, 5, "running")]


def test_mistyped_ids_can_be_forgotten_to_make_room(open_stream):
    stream = open_stream(limits={"max_engines": 3})
    for name in "abc":
        stream.send(reading(1), engine=name)
    assert stream.send(reading(1)).reasons == ["too_many_engines"]
    stream.send(event("forget"), engine="a")
    stream.restart()
    assert stream.send(reading(2)).places == [(1, 2)]
    assert {m.topic.split("/")[1] for m in stream.connect().messages} == {"b", "c", "7"}


def test_an_event_for_an_unknown_engine_is_reported_and_lists_nothing(stream):
    stream.send(*readings(1, 5), engine="017")
    sent = stream.send(event("overhaul", 5, id="a"), engine="O17")
    assert (sent.reasons, sent.receipts[0]["result"], sent.alerts) == (
        ["unknown_engine"],
        "unknown_engine",
        [],
    )
    assert listed(stream) == ["017"]


def test_space_around_an_id_is_no_part_of_it(stream):
    stream.send(reading(1), engine="4")
    assert stream.send(reading(2), engine="4 ").retained("rul", "4")["cycle"] == 2


@pytest.mark.parametrize(
    ("sent", "result", "words"),
    [
        (event("failure", 20), "applied", "life 2 ends at cycle 20, and its outcome is failed"),
        (event("overhaul"), "applied", "life 2 ends at cycle 20"),
        (event("overhaul", 25), "waiting", "its newest is cycle 20"),
        (event("overhaul", 85), "unused", "earlier life"),
        (undo("failure"), "unused", "no such failure"),
        (event("wash", 3), "rejected", "must be one of"),
        (event("rename", to="a/b"), "rejected", "printable"),
    ],
)
def test_the_receipt_says_what_was_made_of_it(stream, sent, result, words):
    stream.send(*readings(1, 90), event("overhaul", 90), *readings(1, 20, seed=1))
    answer = stream.send(sent | {"id": "a"})
    (receipt,) = answer.receipts
    assert (receipt["id"], receipt["result"], words in receipt["detail"]) == ("a", result, True)
    assert len(answer.rejections) == (result in ("unused", "rejected"))


def test_a_retained_event_that_was_not_used_counts_when_it_is_sent_again(stream):
    stream.send(*readings(1, 20))
    assert stream.send(event("overhaul", 30), retained=True).reasons == ["unused_event"]
    stream.send(event("overhaul", 30), *readings(21, 35))
    assert stream.spans() == [(1, 1, 30, "preventive"), (2, 31, 35, "running")]
