"""Tags, line protocol and JSON as samples."""

import json
import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from ruld.config import Settings, load_settings
from ruld.domain.readings import Unusable
from ruld.wire.feed_settings import FeedSettings
from ruld.wire.feeds import Feed
from ruld.wire.influx import InfluxFeed
from ruld.wire.messages import Incoming
from ruld.wire.samples import MOST_SAMPLES
from ruld.wire.tags import TagFeed
from ruld.wire.topics import Topics, TopicSettings
from tests.support.manual import ROOT
from tests.support.plant import DAWN, TAGS, Plant

BAD = "bad"
INFLUX = {"feed": {"format": "influx"}, "topics": {"cycle": "lines"}}


def decode(feed, payload, engine=None):
    """Samples with BAD for NaN, and the reason for each refusal."""
    parts = feed.samples(Incoming("plant/7/a", payload.encode(), DAWN), engine)
    return [
        part.reason if isinstance(part, Unusable) else (*part[:3], part[3] if part[3] == part[3] else BAD)
        for part in parts
    ]


def example(name):
    """The config, and the message in its comment."""
    path = ROOT / f"configs/{name}.toml"
    return load_settings(path), "".join(re.findall(r"(?m)^#   (.*)", path.read_text()))


@pytest.mark.parametrize(
    ("payload", "time", "value"),
    [
        ("3.1", None, 3.1),
        ("+3.\r\n\0", None, 3),
        ("TRUE", None, "TRUE"),
        ("I/O Timeout", None, "I/O Timeout"),
        ("null", None, BAD),
        ("nan", None, BAD),
        ('{"value": 3, "time": "2026-01-01T01:00:00+01:00"}', DAWN, 3),
        (f'{{"v": "3", "ts": {DAWN}000, "q": 192, "unit": "bar"}}', DAWN, 3),
        (f'{{"value": 3, "time": {DAWN}, "quality": "Bad"}}', DAWN, BAD),
        (f'[{{"value": NaN, "time": {DAWN}}}]', DAWN, BAD),
        ('{"value": false}', None, 0),
    ],
)
def test_a_tags_payload(payload, time, value):
    feed = TagFeed(FeedSettings(), Topics(TopicSettings(**TAGS["topics"])))
    assert decode(feed, payload, "7") == [("7", "a", time, value)]


def test_what_a_tag_cannot_use_is_reported():
    payloads = ['{"value": 1, "time": 641}', '{"reading": 1}', "[1, 2]", "{", ""]
    plant = Plant(**TAGS).send(*(("plant/7/a", each) for each in payloads), ("plant/7/", "1"))
    assert plant.reasons == ["bad_time", "bad_feed", "bad_feed", "bad_feed", "malformed", "bad_feed"]
    assert {why.engine for why in plant.lost} == {"7"}


def test_line_protocol_with_its_escapes_and_types():
    lines = (
        "# a comment\n\nmy\\ pump,engine=P\\ 1,site=a\\,b "
        f'oil\\ bar=-1.5e1,n=3i,on=T,s="a \\"b\\",\nc" {DAWN}000000000\r\n'
        f"not a line\nrpm value=600u,x=oops\nm,engine=2 a=1 641"
    )
    assert decode(InfluxFeed(FeedSettings()), lines, "7") == [
        *(
            ("P 1", tag, DAWN, value)
            for tag, value in (("oil bar", -15), ("n", 3), ("on", 1), ("s", 'a "b",\nc'))
        ),
        *("malformed", ("7", "rpm", None, 600), ("7", "x", None, BAD), "bad_time", ("2", "a", None, 1)),
    ]


def test_one_field_in_two_measurements_is_not_merged():
    lines = "motor,unit=7 temp=1\npump,unit=7 temp=2"
    assert decode(InfluxFeed(FeedSettings(engine="unit")), lines) == [("7", "temp", None, 1), "bad_feed"]
    feed = InfluxFeed(FeedSettings(engine="unit", tags={"pump.temp": "T24"}))
    assert decode(feed, lines) == [("7", "temp", None, 1), ("7", "pump.temp", None, 2)]


def test_opc_ua_leaves_a_good_status_out():
    config, message = example("opcua")
    at = 1799141400.1
    assert decode(Feed(config.feed), message) == [
        ("017", "Running", at, 1),
        ("017", "EGT", at, 509.4),
        ("017", "N1", 1799141400.12, BAD),
    ]
    fields = {
        "a": {"Value": {"Type": 11, "Body": 2}, "StatusCode": 0},
        "b": {"Value": 1, "StatusCode": 2**30},
        "c": 3,
    }
    records = [{"MessageType": "ua-keepalive"}, {"DataSetWriterName": "A", "Payload": fields}]
    assert [value for *_, value in decode(Feed(config.feed), json.dumps(records))] == [2, BAD, 3]


def test_opc_uas_keep_alives_arrays_and_variants():
    config, message = example("opcua")
    feed, alive = Feed(config.feed), {"DataSetWriterName": "017", "SequenceNumber": 4}
    fields = {"a": {"Type": 11, "Body": 2}, "b": {"Value": 3, "Status": {"Code": 0x480}}}
    array = [{"Messages": [alive]}, {"Messages": [alive | {"Payload": fields}]}, json.loads(message)]
    assert [tag[1::2] for tag in decode(feed, json.dumps(array))][:3] == [("a", 2), ("b", 3), ("Running", 1)]
    assert decode(feed, json.dumps({"MessageId": "1", "Messages": []})) == []
    assert decode(feed, '{"other": 1}') == ["bad_feed"]
    assert feed.dropped == {("skipped", "keep-alive"): 2, ("bad_quality", "N1"): 1}


def test_the_config_for_telegrafs_opc_ua_input_reads_its_example():
    config, message = example("telegraf-opcua")
    at = 1798761600
    assert decode(Feed(config.feed), message) == [("017", "rpm", at, 1450), ("017", "oil_temp", at, BAD)]


def test_thingsboards_devices_are_keys(shared):
    config, message = example("thingsboard")
    plant = Plant(feed=config.feed, topics=config.topics)
    plant.send(
        *(
            (config.topics.cycle, each)
            for each in (message, (shared / "cases/files/msg_device_as_key.json").read_bytes())
        )
    )
    assert (plant.lost, plant.cycles("017")) == ([], {31: {"setting_1": 42.0049, "T24": 549.68}})
    assert (len(plant.cycles("E1")[1]), plant.readings["E1"][0].stated_time) == (24, 1764834102.955)


def test_kepware_by_exception_needs_only_a_cycles_table():
    config, _ = example("kepware")
    tags = [
        ("Cycle", 1, True, 0),
        ("EGT", 10, True, 0),
        ("EGT", 0, False, 1),
        ("EGT", 30, True, 2),
        ("Cycle", 2, True, 3),
    ]
    values = [{"id": f"P.7.{name}", "v": v, "q": q, "t": (DAWN + t) * 1000} for name, v, q, t in tags]
    plant = Plant(feed=config.feed, topics=config.topics, cycles={})
    assert plant.send(("iotgateway/a", json.dumps({"values": values}))).wait().cycles("P.7") == {
        1: {"T50": 527.67}
    }


@pytest.mark.parametrize("filler", [" ", "a", "\\", '"', ",", "9"])
def test_a_huge_line_of_rubbish_is_refused(filler):
    assert Plant(**INFLUX).send(("lines", f"m a=1{filler * 10**6} 1 1")).reasons == ["malformed"]


def test_too_many_samples_in_a_message_are_refused():
    plant = Plant(**INFLUX).send(
        ("lines", "m,engine=7 " + ",".join(f"{n:x}=1" for n in range(MOST_SAMPLES + 1)))
    )
    assert plant.reasons == ["too_large"]


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ({"feed": {"format": "tags"}}, "plant/{engine}/{tag}"),
        ({"topics": TAGS["topics"]}, 'format = "tags"'),
        ({"feed": {"host_id": "a"}}, 'need format = "sparkplug"'),
        ({"feed": {"format": "sparkplug", "engine_id": "{node}/{device}"}}, "with no /"),
        ({"feed": {"format": "sparkplug"}, "topics": {"cycle": "plant/#"}}, "sent under"),
        ({"feed": {"tags": {"a": {"reports": 10}}}}, "has a unit"),
        ({"feed": {"tags": {"a": [{"aggregate": "max"}, {"aggregate": "min"}]}}}, "both mapped"),
        ({"feed": {"timezone": "Berlin"}}, "not a time zone"),
        ({"feed": {"name_labels": ["probe"]}}, 'need format = "influx"'),
        ({"cycles": {"running": "a >"}}, "one comparison"),
    ],
)
def test_a_config_that_cannot_work_is_refused(config, complaint):
    with pytest.raises(ValidationError, match=re.escape(complaint)):
        Settings(**config)


PIECES = [
    *' ,="\\\n#{}[]:\0',
    "m",
    "engine=7",
    "cycle=1",
    "a=",
    '"value":',
    '"time":',
    '"cycle":',
    '"a":',
    "1e308",
]
PIECES += ["1", "i", "-", "NaN", str(DAWN), "9" * 30, "é", "null", "true", str(math.pi)]


@pytest.mark.parametrize(
    "config", [TAGS, INFLUX, {"cycles": {"every": "1s"}}], ids=["tags", "influx", "json"]
)
def test_any_text_gives_samples_or_reasons_and_the_stream_goes_on(config):
    plant = Plant(**config)
    topic = plant.intake.topics.patterns["cycle"].format(engine="7", tag="cycle")

    @settings(derandomize=True, deadline=None, max_examples=200)
    @given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), st.binary(max_size=20))
    def check(text, junk):
        forms = (
            text,
            junk,
            f"m,engine=7 cycle={text}",
            f'{{"value": {text}}}',
            f'{{"value": 1, "time": {text}}}',
        )
        plant.send(*((topic, form) for form in forms)).wait(1)

    check()
    assert plant.readings["7"]
    assert set(plant.reasons) <= {"malformed", "bad_feed", "bad_time", "bad_engine_id", "too_large"}
