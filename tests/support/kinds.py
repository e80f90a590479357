"""Models of other kinds, without training: the shipped bundle, with other names for its channels."""

from msgspec.structs import replace

from ruld.model.bundle import SHIPPED, WEIGHTS, load_bundle, write_bundle
from ruld.model.catalog import write_members

TURBOFAN = load_bundle(None)


def channels(prefix):
    return tuple(f"{prefix}{number}" for number in range(len(TURBOFAN.spec.channels)))


def put(folder, prefix, engines=None, **changes):
    names, settings = channels(prefix), len(TURBOFAN.spec.settings)
    spec = replace(TURBOFAN.spec, settings=names[:settings], sensors=names[settings:], constants=None)
    weights = (SHIPPED / WEIGHTS).read_bytes()
    write_bundle(folder, prefix, replace(spec, **changes), TURBOFAN.onnx, weights, TURBOFAN.vectors, {})
    if engines:
        write_members(folder, engines, names)
