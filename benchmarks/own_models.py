"""Models that a user would train: how fast they serve, and how long a year of one machine takes to learn."""

import resource
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.bench import Bench
from benchmarks.report import Measurement, duration
from benchmarks.throughput import CYCLES, beside_the_echo, readings
from ruld.demo.simulation import simulate_life

FAILED_LIVES, HEALTHY_SHARE = 20, 0.5
YEAR_MINUTES, DAY_MINUTES, SENSORS = 525_600, 1440, 48


def _train(bench: Bench, folder: Path, share_of_life: float, *options: str) -> Bench:
    spec, lives = bench.fleet.spec, []
    for seed in range(FAILED_LIVES):
        life = simulate_life(spec, seed)
        table = pl.DataFrame(life[: round(share_of_life * len(life))], list(spec.channels), orient="row")
        lives.append(table.with_row_index("cycle", 1).with_columns(engine=pl.lit(f"trained-{seed}")))
    folder.mkdir()
    pl.concat(lives).write_csv(history := folder / "history.csv")
    bench.seconds("train", history, "--out", folder / "model", *options)
    return replace(bench, model=folder / "model")


def serving(bench: Bench) -> Iterator[Measurement]:
    with bench.scratch() as folder:
        train = partial(_train, bench.shipped)
        benches = {
            f"A model trained on {FAILED_LIVES} failures": train(folder / "blend", 1, "--all-failed"),
            "A model that only watches": train(folder / "watcher", HEALTHY_SHARE, "--none-failed"),
        }
        for what, own in benches.items():
            yield beside_the_echo(what, own, readings(own, bench.size(1000, least=4), CYCLES))


def _write_year(path: Path, minutes: int) -> Path:
    """Each sensor follows the load and the weather in a way of its own, with noise."""
    random, minute = np.random.default_rng(0), np.arange(minutes)
    load = np.repeat(random.uniform(30, 100, minutes // 60 + 1), 60)[:minutes]
    ambient = 10 * np.sin(2 * np.pi * minute / YEAR_MINUTES) + 5 * np.sin(2 * np.pi * minute / DAY_MINUTES)
    columns = {"time": np.datetime64("2025-01-01", "ms") + 60_000 * minute, "load": load, "ambient": ambient}
    for sensor, (by_load, by_weather) in enumerate(random.uniform(0.1, 1, (SENSORS, 2))):
        columns[f"probe_{sensor}"] = 20 + by_load * load + by_weather * ambient + random.normal(size=minutes)
    pl.DataFrame(columns).with_columns(engine=pl.lit("pump")).write_csv(path, float_precision=2)
    return path


def _training_cost(bench: Bench, table: Path) -> tuple[float, float]:
    """Seconds and megabytes. Call it in a process that has had no other child."""
    options = "--none-failed", "--settings", "load,ambient", "--out", table.with_name("model")
    seconds = bench.seconds("train", table, *options)
    return seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6


def year(bench: Bench) -> Iterator[Measurement]:
    rows = bench.size(YEAR_MINUTES, least=10 * DAY_MINUTES)
    with bench.scratch() as folder:
        table = _write_year(folder / "year.csv", rows)
        seconds, megabytes = bench.call(_training_cost, replace(bench), table)
    yield Measurement(
        f"`train --none-failed`, {rows:,} rows of {SENSORS + 2} channels",
        f"{duration(seconds)}; {megabytes:,.0f} MB",
    )
