"""The page and the API of a large fleet, and what open pages take from the stream."""

import gzip
import re
import threading
import time
import urllib.parse
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from itertools import groupby

import psutil

from benchmarks.bench import Bench, Running, cpu_seconds, wait_until_idle
from benchmarks.late import LONGEST_LIFE, timed_readings
from benchmarks.report import Measurement, against, duration
from benchmarks.sender import PATIENCE, encode, flood
from benchmarks.simulation import message

OPEN_PAGES, BEAT_SECONDS = 10, 3  # as in the page's script
CYCLES_FIRST, CYCLES_SETTLING, CYCLES_A_TURN = 3, 30, 15
TURNS = (
    False,
    True,
    True,
    False,
) * 2  # with pages open. A reading's cost changes with age, so sides alternate.
VISITS = 3


def get(gateway: Running, path: str) -> str:
    url = f"http://127.0.0.1:{gateway.daemon.metrics_port}{path}"
    request = urllib.request.Request(url, headers={"Accept-Encoding": "gzip"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, None, PATIENCE) as answer:
        return gzip.decompress(answer.read()).decode()


def visits(gateway: Running, what: str, path: str) -> Iterator[Measurement]:
    """A later visit may reuse some of the first one's work."""
    taken, cpu = [], []
    for _ in range(VISITS):
        started, before = time.perf_counter(), cpu_seconds(gateway.pid)
        get(gateway, path)
        taken.append(time.perf_counter() - started)
        cpu.append(cpu_seconds(gateway.pid) - before)
    for label, (first, *later) in ((what, taken), ("CPU for it", cpu)):
        yield Measurement(label, f"{duration(first)} at first, then {duration(max(later))}")


@contextmanager
def open_pages(gateway: Running, paths: list[str]) -> Iterator[None]:
    """Each asks for what the page's script would, and as often."""
    closed = threading.Event()

    def stay_on(place: int) -> None:
        due, pulse = 0.0, ""
        closed.wait(BEAT_SECONDS * place / len(paths))
        while not closed.is_set():
            if time.monotonic() < due:
                get(gateway, pulse)
            else:
                path = paths[place]
                told = dict(re.findall(r'data-(refresh|pulse)="([^"]*)"', get(gateway, path)))
                due, pulse = (
                    time.monotonic() + float(told["refresh"]),
                    urllib.parse.urljoin(path, told["pulse"]),
                )
            closed.wait(BEAT_SECONDS)

    with ThreadPoolExecutor(len(paths)) as pool:
        visitors = pool.map(stay_on, range(len(paths)))
        try:
            yield
        finally:
            closed.set()
        list(visitors)


def measure(bench: Bench) -> Iterator[Measurement]:
    engines, cycles = bench.size(10_000, least=10), min(bench.size(20_000, least=100), LONGEST_LIFE)
    shares = CYCLES_FIRST, CYCLES_SETTLING, *[CYCLES_A_TURN] * len(TURNS)
    stream = iter(encode(bench.fleet.messages(engines, sum(shares))))
    first, settling, *turns = ([next(stream) for _ in range(engines * each)] for each in shares)
    with bench.gateway(engines=engines) as gateway:
        flood(gateway.port, first, len(first))
        flood(gateway.port, encode(message("long", each) for each in timed_readings(bench, cycles)), cycles)
        wait_until_idle(gateway.pid)
        for what, path in {
            f"The fleet's page, {engines:,} engines": "/",
            "A page of the API": "/api/engines",
            "The fleet as CSV": "/engines.csv",
            f"An engine's page, {cycles:,} cycles": "/engines/long",
            "The same from the API": "/api/engines/long",
            f"An engine's page, {CYCLES_FIRST} cycles": "/engines/1",
        }.items():
            yield from visits(gateway, what, path)
        for what, arguments in {"`show`, that fleet": (), "`show`, that long life": ("long",)}.items():
            yield Measurement(
                what, duration(bench.seconds("show", *arguments, "--state-dir", gateway.daemon.state_dir))
            )

        flood(gateway.port, settling, len(settling))
        paths = ["/"] * (OPEN_PAGES - 3) + ["/engines/1", "/engines/2", "/engines/long"]
        seconds, served = {False: 0.0, True: 0.0}, _cpu_beside_the_loop(gateway.pid)
        for are_open, group in groupby(zip(TURNS, turns, strict=True), key=lambda turn: turn[0]):
            with open_pages(gateway, paths) if are_open else nullcontext():
                seconds[are_open] += sum(flood(gateway.port, turn, len(turn)) for _, turn in group)
        share, each_side = (
            (_cpu_beside_the_loop(gateway.pid) - served) / seconds[True],
            sum(map(len, turns)) / 2,
        )
        yield against(
            "Readings with ten pages open", each_side / seconds[True], "with none", each_side / seconds[False]
        )
        yield Measurement("CPU for those pages", f"{share:.1%} of a core")


def _cpu_beside_the_loop(pid: int) -> float:
    return sum(each.user_time + each.system_time for each in psutil.Process(pid).threads() if each.id != pid)
