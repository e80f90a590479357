"""Times a back end as the daemon uses it: from arrays in host memory to answers in host memory."""

import statistics
import time

import numpy as np

from ruld.model.backends.base import Backend
from ruld.model.bundle import Bundle

MEASURE_SECONDS = 0.25
MIN_CALLS = 3


def windows_per_second(backend: Backend, bundle: Bundle, batch: int) -> float:
    """From the median call, after one that warms up."""
    rows = np.arange(batch) % len(bundle.vectors.expected)
    inputs = {name: values[rows] for name, values in bundle.vectors.inputs.items()}
    backend.infer(inputs)
    durations: list[float] = []
    deadline = time.perf_counter() + MEASURE_SECONDS
    while len(durations) < MIN_CALLS or time.perf_counter() < deadline:
        started = time.perf_counter()
        backend.infer(inputs)
        durations.append(time.perf_counter() - started)
    return batch / statistics.median(durations)
