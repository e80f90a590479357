"""A daemon with a long history: its restart, memory, idle CPU, scrape and reload."""

import time
from collections.abc import Iterator

from benchmarks import fleet
from benchmarks.bench import Bench, cpu_seconds, megabytes
from benchmarks.driver import Driver, encode
from benchmarks.report import Row, at_most
from tests.support.daemon import Daemon

IDLE_SECONDS, SCRAPES, SCRAPE_INTERVAL = 10, 5, 15


def idle_percent(bench: Bench, pid: int) -> float:
    time.sleep(bench.scale * 2)
    before, seconds = cpu_seconds(pid), bench.size(IDLE_SECONDS)
    time.sleep(seconds)
    return 100 * (cpu_seconds(pid) - before) / seconds


def scrape_seconds(daemon: Daemon) -> float:
    before = cpu_seconds(daemon.process.pid)
    for _ in range(SCRAPES):
        daemon.metrics()
    return (cpu_seconds(daemon.process.pid) - before) / SCRAPES


def catch_up(driver: Driver, engines: int, cycle: int) -> tuple[float, float]:
    """When the estimate of engine 1's new cycle arrives, and when every engine has had one."""
    answered, waiting = 0.0, {f"engines/{engine}/rul" for engine in range(1, engines + 1)}
    for estimate in driver.answers():
        waiting.discard(estimate.topic)
        if not answered and b'"cycle":%d,' % cycle in estimate.payload:
            answered = estimate.received
        if answered and not waiting:
            break
    return answered, time.time()


def next_cycle(engine: int, cycle: int) -> list[bytes]:
    return encode([fleet.message(engine, fleet.reading(engine + 1, 1, 1) | {"cycle": cycle})])


def of_fleet(bench: Bench, engines: int, cycles: int, has_targets: bool) -> Iterator[Row]:
    def row(path: str, value: float, most: float, form: str, beside: str = "") -> Row:
        judged = at_most(f"{path}, {engines:,} engines of {cycles} cycles", value, most, form, beside)
        return judged if has_targets else Row(*judged[:3])

    with bench.scratch() as folder, bench.broker(folder) as broker, Driver(broker.port) as driver:
        config = f"metrics_max_engines = {engines}\n[limits]\nmax_engines = {max(engines, 20_000)}"
        daemon = bench.daemon(folder, broker, config)
        with bench.running(daemon):
            pass  # the broker now keeps readings for it
        table = fleet.write_table(folder / "fleet.txt", range(1, engines + 1), cycles)
        bench.seconds("import", table, "--config", daemon.config_path, "--state-dir", daemon.state_dir)
        driver.send(next_cycle(1, cycles + 1))
        started = time.time()
        with bench.running(daemon) as pid:
            first, last = catch_up(driver, engines, cycles + 1)
            beside = f"{last - started:.1f} s until all are republished"
            yield row("First estimate after a restart", first - started, 3, "{:.1f} s", beside)
            yield row("Idle CPU", idle_percent(bench, pid), 1, "{:.1f}%")
            scrape = scrape_seconds(daemon)
            beside = f"{1000 * scrape:.0f} ms of CPU each"
            yield row(
                "Throughput lost to a scrape every 15 s",
                100 * scrape / SCRAPE_INTERVAL,
                10,
                "{:.1f}%",
                beside,
            )
            yield row("Memory", megabytes(pid), 250, "{:.0f} MB")
            if has_targets:
                yield reload(daemon, driver, engines, cycles + 2)
                yield row("Memory after that reload", megabytes(pid), 250, "{:.0f} MB")


def reload(daemon: Daemon, driver: Driver, engines: int, cycle: int) -> Row:
    started = time.time()
    daemon.reload()
    daemon.wait_for_log("reloaded")
    switched = time.time()
    driver.send(next_cycle(1, cycle))
    first, last = catch_up(driver, engines, cycle)
    beside = (
        f"a reading meanwhile waits {1000 * (first - switched):.0f} ms; {last - started:.1f} s until all are"
    )
    return Row("Reload, until the new model serves", f"{switched - started:.2f} s", f"{beside} republished")


def measure(bench: Bench) -> Iterator[Row]:
    with (
        bench.scratch() as folder,
        bench.broker(folder) as broker,
        bench.running(bench.daemon(folder, broker)) as pid,
    ):
        yield at_most("Idle CPU, no engines", idle_percent(bench, pid), 1, "{:.1f}%")
        yield at_most("Memory, no engines", megabytes(pid), 120, "{:.0f} MB")
    yield from of_fleet(bench, bench.size(10_000), 200, has_targets=True)
    yield from of_fleet(bench, bench.size(100_000), 10, has_targets=False)
