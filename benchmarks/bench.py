"""Starts what is measured on a core of its own, with the broker and the load on another."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.daemon import RULD, Daemon
from tests.support.mosquitto import KEEP_BACKLOG, Mosquitto

ROOT = Path(__file__).parents[1]
CORES = sorted(os.sched_getaffinity(0))
BROKER_SETTINGS = (KEEP_BACKLOG, "max_inflight_messages 1000")  # as in deploy/mosquitto/ruld.conf


@contextmanager
def on_core(core: int) -> Iterator[None]:
    """Child processes inherit it."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def cpu_seconds(pid: int) -> float:
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


def megabytes(pid: int) -> float:
    return psutil.Process(pid).memory_info().rss / 1e6


def bytes_written(pid: int) -> int:
    return psutil.Process(pid).io_counters().write_bytes


@dataclass(frozen=True)
class Bench:
    folder: Path
    backend: str
    scale: float
    cmapss: Path | None

    def size(self, full: int, least: int = 1) -> int:
        return max(least, round(full * self.scale))

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            yield Path(folder)

    def broker(self, folder: Path) -> Mosquitto:
        return Mosquitto(folder, *BROKER_SETTINGS)

    def daemon(self, folder: Path, broker: Mosquitto, config: str = "") -> Daemon:
        """Not yet started. All share one cache, so that a TensorRT engine is built once."""
        cache = {"RULD_ENGINE_CACHE": str(self.folder / "engines")}
        return Daemon(folder, broker, "--backend", self.backend, config=config, env=cache)

    @contextmanager
    def running(self, daemon: Daemon) -> Iterator[int]:
        """Gives its process id, once it is online."""
        with on_core(CORES[-1]):
            daemon.start()
        try:
            yield daemon.process.pid
        finally:
            daemon.kill()

    @contextmanager
    def yardstick(self, broker: Mosquitto, name: str, *arguments: str) -> Iterator[int]:
        command = [sys.executable, "-m", f"benchmarks.yardsticks.{name}", str(broker.port), *arguments]
        with on_core(CORES[-1]):
            process = subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT)
        with process:
            try:
                if not (process.stdout and process.stdout.readline()):
                    raise RuntimeError(f"the {name} yardstick did not start")
                yield process.pid
            finally:
                process.kill()

    def seconds(self, *arguments: object) -> float:
        """The wall time of a `ruld` command, start-up included."""
        with on_core(CORES[-1]):
            started = time.perf_counter()
            done = subprocess.run(
                [*RULD, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
            )
        if done.returncode:
            raise RuntimeError(f"ruld {arguments[0]} failed: {done.stderr}")
        return time.perf_counter() - started
