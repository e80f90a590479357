"""Simulated readings for any bundle, as messages and as files. The shipped one gets NASA's 24 channels."""

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from ruld.demo.simulation import simulate_life
from ruld.domain.channels import fold
from ruld.model.bundle import load_bundle
from ruld.model.regimes import classify

Message = tuple[str, bytes]

NASA_CHANNELS = (*(f"setting_{n}" for n in range(1, 4)), *(f"sensor_{n}" for n in range(1, 22)))
DISTINCT_LIVES = 256
YOUNG_CYCLES = 60
UNUSED_VALUE = 518.67  # in the channels that the model ignores


def message(engine: object, document: object, topic: str = "cycle") -> Message:
    return f"engines/{engine}/{topic}", msgspec.json.encode(document)


def identity(topic: str, payload: bytes) -> tuple[str, int]:
    """The engine and the cycle of a reading or an estimate."""
    return topic.split("/")[1], int(payload.partition(b'"cycle":')[2].partition(b",")[0])


class Simulation:
    def __init__(self, model: Path | None = None) -> None:
        self.spec, self._is_nasas = load_bundle(model).spec, model is None
        self.names = NASA_CHANNELS if self._is_nasas else self.spec.channels
        self.channels = tuple(map(fold, self.names)) if model else self.names  # fit for every feed
        self._life, self._history = cache(self._simulate), cache(self._join_lives)
        self._lines = cache(self._write_lines)

    def history(self, engine: int, cycles: int) -> np.ndarray:
        """The last cycles before a failure. A long history begins with other engines' young readings."""
        return self._history(engine % DISTINCT_LIVES, cycles)

    def reading(self, engine: int, cycle: int, of_cycles: int) -> dict[str, float]:
        values = self.history(engine, of_cycles)[cycle - 1].tolist()
        return {"cycle": cycle, **dict(zip(self.channels, values, strict=True))}

    def readings(self, engine: int, cycles: int) -> list[dict[str, float]]:
        return [self.reading(engine, cycle, cycles) for cycle in range(1, cycles + 1)]

    def messages(self, engines: int, cycles: int, per_message: int = 1) -> Iterator[Message]:
        """Every engine's first cycle, then every second, and so on."""
        for first in range(1, cycles + 1, per_message):
            numbers = range(first, cycles + 1)[:per_message]
            for engine in range(1, engines + 1):
                sent = [self.reading(engine, cycle, cycles) for cycle in numbers]
                yield message(engine, sent if per_message > 1 else sent[0])

    def write_table(self, path: Path, engines: Iterable[int], cycles: int, header: bool = False) -> Path:
        """Separated by spaces. For the shipped bundle it is NASA's own format, unless it has a header."""
        with path.open("wb") as file:
            if header or not self._is_nasas:
                file.write(" ".join(("engine", "cycle", *self.channels)).encode())
                file.write(b"\n")
            for engine in engines:
                lines = self._lines(engine % DISTINCT_LIVES, cycles)
                file.write(b"".join([b"%d %b" % (engine, line) for line in lines]))
        return path

    def _simulate(self, seed: int) -> np.ndarray:
        simulated, measured = simulate_life(self.spec, seed), self.spec.settings + self.spec.sensors
        life = np.full((len(simulated), len(self.channels)), UNUSED_VALUE)
        life[:, [self.names.index(name) for name in measured]] = simulated
        if self._is_nasas and (constants := self.spec.constants):  # the model notices if these move
            regimes = classify(self.spec.regimes, simulated)
            life[:, [self.names.index(name) for name in constants.names]] = constants.values[regimes]
        return life.round(4 if self._is_nasas else 8)

    def _join_lives(self, seed: int, cycles: int) -> np.ndarray:
        last = self._life(seed)
        young = max(1, min(YOUNG_CYCLES, len(last) // 3))
        fillers = range(seed + 1, seed + 2 + (cycles - len(last)) // young)
        return np.vstack([*(self._life(n % DISTINCT_LIVES)[:young] for n in fillers), last])[-cycles:]

    def _write_lines(self, seed: int, cycles: int) -> list[bytes]:
        table = pl.DataFrame(self._history(seed, cycles), orient="row").with_row_index(offset=1)
        return table.write_csv(separator=" ", include_header=False).encode().splitlines(keepends=True)
