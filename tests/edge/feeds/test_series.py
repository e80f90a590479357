"""What a sender tells apart is never merged, and what a feed drops is counted."""

import json
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from ruld.domain.readings import Unusable
from ruld.wire.feed_settings import FeedSettings
from ruld.wire.feeds import Feed
from ruld.wire.influx import InfluxFeed
from ruld.wire.messages import Incoming
from ruld.wire.sparkplug import SparkplugFeed
from ruld.wire.tags import TagFeed
from ruld.wire.topics import Topics, TopicSettings
from tests.support.plant import DAWN, TAGS, Plant, sparkplug

TELEGRAF = {"records": "metrics", "engine": "tags.engine", "time": "timestamp", "values": "fields"}
FORMATS = ("json", "tags", "influx", "sparkplug")


def take(feed, messages):
    """Each tag's values, with None for NaN, and the text of each rejection."""
    values, rejections = {}, []
    for topic, payload in messages:
        try:
            parts = feed.samples(Incoming(topic, payload, DAWN), "7")
        except Unusable as why:
            parts = [why]
        for part in parts:
            if isinstance(part, Unusable):
                rejections.append(str(part))
            else:
                values.setdefault(part[1], []).append(part[3] if part[3] == part[3] else None)
    return values, rejections


def telegraf(form, metrics, **settings):
    if form == "json":
        feed = Feed(FeedSettings(**TELEGRAF, **settings))
        payloads = [
            json.dumps({"name": name, "tags": {"engine": "7", **labels}, "fields": fields, "timestamp": DAWN})
            for name, labels, fields in metrics
        ]
    else:
        feed = InfluxFeed(FeedSettings(format="influx", **settings))
        payloads = [
            ",".join([name, *(f"{key}={label}" for key, label in labels.items())])
            + " "
            + ",".join(f"{key}={json.dumps(value)}" for key, value in fields.items())
            for name, labels, fields in metrics
        ]
    return take(feed, [("telegraf", each.encode()) for each in payloads])


@pytest.mark.parametrize("form", ["json", "influx"])
@pytest.mark.parametrize("field", ["value", "temp"])
def test_two_probes_are_not_merged_and_the_advice_works(form, field):
    metrics = [("temp", {"probe": "inlet"}, {field: 20}), ("temp", {"probe": "outlet"}, {field: 500})] * 2
    values, rejections = telegraf(form, metrics)
    assert values == {"temp": [20, 20]}
    assert len(rejections) == 2
    assert 'name_labels = ["probe"] if they are two sensors, or ignore_labels = ["probe"]' in rejections[0]
    assert telegraf(form, metrics, name_labels=["probe"]) == (
        {"temp.inlet": [20, 20], "temp.outlet": [500, 500]},
        [],
    )
    assert telegraf(form, metrics, ignore_labels=["probe"]) == ({"temp": [20, 500, 20, 500]}, [])


@pytest.mark.parametrize("form", ["json", "influx"])
def test_two_measurements_are_not_merged_and_the_advice_works(form):
    metrics = [("inlet", {}, {"temp": 20, "cycle": 1}), ("outlet", {}, {"temp": 500, "cycle": 1})]
    values, [rejection] = telegraf(form, metrics)
    assert (values["temp"], 'listing "outlet.temp" in [feed.tags]' in rejection) == ([20], True)
    assert telegraf(form, metrics, tags={"outlet.temp": "T50"}) == (
        {"temp": [20], "outlet.temp": [500], "cycle": [1, 1]},
        [],
    )


@pytest.mark.parametrize("form", ["json", "influx"])
def test_telegrafs_opc_ua_input_has_a_quality_for_each_node(form):
    metrics = [
        ("opcua", {"id": "a"}, {"rpm": 900, "Quality": "OK (0x0)", "DataType": "Float"}),
        ("opcua", {"id": "b"}, {"oil": 0, "Quality": "It failed. StatusBadSensorFailure (0x808C0000)"}),
        ("opcua", {"id": "b"}, {"oil": 3, "Quality": "The operation succeeded. StatusGood (0x0)"}),
        ("lab", {}, {"quality": 0.97}),
    ]
    assert telegraf(form, metrics) == ({"rpm": [900], "oil": [None, 3], "quality": [0.97]}, [])


def send(form, samples, **settings):
    """(place, name, value) in any format. Gives the feed too."""
    settings = FeedSettings(
        format=form, **settings, **({"engine_id": "{node}"} if form == "sparkplug" else {})
    )
    if form == "sparkplug":
        feed = SparkplugFeed(settings, 2**20, 10)
        messages = [
            (f"spBv1.0/plant/DDATA/7/{place}", sparkplug(0, DAWN, {"name": name, "double_value": value}))
            for place, name, value in samples
        ]
    elif form == "tags":
        feed = TagFeed(settings, Topics(TopicSettings(cycle="{engine}/+/{tag}")))
        messages = [(f"7/{place}/{name}", b"%r" % value) for place, name, value in samples]
    elif form == "json":
        feed = Feed(settings)
        messages = [(place, json.dumps({name: value}).encode()) for place, name, value in samples]
    else:
        feed = InfluxFeed(settings)
        messages = [(place, f"m {name}={value}".encode()) for place, name, value in samples]
    return *take(feed, messages), feed


@pytest.mark.parametrize("form", FORMATS)
def test_what_only_the_topic_tells_apart_is_not_merged(form):
    samples = [("inlet", "temp", 20), ("outlet", "temp", 500), ("outlet", "flow", 3)]
    values, [rejection], _ = send(form, samples)
    assert (values, "shared_ids = true" in rejection) == ({"temp": [20], "flow": [3]}, True)
    assert send(form, samples, shared_ids=True)[:2] == ({"temp": [20, 500], "flow": [3]}, [])


@pytest.mark.parametrize("form", FORMATS)
def test_what_a_pattern_leaves_out_is_not_merged(form):
    samples = [("a", "Inlet.Temp", 20), ("a", "Outlet.Temp", 500)]
    values, [rejection], _ = send(form, samples, tag_pattern=r"\w+\.(?P<tag>.*)")
    assert (values, "Inlet.Temp and Outlet.Temp" in rejection) == ({"Temp": [20]}, True)


@pytest.mark.parametrize("form", FORMATS)
def test_what_is_dropped_is_counted(form):
    samples = [("a", "temp", 20), ("a", "temp", 65535), ("a", "temp", 3276.699951171875), ("a", "Clock", 1)]
    values, _, feed = send(form, samples, missing=[65535, 3276.7], tag_pattern="(?P<tag>[a-z]+)")
    assert values == {"temp": [20, None, None]}
    assert feed.dropped == {("declared_missing", "temp"): 2, ("not_in_pattern", "Clock"): 1}


@pytest.mark.parametrize("quality", [216, "OK", "GoodLocalOverride", 0x480])
def test_every_good_quality_is_good(quality):
    feed = TagFeed(FeedSettings(), Topics(TopicSettings(**TAGS["topics"])))
    payloads = [json.dumps({"value": 3, "quality": each}).encode() for each in (quality, "Bad")]
    assert take(feed, [("plant/7/a", each) for each in payloads]) == ({"a": [3, None]}, [])
    assert feed.dropped == {("bad_quality", "a"): 1}


def live_case(shared, name):
    return [
        line.split(" ", 1) for line in (shared / f"cases/tables/live/{name}.txt").read_text().splitlines()
    ]


def replay(messages, **config):
    plant = Plant(**config)
    plant.now = DAWN + 400 * 86_400
    return plant.send(*messages).wait(3)


def test_a_quality_of_zero_is_asked_about_and_the_advice_works(shared):
    messages, config = live_case(shared, "quality_zero"), TAGS | {"cycles": {"running": "rpm > 500"}}
    assert "good_quality = [0]" in str(replay(messages, **config).lost[0])
    plant = replay(messages, **config | {"feed": {"format": "tags", "good_quality": [0]}})
    assert (plant.lost, [each["vib"] for each in plant.cycles("P1").values()]) == ([], [3, 4, 5])


def test_two_positions_are_rejected_or_two_channels(shared):
    messages, config = (
        live_case(shared, "two_positions"),
        {"topics": {"cycle": "telegraf/#"}, "cycles": {"every": "1h"}},
    )
    assert 'name_labels = ["position"]' in str(replay(messages, **config, feed={"format": "influx"}).lost[0])
    plant = replay(messages, **config, feed={"format": "influx", "name_labels": "position"})
    assert (plant.lost, plant.cycles("P3")[1]) == ([], {"rms.DE": 8, "rms.NDE": 2})


@pytest.mark.parametrize("form", ["tags", "json"])
def test_a_run_in_the_repeated_autumn_hour_is_kept(form):
    night, messages = datetime(2025, 10, 26, 0, 5, tzinfo=ZoneInfo("UTC")).timestamp(), []
    for minute, rpm, vib in ((0, 900, 3), (20, 0, 0), (60, 900, 8), (80, 0, 0), (150, 900, 5), (170, 0, 0)):
        time = datetime.fromtimestamp(night + 60 * minute, ZoneInfo("Europe/Berlin")).strftime("%F %T")
        tags = {"rpm": rpm, "vib": vib}
        if form == "json":
            messages.append(("engines/7/cycle", json.dumps(tags | {"time": time})))
        else:
            messages += [(f"plant/7/{tag}", json.dumps({"value": tags[tag], "time": time})) for tag in tags]
    config = (TAGS if form == "tags" else {}) | {"feed": {"format": form, "timezone": "Europe/Berlin"}}
    plant = replay(messages, **config, cycles={"running": "rpm > 500"})
    assert (plant.lost, [each["vib"] for each in plant.cycles().values()]) == ([], [3, 8, 5])
    del config["feed"]["timezone"]
    assert "set timezone in [feed]" in str(replay(messages, **config, cycles={"running": "rpm > 500"}).lost)
