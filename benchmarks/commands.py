"""The commands that a user waits for, start-up included, and the same through the Python API."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks.bench import CORES, Bench, on_core
from benchmarks.report import Measurement, against, duration
from ruld.model.backends.cpu import BATCH, CpuBackend
from ruld.model.backends.speed import windows_per_second
from ruld.model.bundle import load_bundle

CYCLES, ENGINES, REPEATS = 200, 1250, 3
BARE = "bare ONNX Runtime"


def bare_rate(bench: Bench) -> float:
    bundle = load_bundle(bench.model)
    with on_core(CORES[-1]):
        return windows_per_second(CpuBackend(bundle), bundle, BATCH)


def measure(bench: Bench) -> Iterator[Measurement]:
    def typical(*arguments: object) -> str:
        return duration(statistics.median(bench.seconds(*arguments) for _ in range(REPEATS)))

    engines = bench.size(ENGINES, least=10)
    with bench.scratch() as folder:
        yield Measurement("`ruld --help`", typical("--help"))
        one = bench.fleet.write_table(folder / "one.txt", [1], CYCLES)
        yield Measurement("`predict`, one engine", typical("predict", one))
        table, rows = (
            bench.fleet.write_table(folder / "fleet.txt", range(1, engines + 1), CYCLES),
            engines * CYCLES,
        )
        state = ("--state-dir", folder / "state")
        commands = {"predict": (table,), "import": (table, *state), "export": state}
        commands["evaluate"] = (table, "--all-failed")
        before = bare_rate(bench)
        seconds = {name: bench.seconds(name, *arguments) for name, arguments in commands.items()}
        bare = (before + bare_rate(bench)) / 2
    for name, taken in seconds.items():
        yield against(f"`{name}`, {rows:,} rows", rows / taken, BARE, bare)


def _api_seconds(model: Path | None, table: Path) -> dict[str, float]:
    import pandas as pd

    import ruld

    frame, loaded = pl.read_csv(table, separator=" "), ruld.load_model(model)
    one, in_pandas = frame.head(CYCLES), pd.DataFrame(frame.to_dict(as_series=False))
    loaded.predict(one)
    calls = {
        "one": lambda: loaded.predict(one),
        "`predict` on a polars frame": lambda: loaded.predict(frame),
        "`predict` on a pandas frame": lambda: loaded.predict(in_pandas),
        "`evaluate` on a polars frame": lambda: ruld.evaluate(
            frame, loaded, layout=ruld.Layout(all_failed=True)
        ),
    }
    seconds = {}
    for what, call in calls.items():
        started = time.perf_counter()
        call()
        seconds[what] = time.perf_counter() - started
    return seconds


def python_api(bench: Bench) -> Iterator[Measurement]:
    engines = bench.size(ENGINES // 2, least=10)
    with bench.scratch() as folder:
        table = bench.fleet.write_table(folder / "fleet.txt", range(1, engines + 1), CYCLES, header=True)
        seconds, bare = bench.call(_api_seconds, bench.model, table), bare_rate(bench)
    yield Measurement("`predict` on one engine's frame", duration(seconds.pop("one")))
    for what, taken in seconds.items():
        yield against(what, engines * CYCLES / taken, BARE, bare)
