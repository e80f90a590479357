"""Chooses the back end. Under "auto" the CPU serves while an engine is built, and when the GPU fails."""

import logging
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np

from ruld.errors import BackendError, UserError
from ruld.model.backends.base import Backend, verify
from ruld.model.backends.cpu import CpuBackend
from ruld.model.backends.cuda import NoGpuError
from ruld.model.backends.engine_cache import read_failure
from ruld.model.backends.trt_engine import Platform, find_platform, open_cached, open_engine
from ruld.model.bundle import Bundle

log = logging.getLogger(__name__)

Choice = Literal["auto", "cpu", "tensorrt"]

BUILDING = "the TensorRT engine is being built"
_one_build_at_a_time = threading.Lock()  # each takes up to a gigabyte, and times its kernels on the GPU


class ChosenBackend:
    """A verified back end. `name` and `fallback_reason` can change at any time."""

    def __init__(self, bundle: Bundle, choice: Choice, cache_dir: Path) -> None:
        self._bundle, self._cache_dir = bundle, cache_dir
        self._may_fall_back = choice == "auto"
        self.fallback_reason: str | None = None  # why "auto" is on the CPU
        self._backend: Backend
        self._builder: threading.Thread | None = None
        self._closed, self._closing = False, threading.Lock()
        if choice == "cpu":
            self._backend = _verified_cpu(bundle)
            return
        try:
            if choice == "auto":
                self._open_without_waiting(find_platform())
            else:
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

    def wait_for_build(self) -> None:
        if self._builder:
            self._builder.join()

    def close(self) -> None:
        """A build that has begun goes on, and leaves its engine in the cache."""
        with self._closing:
            self._closed = True
            self._backend.close()

    def _open_without_waiting(self, platform: Platform) -> None:
        if cached := open_cached(platform, self._bundle, self._cache_dir):
            self._backend = cached
            return
        if failure := read_failure(platform.engine_path(self._bundle, self._cache_dir)):
            raise BackendError(f"an earlier build failed, and `ruld compile` tries again: {failure}")
        self._backend, self.fallback_reason = _verified_cpu(self._bundle), BUILDING
        self._builder = threading.Thread(target=self._build, args=[platform], name="build", daemon=True)
        self._builder.start()

    def _build(self, platform: Platform) -> None:
        with _one_build_at_a_time:
            if self._closed:
                return
            try:
                engine = open_engine(platform, self._bundle, self._cache_dir, must_cache=False)
            except BackendError as error:
                self._stay_on_cpu(error)
                return
        with self._closing:
            if self._closed:
                engine.close()
            else:
                self._backend, self.fallback_reason = engine, None

    def _fall_back(self, error: BackendError) -> None:
        if not self._may_fall_back:
            raise BackendError(f'{error} (with backend = "auto" the CPU would serve instead)') from error
        self._backend = _verified_cpu(self._bundle)
        self._stay_on_cpu(error)

    def _stay_on_cpu(self, error: BackendError) -> None:
        self.fallback_reason = str(error)
        level = logging.INFO if isinstance(error, NoGpuError) else logging.WARNING
        log.log(level, "running on the CPU: %s", error)


def open_backend(bundle: Bundle, choice: Choice, cache_dir: Path, *, wait: bool = True) -> ChosenBackend:
    """Building an engine takes minutes. Only "auto" can do without `wait`.

    Any one thread at a time may use the result.
    """
    backend = ChosenBackend(bundle, choice, cache_dir)
    if wait:
        backend.wait_for_build()
    return backend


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
