"""Streams a fleet through kills and broker restarts, and checks every estimate and alert.

The right answers come from the same readings, processed beforehand with no broker and no faults. The faults
fall in the first 60% of the stream, so that one process then runs long enough to show a leak.
"""

import json
import random
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks.bench import BROKER_SETTINGS, megabytes
from benchmarks.simulation import Message, Simulation
from ruld.model.bundle import load_bundle
from tests.support.daemon import Daemon, undisturbed
from tests.support.mosquitto import PERSISTENCE, Collector, Mosquitto, wait_until

FAULTY_SHARE = 0.6
MOST_UNANSWERED = 15_000  # readings
TOLERANCE = 0.101  # cycles
MOST_GROWTH = 1.05
MEMORY_SAMPLES = 20
PATIENCE = 300  # seconds for the backlog to shrink
NUMBERS = ("rul", "rul_low", "rul_high", "anomaly")


class Checklist:
    """What should arrive, and what has."""

    def __init__(self, engines: int, cycles: int, right: Iterable[tuple[str, dict[str, Any]]]) -> None:
        self._numbers = np.full((engines + 1, cycles + 1, len(NUMBERS)), np.inf)
        self._flags = np.zeros((engines + 1, cycles + 1), np.int64)
        self._seen = np.zeros((engines + 1, cycles + 1), bool)
        self._alerts: dict[str, tuple[object, ...]] = {}
        self._alerts_seen: set[str] = set()
        self.estimates = self.wrong = self.repeats = 0
        for topic, payload in right:
            if topic.endswith("/rul"):
                place = int(payload["engine"]), payload["cycle"]
                self._numbers[place], self._flags[place] = _numbers(payload), _flags(payload)
            else:
                self._alerts[payload["id"]] = _alert(payload)
        self._expected = engines * cycles

    @property
    def alerts(self) -> int:
        return len(self._alerts)

    @property
    def missing(self) -> int:
        return self._expected - self.estimates + self.alerts - len(self._alerts_seen)

    def take(self, client: Collector) -> None:
        count = len(client.messages)
        for topic, body, _ in client.messages[:count]:
            payload = json.loads(body)
            if topic.endswith("/rul"):
                self._take_estimate(payload)
            elif topic.endswith("/alert") and self._alerts.get(payload["id"]) == _alert(payload):
                self._alerts_seen.add(payload["id"])
            else:
                self._fault(payload)
        del client.messages[:count]

    def _take_estimate(self, payload: dict[str, Any]) -> None:
        place = int(payload["engine"]), payload["cycle"]
        if self._flags[place] != _flags(payload) or not all(
            abs(right - number) <= TOLERANCE
            for right, number in zip(self._numbers[place].tolist(), _numbers(payload), strict=True)
        ):
            self._fault(payload)
        elif self._seen[place]:
            self.repeats += 1
        else:
            self._seen[place] = True
            self.estimates += 1

    def _fault(self, payload: dict[str, Any]) -> None:
        self.wrong += 1
        if self.wrong <= 10:
            click.echo(f"wrong: {payload}", err=True)


def _numbers(estimate: dict[str, Any]) -> list[float]:
    return [-1 if estimate[name] is None else estimate[name] for name in NUMBERS]


def _flags(estimate: dict[str, Any]) -> int:
    return hash((estimate["life"], *estimate["flags"]))


def _alert(alert: dict[str, Any]) -> tuple[object, ...]:
    return tuple(alert[name] for name in ("engine", "life", "cycle", "level", "episode"))


def stream(
    broker: Mosquitto,
    daemon: Daemon,
    checklist: Checklist,
    messages: Iterable[Message],
    faults: dict[int, str],
    total: int,
) -> list[float]:
    """Returns the daemon's memory, at even steps through the part of the stream that has no faults."""
    memory, calm_from = [], int(FAULTY_SHARE * total)
    samples = set(np.linspace(calm_from, total, MEMORY_SAMPLES + 1).astype(int)[1:].tolist())
    with Collector(broker, "engines/+/rul", "engines/+/alert", "ruld/+/rejected") as client:

        def answered(count: int) -> bool:
            checklist.take(client)
            return checklist.estimates + checklist.wrong >= count

        for sent, message in enumerate(messages, start=1):
            client.publish(*message)
            if sent % 1000 == 0:
                wait_until(lambda due=sent - MOST_UNANSWERED: answered(due), "estimates", PATIENCE)
            if fault := faults.get(sent):
                click.echo(
                    f"{fault} at reading {sent:,}, with {sent - checklist.estimates:,} unanswered", err=True
                )
            if fault == "kill":
                daemon.kill()
                daemon.start()
            elif fault == "broker restart":
                broker.restart()
                client.wait_connected()
            if sent in samples:
                memory.append(megabytes(daemon.process.pid))
        with suppress(AssertionError):  # what has not come by then is counted as lost
            wait_until(lambda: answered(total) and not checklist.missing, timeout=PATIENCE)
    return memory


@click.command(help=__doc__)
@click.option("--engines", default=10_000, show_default=True)
@click.option("--cycles", default=100, show_default=True)
@click.option("--kills", default=20, show_default=True)
@click.option("--broker-restarts", default=5, show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(engines: int, cycles: int, kills: int, broker_restarts: int, seed: int) -> None:
    fleet, total, started = Simulation(), engines * cycles, time.monotonic()
    kinds = ["kill"] * kills + ["broker restart"] * broker_restarts
    faults = dict(
        zip(random.Random(seed).sample(range(1, int(FAULTY_SHARE * total)), len(kinds)), kinds, strict=True)
    )
    with tempfile.TemporaryDirectory() as folder:
        right = undisturbed(load_bundle(None), Path(folder) / "reference", fleet.messages(engines, cycles))
        checklist = Checklist(engines, cycles, right)
        with Mosquitto(folder, *BROKER_SETTINGS, PERSISTENCE) as broker, Daemon(folder, broker) as daemon:
            memory = stream(broker, daemon, checklist, fleet.messages(engines, cycles), faults, total)
    earlier, later = max(memory[: len(memory) // 2]), max(memory[len(memory) // 2 :])
    click.echo(
        f"{total:,} readings of {engines:,} engines, with {checklist.alerts:,} alerts\n"
        f"{kills} kills and {broker_restarts} broker restarts, in {time.monotonic() - started:.0f} s\n"
        f"{checklist.missing:,} lost, {checklist.wrong:,} wrong, {checklist.repeats:,} estimates sent again\n"
        f"memory after the faults: {earlier:.0f} MB at most in the first half, {later:.0f} MB in the second"
    )
    if checklist.missing or checklist.wrong or later > MOST_GROWTH * earlier:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
