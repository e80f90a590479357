"""From publishing a reading to receiving its estimate, at a steady pace."""

import json
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks import fleet
from benchmarks.bench import Bench, bytes_written
from benchmarks.driver import Driver, encode
from benchmarks.report import Row, at_most

SECONDS, ALLOWANCE_MS = 10, 10


def milliseconds(driver: Driver, messages: Sequence[fleet.Message], rate: int) -> list[float]:
    packets, sent, answers = encode(messages), [], []
    started = time.monotonic()
    for number, packet in enumerate(packets):
        while (early := started + number / rate - time.monotonic()) > 0:
            answers += driver.receive(early)
        sent.append(time.time())
        driver.send([packet])
    rest = driver.answers()
    answers += [next(rest) for _ in range(len(sent) - len(answers))]
    arrived = {_identity(each.topic, each.payload): each.received for each in answers}
    return [1000 * (arrived[_identity(*message)] - at) for message, at in zip(messages, sent, strict=True)]


def _identity(topic: str, payload: bytes) -> tuple[str, int]:
    return topic.split("/")[1], json.loads(payload)["cycle"]


def sync_milliseconds(folder: Path) -> float:
    """The p99 of appending one page to a file and syncing it."""
    taken = []
    with (folder / "sync").open("wb", buffering=0) as file:
        for _ in range(200):
            started = time.perf_counter()
            file.write(bytes(4096))
            os.fdatasync(file.fileno())
            taken.append(1000 * (time.perf_counter() - started))
    return float(np.percentile(taken, 99))


def measure(bench: Bench) -> Iterator[Row]:
    for rate in (200, 2000):
        messages = list(fleet.messages(bench.size(rate * SECONDS // 20), 20))
        with bench.scratch() as folder, bench.broker(folder) as broker, Driver(broker.port) as driver:
            with bench.yardstick(broker, "echo"):
                echo = np.percentile(milliseconds(driver, messages, rate), 99)
            sync = sync_milliseconds(folder)
            with bench.running(bench.daemon(folder, broker)) as pid:
                before = bytes_written(pid)
                median, p99 = np.percentile(milliseconds(driver, messages, rate), (50, 99))
                written = (bytes_written(pid) - before) / len(messages)
        beside = f"median {median:.1f} ms; p99 of the echo {echo:.1f} ms, of a disk sync {sync:.1f} ms"
        row = at_most(f"p99 latency at {rate:,}/s", p99, echo + sync + ALLOWANCE_MS, "{:.1f} ms", beside)
        yield row if rate == 200 else Row(*row[:3])
        yield Row(f"Written for each reading at {rate:,}/s", f"{written:,.0f} bytes")


def late_reading(bench: Bench) -> Iterator[Row]:
    holes = range(10, 100, 10)
    for cycles in (200, bench.size(2000, least=200), bench.size(20_000, least=200)):
        messages = list(fleet.messages(1, cycles))
        late = [messages.pop(cycle) for cycle in reversed(holes)]
        with (
            bench.scratch() as folder,
            bench.broker(folder) as broker,
            bench.running(bench.daemon(folder, broker)),
            Driver(broker.port) as driver,
        ):
            driver.rate(encode(messages))
            # Each gets two answers: its own estimate, and the newest again.
            seconds = np.median([2 / driver.rate([packet], 2) for packet in encode(late)])
        yield Row(f"A late reading in a life of {cycles:,} cycles", f"{1000 * seconds:.1f} ms")
