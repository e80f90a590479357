import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from ruld.config import load_settings
from ruld.domain.readings import Unusable
from ruld.wire.feed_settings import FeedSettings
from ruld.wire.feeds import Feed
from ruld.wire.messages import Incoming
from ruld.wire.payloads import Decoder

CONFIGS = Path(__file__).parents[3] / "configs"
NOON = 1_798_804_800


def shipped(name):
    return load_settings(CONFIGS / f"{name}.toml").feed


def decode(bundle, feed, document, topic_engine=None):
    """(engine, cycle, time, values) for each reading, and the text of each rejection."""
    decoder = Decoder([bundle.spec], 2**20, Feed(feed))
    return [
        str(part)
        if isinstance(part, Unusable)
        else (
            part[0],
            part[1].cycle,
            part[1].stated_time,
            {k: None if np.isnan(v) else v for k, v in zip(part[1].names, part[1].unpack(), strict=True)},
        )
        for part in decoder.readings(topic_engine, json.dumps(document).encode(), NOON)
    ]


def metric(engine, **fields):
    return {"name": "engine", "tags": {"engine": engine}, "fields": fields, "timestamp": NOON}


def kepware(*tags, measured=NOON * 1000 + 100):
    values = [{"id": name, "v": value, "q": good, "t": measured} for name, value, good in tags]
    return {"timestamp": NOON * 1000 + 120, "values": values}


def test_a_telegraf_batch_carries_several_engines_and_survives_a_bad_record(bundle):
    batch = [metric("017", cycle=31, egt_celsius=100), {"fields": {"cycle": 1}}, metric(17, cycle=2.0, T24=5)]
    assert decode(bundle, shipped("telegraf"), {"metrics": batch}) == [
        ("017", 31, NOON, {"T50": pytest.approx(671.67)}),
        "the record has no tags.engine (see feed.engine)",
        ("17", 2, NOON, {"T24": 5}),
    ]


def test_telegraf_without_batching(bundle):
    assert decode(bundle, shipped("telegraf"), metric("a", cycle="7", FAN_RPM="2388")) == [
        ("a", 7, NOON, {"Nf": 2388})
    ]


def test_kepware_splits_devices_and_drops_bad_values(bundle):
    message = kepware(
        ("Plant.017.Cycle", 31, True),
        ("Plant.017.EGT", 0, False),
        ("Plant.017.T24", 642.5, True),
        ("Plant.017._System._Error", False, True),
        ("_System._Time", "noon", True),
        ("Plant.B.Cycle", 4, True),
        ("Plant.B.EGT", 0, True),
        ("Plant.C.Cycle", 0, False),
    )
    first, second, lost, third = decode(bundle, shipped("kepware"), message)
    assert first == ("Plant.017", 31, NOON + 0.1, {"T50": None, "T24": 642.5})
    assert second == ("Plant.B", 4, NOON + 0.1, {"T50": 491.67})
    assert "placed by its time" in lost
    assert third == ("Plant.C", -1, NOON + 0.1, {})


@pytest.mark.parametrize(("measured", "time"), [((NOON - 10**6) * 1000, NOON - 10**6), (None, NOON + 0.12)])
def test_kepware_dates_a_reading_by_its_cycle_tag_and_not_by_its_delivery(bundle, measured, time):
    message = kepware(("P.A.Cycle", 1, True), measured=measured)
    message["values"] += kepware(("P.A.T24", 640, True))["values"]
    assert decode(bundle, shipped("kepware"), message) == [("P.A", 1, time, {"T24": 640})]


def test_two_cycles_in_one_kepware_message_are_not_mixed(bundle):
    message = kepware(("P.A.Cycle", 1, True), ("P.A.T24", 640, True), ("P.A.Cycle", 2, True))
    [rejection] = decode(bundle, shipped("kepware"), message)
    assert "Cycle has two values" in rejection


@pytest.mark.parametrize("quality", [False, None, 0, 1, "bad", "uncertain", [True]])
def test_only_a_quality_known_to_be_good_lets_a_value_through(bundle, quality):
    feed = FeedSettings(quality_key="q")
    record = {"cycle": 1, "T24": {"v": 640, "q": quality}, "T30": {"v": 1580, "q": "Good"}}
    *rejections, reading = decode(bundle, feed, record, "A")
    assert reading == ("A", 1, None, {"T24": None, "T30": 1580})
    assert ["good_quality" in each for each in rejections] == [True] * (type(quality) is int)


def test_a_record_of_bad_quality_keeps_its_cycle_and_no_value(bundle):
    feed = FeedSettings(quality="status", values="data")
    records = [{"status": status, "data": {"Cycle": 3, "T24": 640}} for status in (192, 24, None)]
    assert decode(bundle, feed, records, "A") == [
        ("A", 3, None, {"T24": 640}),
        ("A", 3, None, {"T24": None}),
        "the record has no status (see feed.quality)",
    ]


@pytest.mark.parametrize("value", [None, True, "n/a", "NaN", {"x": 1}, [1]])
def test_what_cannot_be_converted_is_missing_and_never_the_offset(bundle, value):
    [(*_, values)] = decode(bundle, shipped("telegraf"), metric("a", cycle=1, egt_celsius=value))
    assert values == {"T50": None}


def test_a_namesake_does_not_stand_in_for_a_mapped_channel(bundle):
    [(*_, values)] = decode(bundle, shipped("telegraf"), metric("a", cycle=1, sensor_4=9))
    assert values == {"unmapped sensor_4": 9}


def test_a_mapped_time_is_required(bundle):
    [rejection] = decode(bundle, shipped("telegraf"), metric("a", cycle=1) | {"timestamp": None})
    assert "has no timestamp" in rejection


def test_the_engine_may_be_a_tag_and_a_key_may_hold_a_dot(bundle):
    feed = FeedSettings(values=["a.b"], tags={"Serial": "engine", "Starts": "cycle", "At": "time"})
    record = {"a.b": {"Serial": "007", "Starts": 9, "At": "2027-01-01T13:00:00+01:00"}}
    assert feed.names_engines
    assert decode(bundle, feed, record) == [("007", 9, NOON, {})]


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ({"tag_pattern": "("}, "not a regular expression"),
        ({"tag_pattern": "(?P<engine>.*)"}, "needs a group"),
        ({"tags": {"a": "T50", "b": "t50"}}, "both mapped"),
        ({"tags": {"a": {"channel": "T50", "scale": 0}}}, "constant"),
        ({"tags": {"a": {"channel": "cycle", "offset": 1}}}, "no scale or offset"),
        ({"engin": "id"}, "engin"),
    ],
)
def test_a_mapping_that_cannot_be_right_is_refused(table, complaint):
    with pytest.raises(ValidationError, match=complaint):
        FeedSettings(**table)


KEYS = st.sampled_from(
    ["metrics", "tags", "engine", "fields", "cycle", "timestamp", "values", "id", "v", "q", "egt_celsius"]
)
LEAVES = st.sampled_from([None, True, 1, 2.5, 10**400, 1e308, "", "7", "inf", "P.A.Cycle", "P.A.EGT"])
DOCUMENTS = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=20)


@pytest.mark.parametrize("name", ["telegraf", "kepware"])
def test_any_json_gives_readings_or_reasons(name):
    feed = Feed(shipped(name))

    @settings(derandomize=True, deadline=None, max_examples=100)
    @given(DOCUMENTS, LEAVES)
    def check(odd, leaf):
        whole = kepware(("P.A.Cycle", odd, True), ("P.A.EGT", leaf, odd), (leaf, odd, True))
        for document in (odd, metric(odd, cycle=leaf), metric("a", cycle=odd, egt_celsius=leaf), whole):
            assert list(feed.readings(document, None))
            assert feed.samples(Incoming("", json.dumps(document).encode(), NOON), None)

    check()


def test_kepwares_channels_and_groups_are_part_of_its_names(bundle):
    message = kepware(
        *(
            (f"{pump}.Device1.{tag}", value, True)
            for pump, value in (("PumpA", 1), ("PumpB", 2))
            for tag in ("Cycle", "Inlet.Temp", "Outlet.Temp")
        )
    )
    assert decode(bundle, shipped("kepware"), message) == [
        ("PumpA.Device1", 1, NOON + 0.1, {"Inlet.Temp": 1, "Outlet.Temp": 1}),
        ("PumpB.Device1", 2, NOON + 0.1, {"Inlet.Temp": 2, "Outlet.Temp": 2}),
    ]
    loose = shipped("kepware").model_copy(update={"tag_pattern": r"\w+\.(?P<engine>\w+)\.(?P<tag>.*)"})
    rejection, reading = decode(bundle, loose, message)
    assert "PumpA.Device1.Cycle and PumpB.Device1.Cycle: make feed.tag_pattern" in rejection
    assert reading == ("Device1", 1, NOON + 0.1, {"Inlet.Temp": 1, "Outlet.Temp": 1})


def test_telegrafs_metrics_for_each_node_make_one_reading(bundle):
    nodes = [("T24", 642, "OK (0x0)"), ("cycle", 7, "OK (0x0)"), ("T30", 0, "Failed. StatusBad (0x80000000)")]
    batch = [
        metric("a", **{name: value, "Quality": quality}) | {"tags": {"engine": "a", "id": f"ns=3;s={name}"}}
        for name, value, quality in nodes
    ]
    assert decode(bundle, shipped("telegraf"), {"metrics": batch}) == [
        ("a", 7, NOON, {"T24": 642, "T30": None})
    ]


@pytest.mark.parametrize("mapping", [{}, {"tags": {"T24": {"offset": 65533}}}])
def test_readings_follow_the_feeds_timezone_and_missing_values(bundle, mapping):
    feed = FeedSettings(timezone="Europe/Berlin", missing=[65535, "Shutdown"], **mapping)
    record = {"cycle": 65535, "time": "2027-01-01 13:00", "T24": 2, "T30": 65535, "T50": "shutdown"}
    values = {"T24": 65535 if mapping else 2, "T30": None, "T50": None}
    assert decode(bundle, feed, record, "A") == [("A", 65535, NOON, values)]
