"""A plant of several kinds. `put` makes a model without training: the shipped one, with other channels."""

from datetime import datetime

import polars as pl
from msgspec.structs import replace

from ruld.config import load_settings
from ruld.daemon.notify import Notifier
from ruld.daemon.reload import open_model
from ruld.model.bundle import SHIPPED, WEIGHTS, load_bundle, write_bundle
from ruld.model.catalog import write_members
from tests.support.stream import Stream, life_of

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


class Gateway(Stream):
    """A stream that serves the models in `folder/models`."""

    def __init__(self, folder, config):
        (folder / "ruld.toml").write_text(f"state_dir = 'state'\nmodel = 'models'\nbackend = 'cpu'\n{config}")
        self.config = folder / "ruld.toml"
        self.model = open_model(load_settings(self.config), Notifier())
        super().__init__(folder / "state")

    @property
    def serving(self):
        return self.model.serving

    def reload(self):
        self.model = open_model(load_settings(self.config), Notifier(), self.model.catalog)
        self.processor.switch(self.serving)
        return self.maintain()

    def wear_out(self, engine, prefix):
        rows = enumerate(life_of(0)[:-5].tolist(), 1)
        return self.send(
            *({"cycle": n, **dict(zip(channels(prefix), row, strict=True))} for n, row in rows), engine=engine
        )
