"""MQTT in to estimate out, as fast as it will go."""

from collections.abc import Iterator
from typing import NamedTuple

from benchmarks import fleet
from benchmarks.bench import Bench, bytes_written, cpu_seconds
from benchmarks.driver import Driver, encode
from benchmarks.report import Row, against

CYCLES, ARRAY_SIZE = 60, 30


class Cost(NamedTuple):
    rate: float
    cpu_microseconds: float  # for each reading
    bytes_written: float


def of_daemon(bench: Bench, engines: int, cycles: int, per_message: int = 1) -> Cost:
    packets, readings = encode(fleet.messages(engines, cycles, per_message)), engines * cycles
    with (
        bench.scratch() as folder,
        bench.broker(folder) as broker,
        bench.running(bench.daemon(folder, broker)) as pid,
        Driver(broker.port) as driver,
    ):
        cpu, written = cpu_seconds(pid), bytes_written(pid)
        rate = driver.rate(packets, per_message)
        return Cost(
            rate, 1e6 * (cpu_seconds(pid) - cpu) / readings, (bytes_written(pid) - written) / readings
        )


def of_yardstick(bench: Bench, engines: int, cycles: int, *program: str) -> float:
    warm_up, *packets = encode(fleet.messages(engines, cycles))
    with (
        bench.scratch() as folder,
        bench.broker(folder) as broker,
        bench.yardstick(broker, *program),
        Driver(broker.port) as driver,
    ):
        driver.rate([warm_up])
        return driver.rate(packets)


def measure(bench: Bench) -> Iterator[Row]:
    engines = bench.size(1000, least=4)
    path, single = f"MQTT in to estimate out, {engines:,} engines", of_daemon(bench, engines, CYCLES)
    yield against(path, single.rate, "the bare echo", of_yardstick(bench, engines, CYCLES, "echo"), 0.6)
    ours = of_yardstick(bench, engines, 4, "usual_script", "default")
    yield against("The same", single.rate, "the usual script on our network", ours, 3)
    reference = of_yardstick(bench, engines // 2, 1, "usual_script", "reference")
    yield against("The same", single.rate, "the usual script on the reference", reference, 40)

    larger = of_daemon(bench, 10 * engines, CYCLES)
    yield against(f"The same, {10 * engines:,} engines", larger.rate, "the first row", single.rate)
    arrays = of_daemon(bench, engines, CYCLES, ARRAY_SIZE)
    yield against(f"Arrays of {ARRAY_SIZE} readings", arrays.rate, "the first row", single.rate, 1)
    for cycles in (bench.size(10_000), min(bench.size(100_000), 100_000)):
        backlog = of_daemon(bench, 1, cycles)
        yield against(f"One engine's backlog of {cycles:,}", backlog.rate, "the first row", single.rate, 0.5)

    at_ten_times = f" at {10 * engines:,} engines"
    yield Row(
        "CPU for each reading, catching up",
        f"{single.cpu_microseconds:.0f} µs",
        f"{larger.cpu_microseconds:.0f} µs{at_ten_times}",
    )
    yield Row(
        "Written for each reading, catching up",
        f"{single.bytes_written:,.0f} bytes",
        f"{larger.bytes_written:,.0f} bytes{at_ten_times}",
    )
