"""Promise 7: what cannot be used is rejected, and the stream goes on."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from ruld.daemon.dispatch import REJECTION_REASONS
from ruld.daemon.processor import MOST_REJECTIONS_SENT, MOST_UNUSABLE
from ruld.domain.readings import ChannelMap, Unusable, timestamp
from ruld.wire.events import read_event
from ruld.wire.messages import QUOTED_BYTES, Incoming, reading_payload, rejection
from ruld.wire.payloads import Decoder
from ruld.wire.topics import Topics, TopicSettings
from tests.support.stream import START, event, reading, readings, shipped

SPEC = shipped()[0].spec
DECODER = Decoder([SPEC], 2**20)
REFUSED = {
    "malformed": [b"", b"{", b"\xff\xfe", b"31", b"null", b"[]", b"[[]]", b"[" * 100_000, b'{"a":' * 100_000],
    "too_large": [b" " * (2**20 + 1), reading(1) | {f"key {n}": 0 for n in range(1100)}],
    "bad_cycle": [
        {"s2": 1},
        *({"cycle": cycle} for cycle in (-1, 1.5, True, None, 2**53, [1])),
        event("retire", -1),
    ],
    "bad_time": [event("failure", time="noon")],
    "bad_event": [
        *(event("wash", 1), event(["overhaul"], 1), event("overhaul"), event("sensor_replaced", 1)),
        *(event("undo"), event("undo", of="undo"), event("rename"), event("rename", to="7")),
        *(event("sensor_replaced", 1, sensor=name) for name in ("sensor_99", "setting_1", 2)),
    ],
}


@pytest.mark.parametrize("reason", REFUSED)
def test_bad_payloads_are_rejected_by_name(stream, reason):
    sent = stream.send(*REFUSED[reason], reading(1))
    assert sent.reasons == [reason] * len(REFUSED[reason])
    assert sent.places == [(1, 1)]
    assert stream.processor.totals.rejections[reason] == len(REFUSED[reason])
    assert all(
        len(each["payload"]) <= QUOTED_BYTES and "engines/7/" in each["topic"] for each in sent.rejections
    )


@pytest.mark.parametrize("name", ["", " ", "a\nb", "\x1b[2J", "\u202e17", "a\\b", "x" * 129, "x" * 60_000])
def test_odd_engine_ids_are_rejected(stream, name):
    assert stream.send(reading(1), engine=name).reasons == ["bad_engine_id"]
    assert stream.processor.views() == []


def test_ids_are_text(stream):
    names = ["17", "017", "Müller 2", "发动机", "'; DROP TABLE engines; --", "{instance}"]
    sent = stream.process([stream.message(reading(1), name) for name in names])
    assert [sent.retained("rul", name)["engine"] for name in names] == names


def test_one_bad_reading_does_not_spoil_its_array(stream):
    sent = stream.send([reading(1), {"cycle": "x"}, 7, reading(2)])
    assert (sent.places, sent.reasons) == ([(1, 1), (1, 2)], ["bad_cycle", "malformed"])


def test_a_message_full_of_rubbish_costs_few_rejections(stream):
    assert len(stream.send([0] * 200_000).rejections) == MOST_REJECTIONS_SENT + 1
    assert stream.processor.totals.rejections["malformed"] == MOST_UNUSABLE


def test_a_flood_of_ids_evicts_no_engine(open_stream):
    stream = open_stream(limits={"max_engines": 3})
    sent = stream.process([stream.message(reading(1), str(name)) for name in range(7, 57)])
    assert sent.reasons == ["too_many_engines"] * 47
    stream.restart()
    assert stream.send(reading(2)).places == [(1, 2)]


def test_a_full_life_keeps_its_start_and_its_newest_readings_and_its_estimates(open_stream):
    short, whole = open_stream(limits={"max_cycles": 200}), open_stream()
    for first in range(1, 601, 20):
        documents = [reading(cycle, cycle // 50, row=cycle % 50) for cycle in range(first, first + 20)]
        sent = short.send(*documents)
        assert (sent.estimates, sent.rejections) == (whole.send(*documents).estimates, [])
        if first % 3 == 0:
            short.processor.prepare_to_stop()
            short.restart()
    ((life, _),) = short.lives()
    assert len(life.rows) <= 200
    assert life.counters[[0, 49, -100, -1]].tolist() == [1, 50, 501, 600]


def test_a_flood_of_events_is_bounded(stream):
    sent = stream.send(reading(1), *(event("overhaul", 10 * number) for number in range(1, 300)))
    assert set(sent.reasons) == {"too_many_events"}


def test_a_retained_retire_must_name_its_cycle(stream):
    assert stream.send(event("retire"), retained=True).reasons == ["bad_event"]


def test_a_fault_of_our_own_costs_only_the_message_that_meets_it(stream, monkeypatch):
    append = stream.journal.append_readings

    def fail_at_cycle_2(names, serials, arrived, prints):
        assert all(each.cycle != 2 for each in arrived)
        append(names, serials, arrived, prints)

    monkeypatch.setattr(stream.journal, "append_readings", fail_at_cycle_2)
    sent = stream.send(*readings(1, 3))
    assert (sent.places, sent.reasons) == ([(1, 1), (1, 3)], ["internal_error"])
    assert stream.processor.totals.readings == 2


@pytest.mark.parametrize(
    "time",
    [
        "2027-01-05T09:30:00.120Z",
        "2027-01-05 10:30:00.12+01:00",
        1799141400.12,
        1799141400120,
        1799141400120 * 10**6,
    ],
)
def test_the_usual_forms_of_time(time):
    ((_, decoded),) = DECODER.readings("7", json.dumps({"Cycle": 3.0, "time": time}).encode(), START)
    assert (decoded.cycle, timestamp(decoded.time)) == (3, "2027-01-05T09:30:00.120Z")


KEYS = st.sampled_from(
    ["cycle", "Cycle", "time", "event", "sensor", "of", "to", "id", "s2", "T24", "setting_1"]
) | st.text(max_size=4)
SCALARS = st.sampled_from(
    [None, True, "retire", "undo", "rename", "sensor_replaced", "s2", "9999-12-31T23:59:59Z", 10**400]
)
VALUES = st.recursive(
    SCALARS | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)
DOCUMENTS = VALUES | st.dictionaries(KEYS, VALUES, max_size=4).map(lambda keys: {"cycle": 1} | keys)
SPLICES = st.tuples(st.integers(0, 500), st.integers(0, 3), st.binary(max_size=3))


def spliced(splice):
    (start, length, new), payload = splice, json.dumps(reading(1, time=timestamp(START))).encode()
    return payload[:start] + new + payload[start + length :]


@settings(max_examples=250, derandomize=True, deadline=None, database=None)
@given(DOCUMENTS.map(lambda each: json.dumps(each).encode()) | SPLICES.map(spliced) | st.binary(max_size=30))
def test_the_decoder_raises_nothing_but_unusable(payload):
    for decode in (
        lambda: list(DECODER.readings("7", payload, START)),
        lambda: [[read_event(payload, "7", False, str)]],
    ):
        try:
            parts = decode()
        except Unusable as why:
            parts = [why]
        for part in parts:
            if isinstance(part, Unusable):
                assert json.loads(rejection(part, "topic", payload, START))["reason"] in REJECTION_REASONS
            elif len(part) == 2:
                *_, (_, again) = DECODER.readings("7", reading_payload(part[1]), START)
                assert np.array_equal(*ChannelMap(SPEC.channels).matrix([part[1], again]), equal_nan=True)


def test_topic_patterns(open_stream):
    patterns = {"cycle": "plant/+/unit-{engine}/data", "rul": "{instance}/{engine}/rul", "filters": ["#"]}
    stream = open_stream(topics=Topics(TopicSettings(**patterns), "gate"))
    payload = json.dumps(reading(1)).encode()
    topics = ["plant/north/unit-4/data", "gate/4/rul", "ruld/other/rejected", "plant/north/4/data"]
    sent = stream.process([Incoming(topic, payload, START) for topic in topics])
    assert [each.topic for each in sent.messages] == ["gate/4/rul", "engines/4/alert", "ruld/gate/rejected"]
    assert Topics(TopicSettings(cycle=patterns["cycle"])).filters == ("plant/+/+/data", "engines/+/event")


@pytest.mark.parametrize(
    ("patterns", "complaint"),
    [
        ({"cycle": "$share/all/engines/{engine}/cycle"}, "whole history"),
        ({"filters": ["$queue/engines/#"]}, "whole history"),
        ({"filters": ["engines/#/cycle"]}, "whole level"),
        ({"rul": "engines/rul"}, "once"),
        ({"alert": "+/{engine}/alert"}, "publishes"),
        ({"rul": "engines/{id}/rul"}, "placeholders"),
        ({"rul": "engines/{engine}/cycle"}, "same pattern"),
    ],
)
def test_bad_topic_settings(patterns, complaint):
    with pytest.raises(ValidationError, match=complaint):
        TopicSettings(**patterns)
