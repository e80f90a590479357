"""A plant of 20 machines, a cycle a minute each, after a day and after five years.

After five years the default limits decide what the journal holds. Half of the machines have never been
overhauled, and have `max_cycles` readings. The others fail every few hours, and have `max_lives` lives.
One of each goes through the daemon's own processor, and the rest are copies of those two.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median

import numpy as np
from msgspec import Raw

from benchmarks.bench import Bench, Running, cpu_seconds, wait_until_idle
from benchmarks.page import get
from benchmarks.report import Measurement, duration
from benchmarks.sender import Sender, encode, flood
from benchmarks.simulation import YOUNG_CYCLES, Message, message
from ruld.config import Settings
from ruld.daemon.processor import Processor
from ruld.daemon.serving import Serving
from ruld.history.limits import Limits
from ruld.model.backends.cpu import CpuBackend
from ruld.store.journal import Journal
from ruld.wire.messages import Incoming

MINUTE, A_DAY, SHORT_LIFE, ROUNDS, NOISE = 60, 1440, 200, 7, 1e-6
NOTE = "Seen on the round"
BETWEEN_FOLDS = 400  # about what each of 20 machines adds to the journal's tail
STEADY, FAILING = ([f"{kind}-{number}" for number in range(10)] for kind in ("steady", "failing"))
PAGES = {
    "The fleet's page": "/",
    "The track record": "/track-record",
    "The page of a machine with one life": f"/engines/{STEADY[0]}",
    "That life's last 1,000 cycles": f"/engines/{STEADY[0]}?from={{start}}",
    "That life as a table": f"/engines/{STEADY[0]}?table=true",
    "The page of a machine with many lives": f"/engines/{FAILING[0]}",
    "One of those lives": f"/engines/{FAILING[0]}?life=3",
}


def _steady(bench: Bench, engine: str, cycles: range, now: float) -> Iterator[Message]:
    """The last cycle is at `now`."""
    young, random = bench.fleet.history(0, 10 * SHORT_LIFE)[:YOUNG_CYCLES], np.random.default_rng(cycles[0])
    for cycle in cycles:
        values = young[random.integers(len(young))] * (1 + NOISE * random.normal())
        reading = dict(zip(bench.fleet.channels, values.tolist(), strict=True))
        yield message(engine, {"cycle": cycle, "time": now - MINUTE * (cycles[-1] - cycle), **reading})


def _failing(bench: Bench, engine: str, lives: int, now: float) -> Iterator[Message]:
    for life in range(lives):
        began = now - MINUTE * SHORT_LIFE * (lives - life)
        for reading in bench.fleet.readings(life, SHORT_LIFE):
            yield message(engine, reading | {"time": began + MINUTE * reading["cycle"]})
        if life < lives - 1:
            yield message(engine, {"event": "failure", "time": began + MINUTE * SHORT_LIFE}, "event")


def _serving(bench: Bench) -> Serving:
    """Just as the daemon will, or its start would be one with a new model."""
    settings = Settings(model=bench.model)
    catalog = settings.catalog()
    return Serving(settings, catalog, {each.onnx_sha256: CpuBackend(each).infer for each in catalog.bundles})


def _fill(bench: Bench, state_dir: Path, cycles: int, lives: int) -> None:
    now = time.time()
    with Journal(state_dir) as journal:
        processor = Processor(journal, _serving(bench))
        for stream in (
            _steady(bench, STEADY[0], range(1, cycles), now),
            _failing(bench, FAILING[0], lives, now),
        ):
            while batch := list(islice(stream, BETWEEN_FOLDS)):
                processor.process([Incoming(*each, now) for each in batch])
                journal.delivered(each.id for each in journal.undelivered())
                while processor.pending:
                    processor.maintain(now)
                with journal.transaction():
                    journal.fold()
        processor.prepare_to_stop()
        for original, *copies in (STEADY, FAILING):
            _copy(journal, original, copies)


def _copy(journal: Journal, original: str, copies: list[str]) -> None:
    """The ids are all of one length, so one can take another's place in the stored bytes."""

    def renamed(item: Raw, name: str) -> Raw:
        return Raw(bytes(item).replace(original.encode(), name.encode()))

    for stream in journal.streams(original):
        items = journal.read(original, stream, Raw)
        for name in copies:
            with journal.transaction():
                for start in range(0, len(items), BETWEEN_FOLDS):
                    chunk = items[start : start + BETWEEN_FOLDS]
                    journal.extend(name, stream, (renamed(each, name) for each in chunk))
    with journal.transaction():
        for key in ("record", "latest", "cursor"):
            for name in copies if (note := journal.note(original, key, Raw)) else ():
                journal.put_note(name, key, renamed(note, name))
        journal.fold()


def _costs(bench: Bench, cycles: int, lives: int) -> dict[str, list[float]]:
    """The daemon's CPU seconds for each step, with whatever that sets going in the background."""
    costs: dict[str, list[float]] = defaultdict(list)
    with bench.scratch() as folder, bench.broker(folder) as broker:
        daemon = bench.daemon(folder, broker)
        _fill(bench, daemon.state_dir, cycles, lives)
        with bench.running(daemon) as pid:
            gateway = Running(daemon, pid, broker.port)

            def step(what: str, action: Callable[[], object]) -> None:
                before = cpu_seconds(pid)
                action()
                wait_until_idle(pid)
                costs[what].append(cpu_seconds(pid) - before)

            wait_until_idle(pid)
            costs["A start"].append(cpu_seconds(pid))
            step("Scoring the track record after a start", partial(_scrape_until_scored, gateway))
            get(gateway, "/static/icon.svg")  # the first visit loads Flask, however old the plant is
            for cycle in range(cycles, cycles + ROUNDS):
                readings = (_steady(bench, name, range(cycle, cycle + 1), time.time()) for name in STEADY)
                sent = encode(map(next, readings))
                step("A reading from each of ten machines", partial(flood, broker.port, sent, len(sent)))
                for what, path in PAGES.items():
                    step(what, partial(get, gateway, path.format(start=max(cycles - 1000, 0))))
            for engine, what in ((STEADY[0], "one life"), (FAILING[0], "many lives")):
                step(f"An entry for a machine with {what}", partial(_enter_a_note, gateway, engine))
                step(
                    f"The page of a machine with {what}, after that", partial(_read_the_note, gateway, engine)
                )
    return costs


def _enter_a_note(gateway: Running, engine: str) -> None:
    with Sender(gateway.port) as sender:
        sender.deliver(encode([message(engine, {"event": "note", "note": NOTE, "id": engine}, "event")]))


def _read_the_note(gateway: Running, engine: str) -> None:
    if NOTE not in get(gateway, f"/engines/{engine}"):
        raise RuntimeError(f"the page of {engine} does not show its entry")


def _scrape_until_scored(gateway: Running) -> None:
    while "ruld_track_lives" not in get(gateway, "/metrics"):
        time.sleep(1)


def measure(bench: Bench) -> Iterator[Measurement]:
    limits = Limits()
    cycles = min(bench.size(limits.max_cycles, least=2 * A_DAY), limits.max_cycles - ROUNDS)
    new = _costs(bench, A_DAY, A_DAY // SHORT_LIFE)
    old = _costs(bench, cycles, min(bench.size(limits.max_lives, least=20), limits.max_lives))
    for what in new:
        before, after = median(new[what]), median(old[what])
        result = f"{duration(before)}, then {duration(after)}: {after / before:.1f} times"
        if new[what][1:]:
            result += f" (the first: {duration(new[what][0])}, then {duration(old[what][0])})"
        yield Measurement(f"{what}, after a day and after five years", result)
