"""What every back end offers, and the check that each passes before it serves."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from ruld.errors import BackendError
from ruld.model.bundle import Bundle

TOLERANCE = 0.04  # cycles, so that two back ends agree within 0.1 after rounding
USUAL_CAP = 125  # cycles; float32's error grows with a larger one
VERIFIED_BATCHES = (1, 2, 7, 64, 300)


class Backend(Protocol):
    @property
    def name(self) -> str: ...

    def infer(self, inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        """A new array, with the graph's output for each row. Inputs that the graph lacks are ignored."""

    def close(self) -> None: ...


def tolerance(cap: float) -> float:
    return TOLERANCE * max(1, cap / USUAL_CAP)


def disagreement(first: np.ndarray, second: np.ndarray, cap: float) -> np.ndarray:
    """The most in each row of two answers. Past the cap, a tiny change moves a quantile far."""
    return np.abs(np.minimum(first, cap) - np.minimum(second, cap)).max(axis=1)


def verify(backend: Backend, bundle: Bundle) -> None:
    """Raise unless `backend` reproduces the bundle's test vectors at several batch sizes."""
    vectors, cap = bundle.vectors, bundle.spec.rul_cap
    for size in VERIFIED_BATCHES:
        rows = (np.arange(size) + size) % len(vectors.expected)  # shifted, so a stale buffer fails
        answer = backend.infer({name: values[rows] for name, values in vectors.inputs.items()})
        expected = vectors.expected[rows]
        error = disagreement(answer, expected, cap).max() if answer.shape == expected.shape else np.inf
        if not error <= tolerance(cap):
            raise BackendError(
                f"the {backend.name} back end does not reproduce the test vectors of {bundle.name}: "
                f"off by {error:.3g} cycles at batch size {size}"
            )
