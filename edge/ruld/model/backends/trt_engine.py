"""From a bundle to a TensorRT back end that has proved itself.

No engine serves, or enters the cache, until it has reproduced the bundle's test vectors on this GPU.
A cached engine is held to that too, each time it is loaded, and is rebuilt if it fails.
"""

import logging
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from ruld.errors import BackendError
from ruld.model.backends.base import verify
from ruld.model.backends.cuda import Gpu, GpuModel
from ruld.model.backends.engine_cache import engine_path, read_plan, write_failure, write_plan
from ruld.model.backends.trt_build import build_plan
from ruld.model.backends.trt_library import TensorRT, load_tensorrt
from ruld.model.backends.trt_run import TensorRTBackend
from ruld.model.bundle import Bundle

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Platform:
    tensorrt: TensorRT
    gpu: GpuModel

    def __str__(self) -> str:
        return f"TensorRT {self.tensorrt.version} on {self.gpu}"

    def engine_path(self, bundle: Bundle, cache_dir: Path) -> Path:
        return engine_path(cache_dir, bundle.onnx_sha256, self.gpu, self.tensorrt.version)


def find_platform() -> Platform:
    """Raises NoGpuError where TensorRT, cuda-bindings or a GPU is absent."""
    tensorrt = load_tensorrt()
    with closing(Gpu()) as gpu:
        return Platform(tensorrt, gpu.model)


def open_cached(platform: Platform, bundle: Bundle, cache_dir: Path) -> TensorRTBackend | None:
    """The cached engine, if there is one and it verifies. Writes nothing."""
    path = platform.engine_path(bundle, cache_dir)
    if (plan := read_plan(path)) is None:
        return None
    try:
        return _verified(platform, bundle, plan)
    except BackendError as error:
        log.warning("the cached engine %s is unfit: %s", path, error)
        return None


def open_engine(platform: Platform, bundle: Bundle, cache_dir: Path, *, must_cache: bool) -> TensorRTBackend:
    """The cached engine, or else a new one. A daemon can serve from an engine that it cannot store."""
    if cached := open_cached(platform, bundle, cache_dir):
        return cached
    log.info("building an engine for %s with %s; this can take minutes", bundle.name, platform)
    started, path = time.monotonic(), platform.engine_path(bundle, cache_dir)
    try:
        with closing(Gpu()):  # the builder times its kernels in this context
            plan = build_plan(platform.tensorrt, bundle.onnx)
        backend = _verified(platform, bundle, plan)
    except BackendError as error:
        write_failure(path, str(error))
        raise
    log.info("built and verified the engine in %.0f s", time.monotonic() - started)
    try:
        write_plan(path, plan)
    except OSError as error:
        problem = f"cannot store the engine in {cache_dir}: {error.strerror}"
        if must_cache:
            backend.close()
            raise BackendError(problem) from error
        log.warning("%s; the next start will build it again", problem)
    return backend


def _verified(platform: Platform, bundle: Bundle, plan: bytes) -> TensorRTBackend:
    backend = TensorRTBackend(platform.tensorrt, plan)
    try:
        verify(backend, bundle)
    except BaseException:
        backend.close()
        raise
    return backend
