"""From publishing a reading to receiving its estimate, and what is written, at a steady pace."""

import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.bench import Bench, bytes_written
from benchmarks.report import Measurement, duration
from benchmarks.sender import Sender, encode
from benchmarks.simulation import Message, identity

SECONDS_AT_RATE = {200: 30, 2000: 5}  # 30 is long enough for the journal to file its tail by engine
ECHO_SECONDS = 2


def delays(sender: Sender, messages: Sequence[Message], rate: int) -> list[float]:
    sent, answers = sender.paced(encode(messages), rate)
    rest = sender.answers()
    answers += [next(rest) for _ in range(len(sent) - len(answers))]
    arrived = {identity(each.topic, each.payload): each.received for each in answers}
    return [arrived[identity(*message)] - at for message, at in zip(messages, sent, strict=True)]


def sync_seconds(folder: Path) -> float:
    """The p99 of appending one page to a file and syncing it."""
    taken = []
    with (folder / "sync").open("wb", buffering=0) as file:
        for _ in range(200):
            started = time.perf_counter()
            file.write(bytes(4096))
            os.fdatasync(file.fileno())
            taken.append(time.perf_counter() - started)
    return float(np.percentile(taken, 99))


def measure(bench: Bench) -> Iterator[Measurement]:
    for rate, seconds in SECONDS_AT_RATE.items():
        engines = rate // 2
        messages = list(bench.fleet.messages(engines, bench.size(2 * seconds, least=2)))
        with bench.scratch() as folder, bench.broker(folder) as broker, Sender(broker.port) as sender:
            with bench.yardstick(broker, "echo"):
                echo = np.percentile(delays(sender, messages[: ECHO_SECONDS * rate], rate), 99)
            sync = sync_seconds(folder)
            with bench.running(bench.daemon(folder, broker)) as pid:
                before = bytes_written(pid)
                median, p99 = np.percentile(delays(sender, messages, rate), (50, 99))
                written = (bytes_written(pid) - before) / len(messages)
        yield Measurement(f"Written for each reading at {rate:,}/s", f"{written:,.0f} bytes")
        yield Measurement(f"Delay at {rate:,}/s", f"median {duration(median)}, p99 {duration(p99)}")
        yield Measurement(
            f"The echo's p99 at {rate:,}/s", f"{duration(echo)}; a disk sync's {duration(sync)}"
        )
