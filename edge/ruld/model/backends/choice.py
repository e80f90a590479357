"""Chooses the back end, and under "auto" moves to the CPU when the GPU fails."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np

from ruld.errors import UserError
from ruld.model.backends.base import Backend, BackendError, verify
from ruld.model.backends.cpu import CpuBackend
from ruld.model.backends.cuda import NoGpuError
from ruld.model.backends.trt_engine import find_platform, open_engine
from ruld.model.bundle import Bundle

log = logging.getLogger(__name__)

Choice = Literal["auto", "cpu", "tensorrt"]


class ChosenBackend:
    """A verified back end. `name` and `fallback_reason` can change during any `infer`."""

    def __init__(self, bundle: Bundle, choice: Choice, cache_dir: Path) -> None:
        self._bundle = bundle
        self._may_fall_back = choice == "auto"
        self.fallback_reason: str | None = None  # why "auto" is on the CPU
        self._backend: Backend
        if choice == "cpu":
            self._backend = _verified_cpu(bundle)
            return
        try:
            self._backend = open_engine(find_platform(), bundle, cache_dir, must_cache=False)
        except BackendError as error:
            self._fall_back(error)

    @property
    def name(self) -> str:
        return self._backend.name

    def infer(self, inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        """The whole batch's answers, or a BackendError: never a part, and never an earlier answer."""
        try:
            return self._backend.infer(inputs)
        except BackendError as error:
            self._fall_back(error)
        return self._backend.infer(inputs)

    def close(self) -> None:
        self._backend.close()

    def _fall_back(self, error: BackendError) -> None:
        if not self._may_fall_back:
            raise BackendError(f'{error} (with backend = "auto" the CPU would serve instead)') from error
        self._backend = _verified_cpu(self._bundle)
        self.fallback_reason = str(error)
        level = logging.INFO if isinstance(error, NoGpuError) else logging.WARNING
        log.log(level, "running on the CPU: %s", error)


def open_backend(bundle: Bundle, choice: Choice, cache_dir: Path) -> ChosenBackend:
    """Takes minutes where an engine must be built. Any one thread at a time may then use the result."""
    return ChosenBackend(bundle, choice, cache_dir)


def compile_where_possible(bundle: Bundle, cache_dir: Path) -> Path | None:
    """Cache the bundle's engine if this machine has a GPU and TensorRT. A failure is only logged."""
    try:
        platform = find_platform()
        open_engine(platform, bundle, cache_dir, must_cache=True).close()
    except NoGpuError:
        return None
    except UserError as error:
        log.warning("%s is complete, but has no TensorRT engine yet: %s", bundle.name, error)
        return None
    path = platform.engine_path(bundle, cache_dir)
    log.info("the TensorRT engine of %s is %s", bundle.name, path)
    return path


def _verified_cpu(bundle: Bundle) -> CpuBackend:
    backend = CpuBackend(bundle)
    verify(backend, bundle)
    return backend
