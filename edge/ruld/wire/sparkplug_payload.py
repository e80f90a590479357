"""Sparkplug B's payload: the fields of it that a host reads, and their values."""

import math
import zlib
from collections.abc import Iterator
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from ruld.domain.readings import Unusable
from ruld.wire.samples import sample_value

COMPRESSED = b"SPBV1.0_COMPRESSED"
REBIRTH = "Node Control/Rebirth"
GOOD = 192
BOOLEAN = 11
_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}  # by datatype; the payload's integers are all unsigned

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


def members(name: str, metric: Any) -> Iterator[tuple[str, Any]]:
    """The metric, or each that a template holds, named like `Motor/Speed`."""
    if not metric.HasField("template_value"):
        yield name, metric
    elif not metric.template_value.is_definition:
        for member in metric.template_value.metrics:
            yield from members(f"{name}/{member.name.decode(errors='replace')}"[:1024], member)


def value_of(metric: Any, datatype: int) -> float | str | None:
    """NaN if it is null or not good. None for what is no measurement, such as a file or a table."""
    if metric.is_null or (metric.HasField("properties") and not _is_good(metric.properties)):
        return math.nan
    if (kind := metric.WhichOneof("value")) is None:
        return None
    value = getattr(metric, kind)
    if type(value) is int and (bits := _SIGNED_BITS.get(datatype)):
        value = (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)
    return sample_value(value.decode(errors="replace") if type(value) is bytes else value)


def _is_good(properties: Any) -> bool:
    pairs = zip(properties.keys, properties.values, strict=False)
    return all(value.int_value + value.long_value == GOOD for key, value in pairs if key == b"Quality")
