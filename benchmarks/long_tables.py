"""A historian's tag/value table into cycles, beside polars' own read and group-by."""

import re
import time
from collections.abc import Callable, Iterator
from math import ceil
from pathlib import Path

import polars as pl

from benchmarks.bench import Bench
from benchmarks.feeds import samples
from benchmarks.report import Measurement, duration
from ruld.model.bundle import load_bundle
from ruld.tables import Layout, read_history

CYCLES, DISTINCT_ENGINES = 200, 4
TIME_FORMAT = "%FT%TZ"
RULE = {"running": "running", "settle": "10s"}


def write_long_table(bench: Bench, path: Path, rows: int) -> Path:
    """In order of time, as a historian exports it."""
    few = pl.DataFrame(
        samples(bench, DISTINCT_ENGINES, CYCLES), ["time", "engine", "tag", "value"], orient="row"
    )
    few = few.with_columns(pl.from_epoch("time").dt.to_string(TIME_FORMAT), pl.col("value").round_sig_figs(7))
    copies = pl.LazyFrame({"copy": range(ceil(rows / len(few)))})
    table = few.lazy().join(copies, how="cross", maintain_order="left_right")
    table.with_columns(engine=pl.format("E{}-{}", "copy", "engine")).drop("copy").head(rows).sink_csv(path)
    return path


def _with_polars(path: Path, _: Path | None) -> None:
    """Each run lies in an hour of its own. With the format given, times are parsed far faster."""
    hour = pl.col("time").str.to_datetime(TIME_FORMAT).dt.truncate("1h")
    pl.read_csv(path).group_by("engine", hour, "tag").agg(pl.col("value").mean())


def _with_ruld(path: Path, model: Path | None) -> None:
    read_history(path, Layout(**RULE), load_bundle(model).spec)


def _cost(read: Callable[[Path, Path | None], None], path: Path, model: Path | None) -> tuple[float, ...]:
    """Seconds, CPU seconds, and the most megabytes that the process has had."""
    started, cpu = time.perf_counter(), time.process_time()
    read(path, model)
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return time.perf_counter() - started, time.process_time() - cpu, int(peak) * 1024 / 1e6


def measure(bench: Bench) -> Iterator[Measurement]:
    for rows in (bench.size(1_000_000, least=20_000), bench.size(10_000_000, least=40_000)):
        with bench.scratch() as folder:
            path = write_long_table(bench, folder / "long.csv", rows)
            ours, theirs = (bench.call(_cost, read, path, bench.model) for read in (_with_ruld, _with_polars))
            result = f"{duration(ours[0])}: {ours[0] / theirs[0]:.1f} times polars' time"
            yield Measurement(f"Reading a long table, {rows:,} rows", result)
            yield Measurement("CPU for it", f"{duration(ours[1])}; polars {duration(theirs[1])}")
            yield Measurement(f"Memory for {rows:,} rows", f"{ours[2]:,.0f} MB; polars {theirs[2]:,.0f}")
            flags = [f"--{name}={value}" for name, value in RULE.items()]
            for command in ("inspect", "predict"):
                yield Measurement(
                    f"`{command}` on that table", duration(bench.seconds(command, path, *flags))
                )
