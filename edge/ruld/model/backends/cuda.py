"""The GPU and its memory, through cuda-bindings. Every status is checked.

This uses the driver API. The bindings' runtime API is linked to their own CUDA release, which a
Jetson's older driver can refuse. TensorRT shares the device's primary context with us.
"""

import ctypes
import logging
import math
import pkgutil
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ruld.errors import BackendError

log = logging.getLogger(__name__)

DRIVER = "cuda.bindings.driver"
FLOAT32_NAN_BITS = 0x7FC00000
NAME_BYTES = 256


class NoGpuError(BackendError):
    """This machine is not set up for TensorRT, as opposed to set up and faulty."""


@dataclass(frozen=True)
class GpuModel:
    name: str
    compute_capability: str
    multiprocessors: int  # every Orin module has the same name, but not the same size

    def __str__(self) -> str:
        return f"{self.name} (compute {self.compute_capability}, {self.multiprocessors} SMs)"


@dataclass(frozen=True)
class Buffer:
    """Page-locked host memory and its twin on the device. Both die with the `Gpu` that made them."""

    host: NDArray[np.float32]
    device_address: int

    def size_of(self, rows: int) -> int:
        return rows * self.host.strides[0]


class Gpu:
    """The first visible GPU and one stream on it. Transfers are queued until `synchronise`."""

    def __init__(self) -> None:
        try:
            self._driver: Any = _import_driver()
        except Exception as error:  # a half-installed one raises what its loader does
            raise NoGpuError(f"cuda-bindings, of the 'gpu' extra, cannot be imported: {error}") from error
        try:
            self._call("cuInit", 0)
        except BackendError as error:
            raise NoGpuError(f"no usable GPU: {error}") from error
        self._owned = ExitStack()
        try:
            device = self._call("cuDeviceGet", 0)
            self.model = self._identify(device)
            self._context = self._call("cuDevicePrimaryCtxRetain", device)
            self._on_close("cuDevicePrimaryCtxRelease", device)
            self.activate()
            self._stream = self._call("cuStreamCreate", self._driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
            self._on_close("cuStreamDestroy", self._stream)
        except BaseException:
            self.close()
            raise

    @property
    def stream_handle(self) -> int:
        return int(self._stream)

    def activate(self) -> None:
        """Bind the calling thread to this GPU: a reload opens a back end in one and serves in another."""
        self._call("cuCtxSetCurrent", self._context)

    def allocate(self, shape: tuple[int, ...]) -> Buffer:
        floats = ctypes.c_float * math.prod(shape)
        host = self._call("cuMemAllocHost", ctypes.sizeof(floats))
        self._on_close("cuMemFreeHost", host)
        device = self._call("cuMemAlloc", ctypes.sizeof(floats))
        self._on_close("cuMemFree", device)
        return Buffer(np.ctypeslib.as_array(floats.from_address(int(host))).reshape(shape), int(device))

    def upload(self, buffer: Buffer, rows: int) -> None:
        source, size = buffer.host.ctypes.data, buffer.size_of(rows)
        self._call("cuMemcpyHtoDAsync", buffer.device_address, source, size, self._stream)

    def download(self, buffer: Buffer, rows: int) -> None:
        target, size = buffer.host.ctypes.data, buffer.size_of(rows)
        self._call("cuMemcpyDtoHAsync", target, buffer.device_address, size, self._stream)

    def blank(self, buffer: Buffer, rows: int) -> None:
        """Fill both twins with NaN, so that whatever is not written afterwards shows."""
        blanked = buffer.host[:rows]
        blanked.fill(np.nan)
        self._call("cuMemsetD32Async", buffer.device_address, FLOAT32_NAN_BITS, blanked.size, self._stream)

    def synchronise(self) -> None:
        self._call("cuStreamSynchronize", self._stream)

    def drain(self) -> None:
        """Wait for queued work before freeing what it uses. Never raises."""
        _tolerate(self.activate)
        _tolerate(self.synchronise)

    def close(self) -> None:
        """Free everything, newest first. Never raises: a failed GPU refuses clean-up too."""
        self._owned.close()

    def _identify(self, device: Any) -> GpuModel:
        attributes = self._driver.CUdevice_attribute
        major, minor, multiprocessors = (
            self._call("cuDeviceGetAttribute", attribute, device)
            for attribute in (
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                attributes.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
            )
        )
        name = self._call("cuDeviceGetName", NAME_BYTES, device).partition(b"\0")[0]
        return GpuModel(name.decode("ascii", "replace").strip(), f"{major}.{minor}", multiprocessors)

    def _on_close(self, function: str, handle: Any) -> None:
        self._owned.callback(_tolerate, lambda: self._call(function, handle))

    def _call(self, function: str, *arguments: Any) -> Any:
        try:
            status, *results = getattr(self._driver, function)(*arguments)
        except Exception as error:  # the bindings raise where the driver, or this function of it, is absent
            raise BackendError(f"{function} failed: {str(error).rstrip('.')}") from error
        if status != self._driver.CUresult.CUDA_SUCCESS:
            raise BackendError(f"{function} failed: {status.name}")
        return results[0] if results else None


def _import_driver() -> Any:
    """A system-wide cuda-python can make `cuda` an ordinary package, which hides `cuda.bindings`."""
    try:
        return import_module(DRIVER)
    except ModuleNotFoundError:
        package = import_module("cuda")
        package.__path__ = pkgutil.extend_path(package.__path__, "cuda")
        return import_module(DRIVER)


def _tolerate(step: Callable[[], object]) -> None:
    try:
        step()
    except BackendError as error:
        log.warning("while releasing the GPU: %s", error)
