"""Answers to alerts, and components, as they are sent."""

import json

import pytest

from ruld.domain.readings import Event, Unusable
from ruld.wire.events import event_payload, read_event
from ruld.wire.topics import Topics, TopicSettings


def read(retained=False, **fields):
    return read_event(json.dumps(fields).encode(), "7", retained, str)


@pytest.mark.parametrize(
    "event",
    [
        Event("acknowledge", by="Søren", note="ordered\nfor Friday"),
        Event("accept", time=1.8e9, component="main bearing"),
        Event("note", note="=1+1"),
        Event("undo", undoes="order-7"),
        Event("undo", of="overhaul", undoes="order-7", by="planner"),
    ],
)
def test_an_event_comes_back_as_it_was_sent(event):
    assert read_event(event_payload(event), "7", False, str) == event


def test_empty_fields_and_control_characters_are_dropped():
    found = read(event="overhaul", cycle=3, component="", by=" \t", note="a\x1b[2J\r\nb")
    assert found == Event("overhaul", 3, note="a [2J\nb")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"event": "note"}, "needs its text"),
        ({"event": "note", "note": "x" * 2001}, "2,000"),
        ({"event": "acknowledge", "by": ["a"]}, '"by" must be text'),
        ({"event": "acknowledge", "retained": True}, "repeat"),
        ({"event": "accept", "component": "a/#"}, "component's name"),
        ({"event": "forget", "component": "gearbox"}, "whole machine"),
        ({"event": "undo"}, '"of" must be'),
    ],
)
def test_a_bad_event_is_told_why(fields, cause):
    with pytest.raises(Unusable, match=cause):
        read(**fields)


@pytest.mark.parametrize(
    ("pattern", "topic"),
    [("engines/{engine}/rul", "engines/7/components/fan/rul"), ("rul/m-{engine}", "rul/m-7/components/fan")],
)
def test_a_components_topic_follows_the_engines_and_is_never_taken_for_input(pattern, topic):
    topics = Topics(TopicSettings(rul=pattern, cycle="engines/{engine}/{tag}"))
    assert topics.of("rul", "7", "fan") == topic
    assert topics.route(topic) is None
    assert topics.of("alert", "{component}", "{engine}") == "engines/{component}/components/{engine}/alert"
