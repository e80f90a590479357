"""Sparkplug B's payload: the fields of it that a host reads, and their values."""

import math
import zlib
from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from ruld.domain.readings import Unusable
from ruld.wire.samples import Why, check_count

COMPRESSED = b"SPBV1.0_COMPRESSED"
REBIRTH = "Node Control/Rebirth"
GOOD = 192
UINT64, BOOLEAN, TEMPLATE = 8, 11, 19  # datatypes
LONGEST_NAME = 1024  # characters
_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}  # by datatype; the payload's integers are all unsigned

Member = tuple[str, Any, Why | None]  # a name like `Motor/Speed`, the metric, and why it has no value

# Name, number and type of each field. * repeats, and | is one of the `value`. Text is read as bytes, so that
# a name that is not UTF-8 does not lose the message.
_SCHEMA = {
    "Payload": "timestamp 1 uint64, metrics 2 *Metric, seq 3 uint64, uuid 4 bytes, body 5 bytes",
    "Metric": "name 1 bytes, alias 2 uint64, timestamp 3 uint64, datatype 4 uint32, is_historical 5 bool, "
    "is_null 7 bool, properties 9 PropertySet, int_value 10 |uint32, long_value 11 |uint64, "
    "float_value 12 |float, double_value 13 |double, boolean_value 14 |bool, string_value 15 |bytes, "
    "template_value 18 |Template",
    "PropertySet": "keys 1 *bytes, values 2 *PropertyValue",
    "PropertyValue": "int_value 3 uint32, long_value 4 uint64",
    "Template": "metrics 2 *Metric, is_definition 5 bool",
}


def _payload_class() -> Any:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug_b.proto", package="sparkplug")
    for message_name, fields in _SCHEMA.items():
        message = file.message_type.add(name=message_name)
        if "|" in fields:
            message.oneof_decl.add(name="value")
        for name, number, marked in map(str.split, fields.split(",")):
            label, kind = kinds.LABEL_REPEATED if "*" in marked else kinds.LABEL_OPTIONAL, marked.strip("*|")
            field = message.field.add(name=name, number=int(number), label=label)
            if kind in _SCHEMA:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".sparkplug.{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
            if "|" in marked:
                field.oneof_index = 0
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("sparkplug.Payload"))


Payload = _payload_class()


def parse(payload: bytes, most_bytes: int) -> Any:
    try:
        message = Payload.FromString(payload)
        if message.uuid != COMPRESSED:
            return message
        inflated = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(message.body, most_bytes + 1)
        if len(inflated) > most_bytes:
            raise Unusable("too_large", f"unpacked, it is over limits.max_payload_bytes ({most_bytes})")
        return Payload.FromString(inflated)
    except (DecodeError, zlib.error) as error:
        raise Unusable("malformed", f"not a Sparkplug B payload: {error}") from None


def rebirth_request(now: float) -> bytes:
    stamp = round(now * 1000)
    metric = {"name": REBIRTH.encode(), "timestamp": stamp, "datatype": BOOLEAN, "boolean_value": True}
    return Payload(timestamp=stamp, metrics=[metric]).SerializeToString()


class Templates:
    """Opens the templates in one message. `known` names the device's metrics, from its last birth."""

    def __init__(self, known: Collection[str], is_good: Callable[[int], bool]) -> None:
        self._known, self._is_good = known, is_good

    def members(self, name: str, metric: Any) -> list[Member]:
        """The metric, or each that it holds. A template that is null or bad passes that on to all of them."""
        fault: Why | None = "no_value" if metric.is_null else None
        if metric.HasField("properties") and not self._is_good(_quality(metric.properties)):
            fault = "bad_quality"
        is_template = metric.HasField("template_value") or (fault and metric.datatype == TEMPLATE)
        if not is_template and (not fault or name in self._known or name not in self._held):
            return [(name, metric, fault)]
        if metric.template_value.is_definition:
            return []
        stated = []
        for member in metric.template_value.metrics:
            stated += self.members(f"{name}/{name_of(member)}"[:LONGEST_NAME], member)
            check_count(len(stated))
        if not fault:
            return stated
        held = dict.fromkeys(self._held.get(name, ()), metric) | {each: member for each, member, _ in stated}
        return [(each, member, fault) for each, member in held.items()]

    @cached_property
    def _held(self) -> dict[str, list[str]]:
        held: dict[str, list[str]] = {}
        for name in self._known:
            holder = name
            while holder := holder.rpartition("/")[0]:
                held.setdefault(holder, []).append(name)
        return held


def name_of(metric: Any) -> str:
    return str(metric.name.decode(errors="replace")[:LONGEST_NAME])


def value_of(metric: Any, datatype: int) -> float | str | None:
    """NaN if it cannot be read. None for what is no measurement, such as a file or a table."""
    if (kind := metric.WhichOneof("value")) is None:
        return None
    if type(value := getattr(metric, kind)) is float:
        return value
    if type(value) is int:
        if bits := _SIGNED_BITS.get(datatype):
            return float((value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1))
        # With no datatype, a top bit that is set may be a minus sign.
        return math.nan if not datatype and value.bit_length() in _SIGNED_BITS.values() else float(value)
    return value.decode(errors="replace") if type(value) is bytes else float(value)


def _quality(properties: Any) -> int:
    pairs = zip(properties.keys, properties.values, strict=False)
    return next((value.int_value + value.long_value for key, value in pairs if key == b"Quality"), GOOD)
