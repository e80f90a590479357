"""What one reading, one event and a start cost as an engine's history grows tenfold. It needs no broker."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.bench import Bench
from benchmarks.report import Measurement, duration
from ruld.daemon.processor import Processor
from ruld.daemon.serving import Serving
from ruld.domain.lives import Origin
from ruld.domain.readings import Event, Reading, readings_from_rows
from ruld.history.importing import RecordedLife
from ruld.model.backends.cpu import CpuBackend
from ruld.model.bundle import load_bundle
from ruld.store.journal import Journal
from ruld.wire.messages import Incoming

LIVES, LIFE_CYCLES, LONG_LIFE = 100, 60, 99_000
ENGINE, MINUTE, NOISE, LATE_BY = "1", 60, 1e-6, 5


class _Gateway:
    def __init__(self, bench: Bench, folder: Path, lives: int, cycles: int) -> None:
        bundle, self._folder, self._bench, self._cycles = load_bundle(bench.model), folder, bench, cycles
        self._serving, self._now = Serving.of_bundle(bundle, CpuBackend(bundle).infer), time.time()
        self._began = self._now - MINUTE * (lives * cycles + 2 * LATE_BY)
        self._last_began = self._began + MINUTE * (lives - 1) * cycles
        self._young = [bench.fleet.reading(engine, 1, 1) for engine in range(LIFE_CYCLES)]
        self._random = np.random.default_rng(0)
        self.start()
        self._processor.add_lives(
            [(ENGINE, [self._life(at, at < lives - 1) for at in range(lives)])], self._now
        )
        self.settle()

    def _readings(self, cycles: np.ndarray, began: float) -> list[Reading]:
        names = tuple(name for name in self._young[0] if name != "cycle")
        young = np.array([[each[name] for name in names] for each in self._young])
        values = young[self._random.integers(len(young), size=len(cycles))]
        values *= 1 + NOISE * self._random.normal(size=values.shape)
        readings = readings_from_rows(cycles, names, values, self._now)
        for reading in readings:
            reading.stated_time = began + MINUTE * reading.cycle
        return readings

    def _life(self, at: int, has_ended: bool) -> RecordedLife:
        readings = self._readings(np.arange(1, self._cycles + 1), self._began + MINUTE * at * self._cycles)
        return RecordedLife(at + 1, Origin.EVENT, readings, [Event("overhaul", self._cycles)] * has_ended)

    def start(self) -> None:
        self._journal = Journal(self._folder)
        self._processor = Processor(self._journal, self._serving)

    def stop(self) -> None:
        self._processor.prepare_to_stop()
        self._journal.close()

    def settle(self) -> None:
        while self._processor.pending:
            self._processor.maintain(self._now)

    def send(self, kind: str, document: dict[str, object]) -> None:
        self._processor.process(
            [Incoming(f"engines/{ENGINE}/{kind}", msgspec.json.encode(document), self._now)]
        )
        self.settle()

    def send_reading(self, ahead: int) -> None:
        [reading] = self._readings(np.array([self._cycles + ahead]), self._last_began)
        values = dict(zip(reading.names, reading.unpack(), strict=True))
        self.send("cycle", {"cycle": reading.cycle, "time": reading.stated_time, **values})


def _cpu_seconds(action: Callable[[], object]) -> float:
    started = time.process_time()
    action()
    return time.process_time() - started


def _costs(bench: Bench, lives: int, cycles: int) -> dict[str, float]:
    with bench.scratch() as folder:
        gateway = _Gateway(bench, folder, lives, cycles)
        gateway.send_reading(1)
        costs = {"A reading": _cpu_seconds(lambda: gateway.send_reading(3))}
        costs["A late reading"] = _cpu_seconds(lambda: gateway.send_reading(2))
        gateway.stop()
        costs["A start and a reading"] = _cpu_seconds(gateway.start) + _cpu_seconds(
            lambda: gateway.send_reading(4)
        )
        costs["An overhaul"] = _cpu_seconds(
            lambda: gateway.send("event", {"event": "overhaul", "cycle": cycles + 4})
        )
        gateway.stop()
    return costs


def measure(bench: Bench) -> Iterator[Measurement]:
    lives, cycles = bench.size(LIVES, least=2), bench.size(LONG_LIFE, least=LIFE_CYCLES)
    for unit, count, small, large in (
        ("lives", lives, (lives, LIFE_CYCLES), (10 * lives - 1, LIFE_CYCLES)),
        ("readings", cycles, (1, cycles), (1, 10 * cycles)),
    ):
        before, after = _costs(bench, *small), _costs(bench, *large)
        for what, cost in before.items():
            result = f"{duration(cost)}, then {duration(after[what])}: {after[what] / cost:.1f} times"
            yield Measurement(f"{what}, after {count:,} {unit} and ten times as many", result)
