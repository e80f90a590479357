"""Keeps what is served from slowing the stream: every thread here shares one interpreter with the loop."""

import ctypes
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

Value = TypeVar("Value")

SHARE = 0.004  # of a core, for each paced value
NEGLIGIBLE_SECONDS = 0.003  # of CPU time
OLDEST_SECONDS = 15
LARGE_SECONDS = 0.05  # work that takes this long has used megabytes


class Stopwatch:
    def __init__(self) -> None:
        self._cpu, self._clock = time.thread_time(), time.monotonic()

    def cost(self) -> float:
        """By the clock, so that the same work counts for more while the stream or the machine is busy."""
        return time.monotonic() - self._clock if time.thread_time() - self._cpu > NEGLIGIBLE_SECONDS else 0.0


class Paced(Generic[Value]):
    """A value that is worked out on demand, and reused for longer the more it cost."""

    def __init__(self, work: Callable[[], Value]) -> None:
        self._work, self._lock = work, threading.Lock()
        self._expires = -math.inf

    def get(self) -> Value:
        with self._lock:
            if time.monotonic() >= self._expires:
                stopwatch = Stopwatch()
                self._value = self._work()
                self._expires = time.monotonic() + min(stopwatch.cost() / SHARE, OLDEST_SECONDS)
            return self._value

    def expire(self) -> None:
        with self._lock:
            self._expires = -math.inf


def give_way(cost: float) -> bool:
    """Rest after background work: as long again on an idle daemon, and far longer on a busy one.

    Says whether the daemon had time to spare.
    """
    before = time.process_time()
    time.sleep(cost)
    busy = min(time.process_time() - before, cost)
    time.sleep(busy / SHARE)
    return busy < cost / 2


_large_work = threading.Lock()


@contextmanager
def sparing_memory() -> Iterator[None]:
    """One at a time, and what it freed goes back to the system. glibc would keep it, for each thread."""
    with _large_work:
        started = time.thread_time()
        yield
        if time.thread_time() - started > LARGE_SECONDS and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
            libc.malloc_trim(0)
