import random
import zlib

import pytest

from ruld.wire.sparkplug_payload import COMPRESSED, Payload
from tests.support.plant import DAWN, Plant, sparkplug

BAD_QUALITY = {"keys": [b"Quality"], "values": [{"int_value": 500}]}


class Node:
    """An edge node with one device, whose metrics are `running`, `a` and `b`."""

    def __init__(self, plant=None, name="edge", **feed):
        self.plant = plant or Plant(feed={"format": "sparkplug", **feed}, cycles={"running": "running"})
        self.name, self.seq = name, 254

    def send(self, kind, second, *metrics):
        self.seq = (self.seq + (kind != "NDEATH")) % 256
        topic = f"spBv1.0/plant/{kind}/{self.name}" + "/7" * (kind[0] == "D")
        self.plant.send((topic, sparkplug(self.seq, DAWN + second, *metrics)))
        return self

    def birth(self, second, *values, session=0):
        self.send("NBIRTH", second, {"name": "bdSeq", "long_value": session})
        names = enumerate(("running", "a", "b")[: len(values)])
        return self.send(
            "DBIRTH", second, *({"name": name, "alias": n, "double_value": values[n]} for n, name in names)
        )

    def data(self, second, alias, value, **more):
        return self.send("DDATA", second, {"alias": alias, "double_value": value, **more})

    def die(self, session=0):
        return self.send("NDEATH", 0, {"name": "bdSeq", "long_value": session})

    @property
    def cycles(self):
        return self.plant.wait().cycles()

    @property
    def requests(self):
        return len(self.plant.wait(3).sent)


def test_aliases_null_and_quality():
    node = Node().birth(0, 1, 10, 5).data(1, 1, 99, properties=BAD_QUALITY).data(2, 1, 99, is_null=True)
    node.data(3, 1, 20).data(4, 0, 0)
    assert (node.cycles, node.requests, node.plant.lost) == ({1: {"a": 15, "b": 5}}, 0, [])


def test_signed_integers_templates_and_what_is_no_measurement():
    motor = {"metrics": [{"name": b"amps", "datatype": 2, "int_value": 2**16 - 3}]}
    metrics = [{"name": "running", "boolean_value": True}, {"name": "Motor", "template_value": motor}]
    metrics += [
        {"name": "t", "datatype": 3, "int_value": 2**32 - 40},
        {"name": "u", "datatype": 7, "int_value": 2**32 - 40},
    ]
    node = Node().send(
        "DBIRTH", 0, *metrics, {"name": "file"}, {"name": "Device Control/Reboot", "boolean_value": False}
    )
    node.send("DDATA", 1, {"name": "running", "boolean_value": False})
    assert node.cycles == {1: {"Motor/amps": -3, "t": -40, "u": 2**32 - 40}}


def test_held_values_do_not_count_while_the_source_is_dead():
    node = Node().birth(0, 1, 10, 5).data(10, 1, 1000).die().birth(500, 1, 30, session=1).data(510, 0, 0)
    assert node.cycles == {1: pytest.approx({"a": 20, "b": 5}, abs=1e-3)}
    node.data(600, 0, 1).send("DDEATH", 610).birth(700, 1, 50, session=1).data(710, 0, 0)
    assert node.cycles[2] == {"a": 40}


def test_the_will_of_an_earlier_session_kills_nothing():
    assert Node().birth(0, 1, 10, session=2).die(session=1).data(5, 1, 20).data(10, 0, 0).cycles == {
        1: {"a": 15}
    }


def test_a_new_session_shows_a_death_that_was_missed():
    node = Node().birth(0, 1, 1000).birth(500, 1, 30, session=1).data(510, 0, 0)
    assert node.cycles == {1: pytest.approx({"a": 30}, abs=1e-3)}


def test_historical_data_puts_an_outage_back():
    node = Node().birth(0, 1, 10, 5).die().birth(100, 0, 20, 5, session=1)
    node.plant.wait().restart()
    for second, alias, value in ((10, 1, 20), (20, 0, 0), (30, 0, 1), (40, 0, 0)):
        node.data(101, alias, value, timestamp=(DAWN + second) * 1000, is_historical=True)
    assert node.cycles == {1: pytest.approx({"a": 15, "b": 5}), 2: {"a": 20, "b": 5}}


def test_a_gap_that_fills_needs_no_rebirth_and_one_that_does_not_is_reported():
    node = Node().birth(0, 1, 10)
    for seq in (2, 1, 3, 3):
        node.seq = seq - 1
        node.data(seq, 1, 10)
    assert node.requests == 0
    node.seq += 2
    assert (node.data(9, 1, 10).requests, node.plant.reasons) == (1, ["lost_messages"])
    [request] = node.plant.sent
    [metric] = Payload.FromString(request.payload).metrics
    assert (request.topic, request.retain) == ("spBv1.0/plant/NCMD/edge", False)
    assert (metric.name, metric.boolean_value) == (b"Node Control/Rebirth", True)


def test_unknown_aliases_ask_for_a_rebirth_but_not_in_a_flood():
    node = Node()
    for second in range(35):
        node.data(second, 1, 10).plant.wait(1)
    assert (len(node.plant.sent), set(node.plant.reasons)) == (3, {"unknown_alias", "lost_messages"})


def test_aliases_outlive_a_restart_which_asks_for_what_was_missed():
    node = Node().birth(0, 1, 10)
    node.plant.restart()
    assert (node.requests, node.data(5, 0, 0).cycles) == (1, {1: {"a": 10}})


def test_an_edge_node_that_answers_no_request_is_reported():
    node = Node().send("DDATA", 0, {"name": "a", "double_value": 1})
    [why] = node.plant.wait(6).lost
    assert "plant/edge does not answer rebirth requests" in str(why)
    node = Node().send("DDATA", 0, {"name": "a", "double_value": 1}).birth(1, 1, 10)
    assert node.plant.wait(6).lost == []


def test_a_birth_with_aliases_alone_keeps_their_names():
    node = Node().birth(0, 1, 10).send("NBIRTH", 5, {"name": "bdSeq", "long_value": 0})
    node.send("DBIRTH", 5, {"alias": 0, "double_value": 1}, {"alias": 1, "double_value": 20})
    assert (node.data(10, 0, 0).cycles, node.plant.lost) == ({1: {"a": 15}}, [])


@pytest.mark.parametrize(("sent", "read"), [(2**32 - 5, None), (2**16 - 5, None), (251, None), (1450, 1450)])
def test_before_a_birth_an_integer_that_may_be_negative_is_missing(sent, read):
    running = {"name": "running", "boolean_value": True}
    node = Node().send("DDATA", 0, running, {"name": "t", "int_value": sent}, {"name": "a", "int_value": 1})
    assert node.send("DDATA", 1, running | {"boolean_value": False}).cycles[1].get("t") == read


@pytest.mark.parametrize(
    "void",
    [
        {"is_null": True},
        {"properties": BAD_QUALITY},
        {"properties": BAD_QUALITY, "template_value": {"metrics": [{"name": b"amps", "double_value": 0}]}},
    ],
)
def test_a_template_that_is_null_or_bad_has_no_values(void):
    def motor(value):
        members = [{"name": name, "double_value": value} for name in (b"amps", b"volts")]
        return {"name": "Motor", "template_value": {"metrics": members}}

    node = Node().send("DBIRTH", 0, {"name": "running", "boolean_value": True}, motor(10))
    node.send("DDATA", 1, {"name": "Motor", **void}).send("DDATA", 9, motor(20))
    node.send("DDATA", 10, {"name": "running", "boolean_value": False})
    assert node.cycles == {1: {"Motor/amps": 15, "Motor/volts": 15}}


def test_aliases_die_with_their_session():
    node = Node().birth(0, 1, 10).die()
    node.plant.restart()
    assert (node.data(5, 0, 0).cycles, node.plant.reasons) == ({}, ["unknown_alias"])


def test_one_id_under_two_edge_nodes_is_not_merged_unless_configured():
    def both(**feed):
        node = Node(**feed).birth(0, 1, 10)
        node.plant.restart()
        Node(node.plant, "other").birth(5, 1, 30).data(10, 0, 0)
        return node.data(10, 0, 0).plant.wait()

    assert both().cycles() == {1: {"a": 10}}
    assert "7 is under both plant/edge and plant/other" in str(both().lost[0])
    assert both(shared_ids=True).cycles() == {1: {"a": 20}}
    assert both(engine_id="{node}-{device}").cycles("other-7") == {1: {"a": 30}}


def test_a_compressed_payload_is_held_to_the_size_limit():
    bomb = Payload(uuid=COMPRESSED, body=zlib.compress(bytes(2**21))).SerializeToString()
    assert Node().plant.send(("spBv1.0/plant/NDATA/edge", bomb)).reasons == ["too_large"]


def test_damaged_payloads_give_samples_or_reasons_and_the_stream_goes_on():
    chance, node = random.Random(0), Node()
    motor = {"metrics": [{"name": b"amps", "datatype": 1, "int_value": 3}]}
    metrics = [{"name": "a", "alias": 1, "float_value": 1, "properties": BAD_QUALITY, "is_historical": True}]
    metrics += [
        {"name": "m", "template_value": motor},
        {"name": "bdSeq", "string_value": b"x", "timestamp": 2**63},
    ]
    kinds = [
        "NBIRTH/x",
        "NDATA/x",
        "NDEATH/x",
        "DBIRTH/x/8",
        "DDATA/x/8",
        "DDEATH/x/8",
        "DDATA/x",
        "NCMD/x",
        "",
    ]
    for turn in range(1500):
        payload = bytearray(sparkplug(turn, DAWN + turn, *metrics))
        for _ in range(chance.randint(0, 3)):
            payload[chance.randrange(len(payload))] = chance.randrange(256)
        node.plant.send((f"spBv1.0/plant/{chance.choice(kinds)}", bytes(payload))).wait(turn % 300 == 0)
    assert {"malformed", "bad_time", "unknown_topic"} <= set(node.plant.reasons)
    assert node.birth(0, 1, 10).data(1, 0, 0).cycles == {1: {"a": 10}}
