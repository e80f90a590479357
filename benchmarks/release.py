"""Beside the last release: its throughput, and the upgrade of a journal that it wrote."""

import time
from collections.abc import Iterator

from benchmarks.bench import Bench, cpu_seconds
from benchmarks.large_fleet import catch_up, next_cycles
from benchmarks.report import Measurement, against, duration
from benchmarks.sender import Sender
from benchmarks.throughput import CYCLES, cpu_rows, in_turns, of_daemon, readings

JOURNAL_CYCLES = 200


def throughput(bench: Bench) -> Iterator[Measurement]:
    bench, old = bench.shipped, bench.released()
    load = readings(bench, bench.size(1000, least=4), CYCLES)
    ours, theirs = in_turns(lambda: of_daemon(bench, load), lambda: of_daemon(old, load))
    yield against("Beside the last release", ours.rate, "its rate", theirs.rate)
    yield from cpu_rows("reading, beside it", ours, "the release", theirs)


def migration(bench: Bench) -> Iterator[Measurement]:
    bench, old, engines = bench.shipped, bench.released(), bench.size(1000, least=2)
    with bench.scratch() as folder, bench.broker(folder) as broker, Sender(broker.port) as sender:
        with old.running(before := old.daemon(folder, broker, engines=engines)):
            pass  # the broker now keeps readings for it
        table = bench.fleet.write_table(folder / "fleet.txt", range(1, engines + 1), JOURNAL_CYCLES)
        old.seconds("import", table, "--state-dir", before.state_dir, env=before.env)
        sender.send(next_cycles(bench, [1], JOURNAL_CYCLES + 1))
        started = time.time()
        with bench.running(bench.daemon(folder, broker, engines=engines), wait=False) as pid:
            first, last = catch_up(sender, engines, JOURNAL_CYCLES + 1)
            cpu = cpu_seconds(pid)
    yield Measurement(
        f"Upgrading a journal of {engines * JOURNAL_CYCLES:,} readings",
        f"first estimate {duration(first - started)}, all {duration(last - started)}",
    )
    yield Measurement("CPU for that upgrade", duration(cpu))
