"""Times a back end as the daemon uses it: from arrays in host memory to answers in host memory."""

import math
import os
import re
import shutil
import statistics
import subprocess
from collections.abc import Callable
from time import perf_counter

import numpy as np

from ruld.model.backends.base import Backend
from ruld.model.bundle import Bundle

# A Jetson raises its GPU's clock in steps, and only under load.
ROUND_SECONDS, MIN_CALLS = 0.5, 3
FEWEST_WARM_UP_ROUNDS, MOST_WARM_UP_ROUNDS = 4, 20
STEADY = 0.97  # of the round before


def windows_per_second(backend: Backend, bundle: Bundle, batch: int) -> float:
    """From the median call of one round, after the calls have stopped getting faster."""
    rows = np.arange(batch) % len(bundle.vectors.expected)
    inputs = {name: values[rows] for name, values in bundle.vectors.inputs.items()}

    def call() -> object:
        return backend.infer(inputs)

    before = math.inf
    for rounds in range(1, MOST_WARM_UP_ROUNDS + 1):
        seconds = _median_seconds(call)
        if rounds >= FEWEST_WARM_UP_ROUNDS and seconds > STEADY * before:
            break
        before = seconds
    return batch / _median_seconds(call)


def _median_seconds(call: Callable[[], object]) -> float:
    durations: list[float] = []
    deadline = perf_counter() + ROUND_SECONDS
    while len(durations) < MIN_CALLS or perf_counter() < deadline:
        started = perf_counter()
        call()
        durations.append(perf_counter() - started)
    return statistics.median(durations)


def power_mode() -> str | None:
    """A Jetson's, which sets its clocks. None on other machines."""
    program = shutil.which("nvpmodel", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
    if program is None:
        return None
    try:
        answer = subprocess.run([program, "-q"], capture_output=True, text=True, errors="replace", timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = re.search(r"Power Mode: *(\S.*)", answer.stdout)
    return found[1].strip() if found else None
