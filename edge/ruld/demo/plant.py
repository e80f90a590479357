"""The demo's plant: turbofans that wear out, and wind turbines and transformers that have never failed."""

import shutil
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np

from ruld.demo.fleet import Playback, simulated_lanes
from ruld.demo.machines import TRANSFORMER, TURBINE, MadeUpKind
from ruld.model.bundle import load_bundle
from ruld.watching.history import Readings
from ruld.watching.learn import learn_bundle

MACHINES = {TURBINE: 3, TRANSFORMER: 2}
HEALTHY_READINGS = 1000  # of each machine, to learn from
LIFE, HOT_SHARE, HOTTEST = 300, 0.4, 6  # readings; of a life; °C
AILING = 3  # this machine runs hot in its last sensor, until an overhaul


def mixed_plant(folder: Path) -> list[Iterator[Playback]]:
    """Writes a model for each kind into the folder."""
    turbofan = load_bundle(None)
    shutil.copytree(turbofan.path, folder / "turbofan", copy_function=shutil.copyfile)
    lanes = simulated_lanes(turbofan.spec)
    for kind, machines in MACHINES.items():
        numbers = range(1, machines + 1)
        cycles = np.arange(1, HEALTHY_READINGS + 1)
        history = {f"{kind.prefix}{n}": [Readings(cycles, kind.readings(n, len(cycles)))] for n in numbers}
        learn_bundle(folder / kind.name, kind.channels, history, settings=kind.settings)
        lanes += [_lives(kind, number) for number in numbers]
    return lanes


def _lives(kind: MadeUpKind, number: int) -> Iterator[Playback]:
    cycles = np.arange(1, LIFE + 1)
    for life in count(1):
        values = kind.readings(number, LIFE, seed=life)
        if number == AILING:
            values[:, -1] += np.interp(cycles / LIFE, (1 - HOT_SHARE, 1), (0, HOTTEST)).round(2)
        yield Playback(f"{kind.prefix}{number}", life, cycles, kind.channels, values, None)
