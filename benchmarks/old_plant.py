"""Each page of a plant of 20 machines, a cycle a minute each, after a day and after five years.

Two of the machines are aged, by estimating every reading that the default limits would have kept of them.
One has never been overhauled, and the other has failed every few hours. A page reads no other machine's log.
"""

import time
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.bench import Bench, Running, cpu_seconds, wait_until_idle
from benchmarks.page import get
from benchmarks.report import Measurement, duration
from benchmarks.sender import encode, flood
from benchmarks.simulation import YOUNG_CYCLES, Message, message
from ruld.daemon.processor import Processor
from ruld.daemon.serving import Serving
from ruld.history.limits import Limits
from ruld.model.backends.cpu import CpuBackend
from ruld.model.bundle import load_bundle
from ruld.store.journal import Journal
from ruld.wire.messages import Incoming

MACHINES, MINUTE, A_DAY, SHORT_LIFE, VISITS, NOISE = 20, 60, 1440, 200, 7, 1e-6
BETWEEN_FOLDS = 400  # about what each of 20 machines adds to the journal's tail
STEADY, FAILING = "1", "2"
PAGES = {
    "The fleet's page": "/",
    "The track record": "/track-record",
    "The page of a machine with one life": f"/engines/{STEADY}",
    "The page of a machine with many lives": f"/engines/{FAILING}",
    "A zoom on the last 1,000 cycles of that one life": f"/engines/{STEADY}?from={{start}}",
}


def _steady(bench: Bench, engine: str, cycles: range, now: float) -> Iterator[Message]:
    """The last cycle is at `now`."""
    young, random = bench.fleet.history(0, 10 * SHORT_LIFE)[:YOUNG_CYCLES], np.random.default_rng(cycles[0])
    for cycle in cycles:
        values = young[random.integers(len(young))] * (1 + NOISE * random.normal())
        reading = dict(zip(bench.fleet.channels, values.tolist(), strict=True))
        yield message(engine, {"cycle": cycle, "time": now - MINUTE * (cycles[-1] - cycle), **reading})


def _failing(bench: Bench, lives: int, now: float) -> Iterator[Message]:
    for life in range(lives):
        began = now - MINUTE * SHORT_LIFE * (lives - life)
        for reading in bench.fleet.readings(life, SHORT_LIFE):
            yield message(FAILING, reading | {"time": began + MINUTE * reading["cycle"]})
        if life < lives - 1:
            yield message(FAILING, {"event": "failure", "time": began + MINUTE * SHORT_LIFE}, "event")


def _fill(bench: Bench, state_dir: Path, streams: Iterable[Iterator[Message]]) -> None:
    bundle = load_bundle(bench.model)
    with Journal(state_dir) as journal:
        processor = Processor(journal, Serving.of_bundle(bundle, CpuBackend(bundle).infer))
        for stream in streams:
            while batch := list(islice(stream, BETWEEN_FOLDS)):
                now = time.time()
                processor.process([Incoming(*each, now) for each in batch])
                journal.delivered(each.id for each in journal.parcels())
                while processor.pending:
                    processor.maintain(now)
                with journal.transaction():
                    journal.fold()
        processor.prepare_to_stop()


def _costs(bench: Bench, cycles: int, lives: int) -> dict[str, list[float]]:
    """CPU seconds for each visit to each page. A reading comes between any two rounds."""
    costs: dict[str, list[float]] = {what: [] for what in PAGES}
    with bench.scratch() as folder, bench.broker(folder) as broker:
        daemon, now = bench.daemon(folder, broker), time.time()
        others = (_steady(bench, str(each), range(1, A_DAY), now) for each in range(3, MACHINES + 1))
        aged = _steady(bench, STEADY, range(1, cycles), now), _failing(bench, lives, now)
        _fill(bench, daemon.state_dir, [*aged, *others])
        with bench.running(daemon) as pid:
            gateway = Running(daemon, pid, broker.port)
            for cycle in range(cycles, cycles + VISITS):
                flood(broker.port, encode(_steady(bench, STEADY, range(cycle, cycle + 1), time.time())), 1)
                while "ruld_track_lives" not in get(gateway, "/metrics"):  # as Prometheus would
                    time.sleep(1)
                for what, path in PAGES.items():
                    wait_until_idle(pid)
                    before = cpu_seconds(pid)
                    get(gateway, path.format(start=max(cycles - 1000, 0)))
                    costs[what].append(cpu_seconds(pid) - before)
    return costs


def measure(bench: Bench) -> Iterator[Measurement]:
    limits = Limits()
    cycles = min(bench.size(limits.max_cycles, least=2 * A_DAY), limits.max_cycles - VISITS)
    new = _costs(bench, A_DAY, A_DAY // SHORT_LIFE)
    old = _costs(bench, cycles, min(bench.size(limits.max_lives, least=20), limits.max_lives))
    for what in PAGES:
        before, after = median(new[what]), median(old[what])
        first = f"first visit {duration(new[what][0])}, then {duration(old[what][0])}"
        result = f"{duration(before)}, then {duration(after)}: {after / before:.1f} times ({first})"
        yield Measurement(f"{what}, after a day and after five years", result)
