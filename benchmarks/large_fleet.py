"""A daemon with a long history: its restart, memory, idle CPU, scrape and reload."""

import time
from collections.abc import Iterable, Iterator

from benchmarks.bench import Bench, cpu_seconds, megabytes, wait_until_idle
from benchmarks.report import Measurement, duration
from benchmarks.sender import Sender, encode, flood
from benchmarks.simulation import message
from tests.support.daemon import Daemon

CYCLES, IDLE_SECONDS, SCRAPES = 200, 3, 3


def idle_percent(pid: int) -> float:
    before = cpu_seconds(pid)
    time.sleep(IDLE_SECONDS)
    return 100 * (cpu_seconds(pid) - before) / IDLE_SECONDS


def scrape_seconds(daemon: Daemon) -> float:
    before = cpu_seconds(daemon.process.pid)
    for _ in range(SCRAPES):
        daemon.metrics()
    return (cpu_seconds(daemon.process.pid) - before) / SCRAPES


def catch_up(sender: Sender, engines: int, cycle: int) -> tuple[float, float]:
    """When the estimate of engine 1's new cycle arrives, and when every engine has had one."""
    answered, waiting = 0.0, {f"engines/{engine}/rul" for engine in range(1, engines + 1)}
    for estimate in sender.answers():
        waiting.discard(estimate.topic)
        if not answered and b'"cycle":%d,' % cycle in estimate.payload:
            answered = estimate.received
        if answered and not waiting:
            break
    return answered, time.time()


def next_cycles(bench: Bench, engines: Iterable[int], cycle: int) -> list[bytes]:
    return encode(
        message(each, bench.fleet.reading(each + cycle, 1, 1) | {"cycle": cycle}) for each in engines
    )


def measure(bench: Bench) -> Iterator[Measurement]:
    engines = bench.size(10_000, least=2)
    everyone = range(1, engines + 1)
    with bench.scratch() as folder, bench.broker(folder) as broker:
        daemon = bench.daemon(folder, broker, engines=engines)
        with bench.running(daemon) as pid:  # from now on the broker keeps readings for it
            yield Measurement(
                "With no engines", f"{megabytes(pid):.0f} MB, {idle_percent(pid):.1f}% of a core"
            )
        table = bench.fleet.write_table(folder / "fleet.txt", everyone, CYCLES)
        seconds = bench.seconds("import", table, "--state-dir", daemon.state_dir, env=daemon.env)
        yield Measurement(f"`import`, {engines * CYCLES:,} rows", f"{engines * CYCLES / seconds:,.0f}/s")
        with Sender(broker.port) as sender:
            sender.send(next_cycles(bench, [1], CYCLES + 1))
            started = time.time()
            with bench.running(daemon) as pid:
                first, last = catch_up(sender, engines, CYCLES + 1)
                result = f"first estimate {duration(first - started)}, all {duration(last - started)}"
                yield Measurement(f"Restart, {engines:,} engines", result)
                yield Measurement("CPU for that restart", duration(cpu_seconds(pid)))
                sender.close()
                yield from _in_service(bench, daemon, broker.port, everyone)


def _in_service(bench: Bench, daemon: Daemon, port: int, everyone: range) -> Iterator[Measurement]:
    """A restart leaves an engine's history on disk until its next reading, so each is first sent one."""
    pid, engines = daemon.process.pid, len(everyone)
    wait_until_idle(pid)
    cpu = cpu_seconds(pid)
    seconds = flood(port, next_cycles(bench, everyone, CYCLES + 2), engines)
    result = f"{duration(seconds)}; {duration(cpu_seconds(pid) - cpu)} of CPU"
    yield Measurement("Then a reading from every engine", result)
    wait_until_idle(pid)
    yield Measurement("Idle CPU, with those engines", f"{idle_percent(pid):.1f}% of a core")
    yield Measurement("CPU for a scrape of `/metrics`", duration(scrape_seconds(daemon)))
    yield Measurement(f"Memory, {engines:,} engines", f"{megabytes(pid):.0f} MB")
    with Sender(port) as sender:
        started = time.time()
        daemon.reload()
        daemon.wait_for_log("reloaded")
        switched = time.time()
        sender.send(next_cycles(bench, [1], CYCLES + 3))
        first, last = catch_up(sender, engines, CYCLES + 3)
    yield Measurement(
        "Reloading the same model",
        f"{duration(switched - started)}; a reading waits {duration(first - switched)}; "
        f"all republished in {duration(last - started)}",
    )
    yield Measurement("Memory after that reload", f"{megabytes(pid):.0f} MB")
