"""Simulated readings, with all 24 of NASA's channels, as messages and as files."""

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from ruld.demo.simulation import simulate_life
from ruld.model.bundle import load_bundle

Message = tuple[str, bytes]

CHANNELS = (*(f"setting_{n}" for n in range(1, 4)), *(f"sensor_{n}" for n in range(1, 22)))
DISTINCT_LIVES = 256
YOUNG_CYCLES = 60
UNUSED_VALUE = 518.67  # in the channels that the model ignores


@cache
def _lives() -> list[np.ndarray]:
    spec, lives = load_bundle(None).spec, []
    for seed in range(DISTINCT_LIVES):
        simulated = simulate_life(spec, seed).round(4)
        lives.append(np.full((len(simulated), len(CHANNELS)), UNUSED_VALUE))
        lives[-1][:, [CHANNELS.index(name) for name in spec.channels]] = simulated
    return lives


def history(engine: int, cycles: int) -> np.ndarray:
    """The last cycles before a failure. A long history begins with other engines' young readings."""
    return _history(engine % DISTINCT_LIVES, cycles)


@cache
def _history(seed: int, cycles: int) -> np.ndarray:
    lives = _lives()
    fillers = range(seed + 1, seed + 2 + (cycles - len(lives[seed])) // YOUNG_CYCLES)
    return np.vstack([*(lives[n % DISTINCT_LIVES][:YOUNG_CYCLES] for n in fillers), lives[seed]])[-cycles:]


def reading(engine: int, cycle: int, of_cycles: int) -> dict[str, float]:
    return {
        "cycle": cycle,
        **dict(zip(CHANNELS, history(engine, of_cycles)[cycle - 1].tolist(), strict=True)),
    }


def message(engine: int, document: object) -> Message:
    return f"engines/{engine}/cycle", msgspec.json.encode(document)


def messages(engines: int, cycles: int, per_message: int = 1) -> Iterator[Message]:
    """Every engine's first cycle, then every second, and so on."""
    for first in range(1, cycles + 1, per_message):
        for engine in range(1, engines + 1):
            sent = [reading(engine, cycle, cycles) for cycle in range(first, cycles + 1)[:per_message]]
            yield message(engine, sent if per_message > 1 else sent[0])


def write_table(path: Path, engines: Iterable[int], cycles: int) -> Path:
    """In NASA's own format."""
    with path.open("wb") as file:
        for engine in engines:
            table = _table(engine % DISTINCT_LIVES, cycles)
            file.write(b"".join([b"%d %b" % (engine, line) for line in table]))
    return path


@cache
def _table(seed: int, cycles: int) -> list[bytes]:
    table = pl.DataFrame(history(seed, cycles), CHANNELS, orient="row").with_row_index(offset=1)
    return table.write_csv(separator=" ", include_header=False).encode().splitlines(keepends=True)
