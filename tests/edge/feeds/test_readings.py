"""One bad field costs that field."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ruld.domain.readings import ChannelMap, Unusable
from ruld.wire.payloads import Decoder
from ruld.wire.topics import Topics

NOON = 1_798_804_800


def decode(spec, payload):
    """The readings, and the reasons for what was lost."""
    parts = list(Decoder([spec] if spec else [], 2**20).readings("7", payload, NOON))
    lost = [part for part in parts if isinstance(part, Unusable)]
    assert all(why.engine == "7" for why in lost)
    return [part[1] for part in parts if not isinstance(part, Unusable)], [why.reason for why in lost]


def numbers(reading):
    return {
        name: value for name, value in zip(reading.names, reading.unpack(), strict=True) if value == value
    }


@pytest.mark.parametrize("name", ["epoch_as_text", "nan_unused_key", "quoted_number", "trailing_nul"])
def test_messages_as_loggers_send_them_lose_nothing(bundle, shared, name):
    [reading], lost = decode(bundle.spec, (shared / f"cases/files/msg_{name}.json").read_bytes())
    assert (lost, reading.cycle, numbers(reading)["sensor_4"], len(numbers(reading))) == ([], 1, 1410, 24)
    assert reading.stated_time == (1764834102.955 if name == "epoch_as_text" else None)


@pytest.mark.parametrize(
    "bad", [b'"n/a"', b"NaN", b"-inf", b"Infinity", b"1e999", b"true", b"[1]", b'"\xb0"']
)
def test_a_bad_value_is_missing_and_what_is_kept_does_not_depend_on_the_model(bundle, bad):
    payload = b'{"cycle": 3, "T24": %s, "T30": 1580.5, "note": "NaN is no inf"}' % bad
    [reading], lost = decode(bundle.spec, payload)
    assert (lost, numbers(reading)) == (["bad_value"], {"T30": 1580.5})
    assert np.isnan(ChannelMap(["sensor_2"]).matrix([reading])).all()
    assert json.loads(reading.extra)["note"] == "NaN is no inf"
    assert decode(None, payload) == ([reading], [])


@pytest.mark.parametrize(
    "time", [641, "noon", True, 1e30, "1970-01-01T00:10:41Z", "0001-01-01T00:00:00+23:00"]
)
def test_a_bad_time_is_no_time(bundle, time):
    [reading], lost = decode(bundle.spec, json.dumps({"cycle": "3", "time": time, "T24": 1}).encode())
    assert (reading.cycle, reading.stated_time, lost) == (3, None, ["bad_time"])


@pytest.mark.parametrize("cycle", [-1, 1.5, "x", None, True, 2**53, [1]])
def test_a_bad_cycle_needs_a_time_to_place_the_reading(bundle, cycle):
    readings, lost = decode(
        bundle.spec, json.dumps([{"cycle": cycle, "time": NOON}, {"cycle": cycle}]).encode()
    )
    assert ([(each.cycle, each.stated_time) for each in readings], lost) == ([(-1, NOON)], ["bad_cycle"] * 2)


@pytest.mark.parametrize(
    "field", [{"k" * 200: 1}, {"note": "x" * 5000}, {"a": json.loads("[" * 50 + "]" * 50)}]
)
def test_a_field_past_a_limit_is_left_out(bundle, field):
    [reading], lost = decode(bundle.spec, json.dumps({"cycle": 1, "T24": 1} | field).encode())
    assert (numbers(reading), reading.extra, lost) == ({"T24": 1}, None, ["too_large"])


@pytest.mark.parametrize("payload", [b"", b"{", b"\xff\xfe", b"31", b"[]", b"[" * 100_000, b'"\\' * 300_000])
def test_what_is_not_a_reading_is_malformed(bundle, payload):
    assert decode(bundle.spec, payload) == ([], ["malformed"])


def test_space_around_an_id_is_not_part_of_it():
    assert Topics().route("engines/4 /cycle") == Topics().route("engines/\xa04/cycle") == ("cycle", "4")


PIECES = [
    *'{}[],:"\\\0 ',
    '"cycle":',
    '"time":',
    '"T24":',
    '"s2":',
    "1",
    "-",
    "e999",
    "NaN",
    "null",
    "\\ud800",
]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_text_gives_readings_or_reasons(bundle, text):
    for payload in (text, f'{{"cycle": 1, "T24": {text}}}', f'{{"cycle": {text}, "time": "{text}"}}'):
        assert any(decode(bundle.spec, payload.encode()))
