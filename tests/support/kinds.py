"""A plant of several kinds. `put` makes a model without training: the shipped one, with other channels."""

from datetime import datetime

import polars as pl
from msgspec.structs import replace

from ruld.model.bundle import SHIPPED, WEIGHTS, load_bundle, write_bundle
from ruld.model.catalog import write_members

TURBOFAN = load_bundle(None)
START = datetime(2025, 1, 1)


def channels(prefix):
    return tuple(f"{prefix}{number}" for number in range(len(TURBOFAN.spec.channels)))


def put(folder, prefix, engines=None, **changes):
    names, settings = channels(prefix), len(TURBOFAN.spec.settings)
    spec = replace(TURBOFAN.spec, settings=names[:settings], sensors=names[settings:], constants=None)
    weights = (SHIPPED / WEIGHTS).read_bytes()
    write_bundle(folder, prefix, replace(spec, **changes), TURBOFAN.onnx, weights, TURBOFAN.vectors, {})
    if engines:
        write_members(folder, engines, names)


def hourly(kind, machine, count, seed=0):
    """A healthy made-up machine's table."""
    table = pl.DataFrame(kind.readings(machine, count, seed), kind.channels, orient="row")
    hours = pl.lit(START) + pl.duration(hours=pl.int_range(pl.len()))
    return table.select(pl.lit(f"{kind.prefix}{machine}").alias("engine"), hours.alias("time"), pl.all())
