"""Input out of order, and corrections: what each costs, and how long it keeps other engines waiting."""

import json
import random
import statistics
import time
from collections.abc import Iterator, Sequence
from itertools import count, islice

from benchmarks.bench import IDLE_CPU_SECONDS, Bench, Running, cpu_seconds, wait_until_idle
from benchmarks.report import Measurement, duration
from benchmarks.sender import ESTIMATES, Sender, encode, flood
from benchmarks.simulation import Message, identity, message
from ruld.history.limits import Limits

Readings = list[dict[str, float]]

PAUSE_SECONDS = 0.1  # between messages that are to be taken one by one
LONGEST_LIFE = 100_000


def timed_readings(bench: Bench, cycles: int) -> Readings:
    """A minute apart, until now."""
    start = round(time.time()) - 60 * cycles
    return [each | {"time": start + 60 * each["cycle"]} for each in bench.fleet.readings(1, cycles)]


def _answered(gateway: Running, messages: Sequence[Message]) -> tuple[float, float]:
    """The seconds and CPU seconds until each has had its estimate, and each engine's newest has come last."""
    waiting = {identity(*each) for each in messages}
    packets, behind = encode(messages), set[str]()
    with Sender(gateway.port) as sender:
        started, cpu = time.time(), cpu_seconds(gateway.pid)
        sender.send(packets)
        for answer in sender.answers():
            waiting.discard(identity(answer.topic, answer.payload))
            (behind.add if b'"late"' in answer.payload else behind.discard)(answer.topic)
            if not waiting and not behind:
                break
        return answer.received - started, cpu_seconds(gateway.pid) - cpu


def backlogs(bench: Bench, gateway: Running) -> Iterator[Measurement]:
    fleets = count()

    def cost(sent: list[tuple[int, dict[str, float]]], repeats: int) -> list[float]:
        taken = []
        for fleet in islice(fleets, repeats):
            taken.append(_answered(gateway, [message(f"{fleet}-{engine}", each) for engine, each in sent]))
            time.sleep(2 * PAUSE_SECONDS)
        return [statistics.median(each) for each in zip(*taken, strict=True)]

    long_backlog = min(bench.size(10_000, least=900), LONGEST_LIFE)
    for engines, cycles, repeats in ((1, 800, 3), (1, long_backlog, 1), (bench.size(100, least=2), 200, 1)):
        sent = [(engine, each) for each in timed_readings(bench, cycles) for engine in range(engines)]
        orders = sent, sent[::-1], random.Random(0).sample(sent, len(sent))
        seconds, cpu = zip(*(cost(each, repeats) for each in orders), strict=True)
        size = f"{cycles:,}" if engines == 1 else f"{cycles} from each of {engines:,} engines"
        for what, (ordered, newest_first, shuffled) in (
            (f"Backlog of {size}, newest first or shuffled", seconds),
            ("CPU for it", cpu),
        ):
            ratios = f"{newest_first / ordered:.1f} or {shuffled / ordered:.1f}"
            yield Measurement(what, f"{ratios} times {duration(ordered)} in order")


def late_readings(bench: Bench, gateway: Running, cycles: int) -> Iterator[Measurement]:
    """Nine from the last hundred cycles."""
    engine, readings = f"late-{cycles}", timed_readings(bench, cycles)
    late = [readings.pop(cycles - back) for back in range(10, 100, 10)]
    flood(gateway.port, encode(message(engine, each) for each in readings), len(readings))
    taken = []
    for reading in late:
        time.sleep(PAUSE_SECONDS)
        taken.append(_answered(gateway, [message(engine, reading)]))
    seconds, cpu = map(statistics.median, zip(*taken, strict=True))
    yield Measurement(f"A recent late reading, {cycles:,} cycles", duration(seconds))
    yield Measurement("CPU for it", duration(cpu))


class Bystander:
    """Another engine, whose readings show how long the daemon is held."""

    def __init__(self, bench: Bench, gateway: Running) -> None:
        self._gateway, self._readings = gateway, iter(bench.fleet.readings(2, 20_000))

    def during(self, work: Sequence[Message]) -> tuple[float, float, float]:
        """Its longest wait until the daemon is idle again, the seconds until then, and the CPU seconds."""
        pid, longest = self._gateway.pid, 0.0
        with Sender(self._gateway.port, ESTIMATES.replace("+", "bystander"), "ruld/+/receipt") as sender:
            started, first_cpu = time.time(), cpu_seconds(pid)
            sender.send(encode(work))
            while True:
                sent, cpu = time.time(), cpu_seconds(pid)
                sender.send(encode([message("bystander", next(self._readings))]))
                answered = self._answer(sender)
                longest = max(longest, answered - sent)
                time.sleep(PAUSE_SECONDS / 2)
                if cpu_seconds(pid) - cpu < IDLE_CPU_SECONDS / 4:
                    return longest, answered - started, cpu_seconds(pid) - first_cpu

    def _answer(self, sender: Sender) -> float:
        for answer in sender.answers():
            if answer.topic.endswith("/rul"):
                break
            if json.loads(answer.payload)["result"] != "applied":
                raise RuntimeError(f"a correction was not applied: {answer.payload!r}")
        return answer.received


def corrections(bench: Bench, gateway: Running, cycles: int) -> Iterator[Measurement]:
    readings, bystander, longest = timed_readings(bench, cycles), Bystander(bench, gateway), 0.0
    array_size = min(cycles // 4, Limits().max_payload_bytes // (2 * len(message(0, readings[-1])[1])))
    early, array = readings[1], readings[3 : 2 * array_size + 3 : 2]
    rest = [each for at, each in enumerate(readings) if at % 2 == 0 or at > 2 * array_size + 2]
    flood(gateway.port, encode(message("long", each) for each in rest), len(rest))
    wait_until_idle(gateway.pid)

    def event(engine: str, kind: str, **fields: object) -> Message:
        return message(engine, {"event": kind, "id": f"{kind} {fields}", **fields}, "event")

    for what, work in {
        "A late second reading": message("long", early),
        f"An array of {len(array):,} late readings": message("long", array[::-1]),
        "An overhaul in mid-life": event("long", "overhaul", cycle=cycles // 2),
        "Undoing it": event("long", "undo", of="overhaul", cycle=cycles // 2),
        "Renaming the engine": event("long", "rename", to="renamed"),
        "Forgetting it": event("renamed", "forget"),
        "Undoing that": event("renamed", "undo", of="forget"),
    }.items():
        wait, seconds, cpu = bystander.during([work])
        longest = max(longest, wait)
        result = f"{duration(seconds)}; {duration(cpu)} of CPU; others wait {duration(wait)}"
        yield Measurement(f"{what}, {cycles:,} cycles", result)
    yield Measurement("Longest wait behind a correction", duration(longest))


def measure(bench: Bench) -> Iterator[Measurement]:
    long_life = min(bench.size(20_000, least=300), LONGEST_LIFE)
    with bench.gateway() as gateway:
        yield from backlogs(bench, gateway)
        for cycles in (200, long_life):
            yield from late_readings(bench, gateway, cycles)
        yield from corrections(bench, gateway, long_life)
