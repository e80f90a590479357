"""Starts what is measured on a core of its own, with the broker and the load on another."""

import compileall
import io
import multiprocessing
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

import psutil

from benchmarks.simulation import Simulation
from ruld.history.limits import Limits
from tests.support.daemon import RULD, Daemon
from tests.support.mosquitto import KEEP_BACKLOG, Mosquitto

ROOT = Path(__file__).parents[1]
CORES = sorted(os.sched_getaffinity(0))
BROKER_SETTINGS = (KEEP_BACKLOG, "max_inflight_messages 4096")  # as in deploy/mosquitto/ruld.conf
RELEASE = "0e6bd34"
IDLE_CPU_SECONDS, IDLE_CHECK_SECONDS = 0.02, 0.4

T = TypeVar("T")


@contextmanager
def on_core(core: int) -> Iterator[None]:
    """Child processes inherit it."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def compile_as_installed(folder: Path) -> None:
    """Or, where Python is told to write no bytecode, each start would pay for compiling."""
    compileall.compile_dir(folder, quiet=2)  # some libraries have files for a later Python


def cpu_seconds(pid: int) -> float:
    """From the clock that Linux's clock_getcpuclockid gives. /proc counts only in hundredths."""
    return time.clock_gettime(~pid << 3 | 2)


def megabytes(pid: int) -> float:
    return psutil.Process(pid).memory_info().rss / 1e6


def bytes_written(pid: int) -> int:
    return psutil.Process(pid).io_counters().write_bytes


def wait_until_idle(pid: int) -> None:
    while True:
        before = cpu_seconds(pid)
        time.sleep(IDLE_CHECK_SECONDS)
        if cpu_seconds(pid) - before < IDLE_CPU_SECONDS:
            return


class Running(NamedTuple):
    daemon: Daemon
    pid: int
    port: int  # the broker's


@dataclass(frozen=True)
class Bench:
    folder: Path
    backend: str
    scale: float
    cmapss: Path | None
    model: Path | None = None
    source: Path | None = None  # of another version of ruld, to run in this one's place

    @cached_property
    def fleet(self) -> Simulation:
        return Simulation(self.model)

    def size(self, full: int, least: int = 1) -> int:
        return max(least, round(full * self.scale))

    @cached_property
    def shipped(self) -> "Bench":
        return replace(self, model=None)

    def released(self) -> "Bench":
        """The last release, from the repository's history, with its own shipped bundle."""
        archive = subprocess.check_output(["git", "archive", RELEASE, "edge"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(self.folder / RELEASE, filter="data")
        compile_as_installed(self.folder / RELEASE)
        return replace(self, model=None, source=self.folder / RELEASE / "edge")

    @property
    def _environment(self) -> dict[str, str]:
        """All share one cache, so that a TensorRT engine is built once."""
        paths = {
            "RULD_ENGINE_CACHE": self.folder / "engines",
            "RULD_MODEL": self.model,
            "PYTHONPATH": self.source,
        }
        return {name: str(path) for name, path in paths.items() if path}

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            yield Path(folder)

    def broker(self, folder: Path) -> Mosquitto:
        return Mosquitto(folder, *BROKER_SETTINGS)

    def daemon(self, folder: Path, broker: Mosquitto, config: str = "", engines: int = 0) -> Daemon:
        """Not yet started. Its limits are raised only if so many engines need it."""
        limits = ("RULD_METRICS_MAX_ENGINES", "RULD_LIMITS__MAX_ENGINES")
        raised = dict.fromkeys(limits, str(2 * engines)) if engines >= Limits().max_engines else {}
        return Daemon(
            folder, broker, "--backend", self.backend, config=config, env=self._environment | raised
        )

    @contextmanager
    def running(self, daemon: Daemon, wait: bool = True) -> Iterator[int]:
        """Gives its process id, once it is online."""
        with on_core(CORES[-1]):
            daemon.start(wait)
        try:
            yield daemon.process.pid
        finally:
            daemon.kill()

    @contextmanager
    def gateway(self, config: str = "", engines: int = 0) -> Iterator[Running]:
        """A new daemon with a new broker."""
        with self.scratch() as folder, self.broker(folder) as broker:
            daemon = self.daemon(folder, broker, config, engines)
            with self.running(daemon) as pid:
                yield Running(daemon, pid, broker.port)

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

    def seconds(self, *arguments: object, env: dict[str, str] | None = None) -> float:
        """The wall time of a `ruld` command, start-up included."""
        command, env = [*RULD, *map(str, arguments)], env or {**os.environ, **self._environment}
        with on_core(CORES[-1]):
            started = time.perf_counter()
            done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=env)
        if done.returncode:
            raise RuntimeError(f"ruld {arguments[0]} failed: {done.stderr.decode()}")
        return time.perf_counter() - started

    def call(self, function: Callable[..., T], *arguments: object) -> T:
        """In a new Python process, which has one core from its start."""
        with on_core(CORES[-1]), ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(function, *arguments).result()
