"""MQTT in to estimate out, as fast as it will go."""

import os
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from benchmarks.bench import Bench, bytes_written, cpu_seconds
from benchmarks.report import Measurement, against
from benchmarks.sender import MOST_UNANSWERED, encode, flood

CYCLES, ARRAY_SIZE, ROUNDS = 60, 30, 7


class Load(NamedTuple):
    packets: Sequence[bytes]
    answers: int
    units: int  # readings or samples
    config: str = ""
    engines: int = 0
    window: int | None = MOST_UNANSWERED


class Cost(NamedTuple):
    """For each of a load's units."""

    rate: float
    microseconds: float  # of CPU
    load_microseconds: float  # of the broker's CPU and the sender's
    bytes_written: float


def readings(bench: Bench, engines: int, cycles: int, per_message: int = 1) -> Load:
    packets = encode(bench.fleet.messages(engines, cycles, per_message))
    return Load(packets, engines * cycles, engines * cycles, engines=engines)


def _cost(load: Load, port: int, pid: int, broker_pid: int) -> Cost:
    def spent() -> tuple[float, ...]:
        return (
            1e6 * cpu_seconds(pid),
            1e6 * sum(map(cpu_seconds, (broker_pid, os.getpid()))),
            bytes_written(pid),
        )

    before = spent()
    rate = load.units / flood(port, load.packets, load.answers, load.window)
    return Cost(rate, *((now - then) / load.units for now, then in zip(spent(), before, strict=True)))


def of_daemon(bench: Bench, load: Load) -> Cost:
    with (
        bench.scratch() as folder,
        bench.broker(folder) as broker,
        bench.running(bench.daemon(folder, broker, load.config, load.engines)) as pid,
    ):
        return _cost(load, broker.port, pid, broker.process.pid)


def of_yardstick(bench: Bench, load: Load, *program: str) -> Cost:
    with bench.scratch() as folder, bench.broker(folder) as broker, bench.yardstick(broker, *program) as pid:
        flood(broker.port, load.packets[:1], 1)
        return _cost(load, broker.port, pid, broker.process.pid)


def in_turns(*sides: Callable[[], Cost]) -> list[Cost]:
    """Each side's medians. They take turns, so that a slow spell of the machine falls on all."""
    rounds = [[side() for side in sides] for _ in range(ROUNDS)]
    return [Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in zip(*rounds, strict=True)]


def cpu_rows(unit: str, ours: Cost, other: str, theirs: Cost) -> Iterator[Measurement]:
    yield Measurement(
        f"CPU for each {unit}", f"{ours.microseconds:.0f} µs; {other} {theirs.microseconds:.0f}"
    )
    yield Measurement(
        f"The broker's and sender's CPU for each {unit}",
        f"{ours.load_microseconds:.0f} µs; with {other} {theirs.load_microseconds:.0f}",
    )


def beside_the_echo(what: str, bench: Bench, load: Load) -> Measurement:
    ours, echo = _with_the_echo(bench, load)
    return with_cpu(against(what, ours.rate, "the echo", echo.rate), ours)


def _with_the_echo(bench: Bench, load: Load) -> list[Cost]:
    return in_turns(lambda: of_daemon(bench, load), lambda: of_yardstick(bench, load, "echo"))


def measure(bench: Bench) -> Iterator[Measurement]:
    engines = bench.size(1000, least=4)
    ours, echo = _with_the_echo(bench, readings(bench, engines, CYCLES))
    yield against("Reading in, estimate out", ours.rate, "the echo", echo.rate)
    yield from cpu_rows("reading", ours, "the echo", echo)
    yield Measurement(
        "The echo's CPU for each reading, over ours", f"{echo.microseconds / ours.microseconds:.2f}"
    )
    yield Measurement("Written for each reading, catching up", f"{ours.bytes_written:,.0f} bytes")
    for count, cycles in ((10 * engines, 10), (engines, 25)):
        what = f"{count:,} new engines of {cycles} readings each"
        yield beside_the_echo(what, bench, readings(bench, count, cycles))
    backlog = min(bench.size(50_000), 100_000)
    for what, shape in (
        (f"Arrays of {ARRAY_SIZE} readings", (engines, CYCLES, ARRAY_SIZE)),
        (f"One engine's backlog of {backlog:,}", (1, backlog)),
    ):
        cost = of_daemon(bench, readings(bench, *shape))
        yield with_cpu(against(what, cost.rate, f"{engines:,} engines' single readings", ours.rate), cost)


def with_cpu(row: Measurement, cost: Cost) -> Measurement:
    return Measurement(row.what, f"{row.result}; {cost.microseconds:.3g} µs of CPU each")


def usual_scripts(bench: Bench) -> Iterator[Measurement]:
    """They run the shipped bundle's shapes, whatever ruld is given."""
    engines = bench.size(1000, least=4)
    ours = of_daemon(bench, readings(bench, engines, CYCLES))
    for preset, load in (("default", (engines, 4)), ("reference", (engines // 2, 1))):
        script = of_yardstick(bench, readings(bench.shipped, *load), "usual_script", preset)
        yield against(f"Beside the usual script, {preset} network", ours.rate, "its rate", script.rate)
