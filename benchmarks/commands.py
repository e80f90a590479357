"""The commands that a user waits for, start-up included."""

import statistics
from collections.abc import Iterator

from benchmarks import fleet
from benchmarks.bench import CORES, Bench, on_core
from benchmarks.report import Row, against, at_most
from ruld.model.backends.cpu import BATCH, CpuBackend
from ruld.model.backends.speed import windows_per_second
from ruld.model.bundle import load_bundle

CYCLES = 200


def bare_rate() -> float:
    bundle = load_bundle(None)
    with on_core(CORES[-1]):
        backend = CpuBackend(bundle)
        return statistics.median(windows_per_second(backend, bundle, BATCH) for _ in range(5))


def measure(bench: Bench) -> Iterator[Row]:
    def typical(*arguments: object) -> float:
        return statistics.median(bench.seconds(*arguments) for _ in range(bench.size(5)))

    with bench.scratch() as folder:
        yield at_most("`ruld --help`", typical("--help"), 0.3, "{:.2f} s")
        table = fleet.write_table(folder / "one.txt", [1], CYCLES)
        yield at_most("`ruld predict`, one engine", typical("predict", table), 1.5, "{:.2f} s")

    for engines in (bench.size(1250, least=10), bench.size(12_500, least=20)):
        with bench.scratch() as folder:
            table, rows = (
                fleet.write_table(folder / "fleet.txt", range(1, engines + 1), CYCLES),
                engines * CYCLES,
            )
            state = ("--state-dir", folder / "state")
            for name, arguments, least in (
                ("predict", (table,), 0.5),
                ("import", (table, *state), 0.5),
                ("export", state, None),
                ("evaluate", (table, "--all-failed"), None),
            ):
                rate = rows / bench.seconds(name, *arguments)
                yield against(f"`ruld {name}`, {rows:,} rows", rate, "bare ONNX Runtime", bare_rate(), least)
