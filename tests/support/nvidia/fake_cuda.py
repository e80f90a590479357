"""A stand-in for `cuda.bindings.driver` that is as strict as a GPU.

Device memory is apart from the host's and starts dirty, queued work happens only at a synchronise,
and a thread needs a current context. Any call can be made to fail.
"""

import ctypes
import enum
import itertools
import threading

import numpy as np

CUresult = enum.IntEnum("CUresult", "CUDA_SUCCESS CUDA_ERROR_UNKNOWN CUDA_ERROR_INVALID_CONTEXT", start=0)
NEED_NO_CONTEXT = ("cuInit", "cuDevice", "cuCtxSetCurrent")


class Faults:
    """Records each call. `plan(name, index)` says how it fails: "status", "raise", "silent" or None."""

    def __init__(self):
        self.calls = []
        self.plan = lambda name, index: None

    def next(self, name):
        self.calls.append(name)
        how = self.plan(name, len(self.calls) - 1)
        if how == "raise":
            raise RuntimeError(f"{name} raised")
        return how

    def fail_call(self, index, how):
        self.plan = lambda _, now: how if now == index else None

    def fail_always(self, name, how="status"):
        self.plan = lambda now, _: how if now.endswith(name) else None


class FakeDriver:
    CUresult = CUresult
    CUstream_flags = enum.IntEnum("CUstream_flags", "CU_STREAM_NON_BLOCKING")
    CUdevice_attribute = enum.IntEnum(
        "CUdevice_attribute",
        {
            "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR": 75,
            "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR": 76,
            "CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT": 16,
        },
    )

    def __init__(self, faults):
        self.faults = faults
        self.attributes = {75: 8, 76: 7, 16: 8}
        self.device_memory, self.host_memory, self.streams = {}, {}, {}
        self.retained = 0
        self._thread = threading.local()
        self._handles = itertools.count(1 << 40, 1 << 30)

    @property
    def held(self):
        return len(self.device_memory) + len(self.host_memory) + len(self.streams) + self.retained

    @property
    def has_context(self):
        return getattr(self._thread, "current", False) and self.retained > 0

    def __getattr__(self, name):
        function = object.__getattribute__(self, f"_{name}")

        def call(*arguments):
            if how := self.faults.next(name):
                return (CUresult.CUDA_SUCCESS,) if how == "silent" else (CUresult.CUDA_ERROR_UNKNOWN, None)
            if not (self.has_context or name.startswith(NEED_NO_CONTEXT)):
                return (CUresult.CUDA_ERROR_INVALID_CONTEXT, None)
            result = function(*arguments)
            return (CUresult.CUDA_SUCCESS,) if result is None else (CUresult.CUDA_SUCCESS, result)

        return call

    def _cuInit(self, flags):
        assert flags == 0

    def _cuDeviceGet(self, ordinal):
        return ordinal

    def _cuDeviceGetAttribute(self, attribute, device):
        return self.attributes[attribute]

    def _cuDeviceGetName(self, length, device):
        return b"Orin\0".ljust(length)

    def _cuDevicePrimaryCtxRetain(self, device):
        self.retained += 1
        return "primary"

    def _cuDevicePrimaryCtxRelease(self, device):
        self.retained -= 1

    def _cuCtxSetCurrent(self, context):
        self._thread.current = context == "primary"

    def _cuStreamCreate(self, flags):
        self.streams[handle := next(self._handles)] = []
        return handle

    def _cuStreamDestroy(self, stream):
        del self.streams[stream]

    def _cuStreamSynchronize(self, stream):
        while self.streams[stream]:
            self.streams[stream].pop(0)()

    def _cuMemAllocHost(self, size):
        memory = np.full(size // 4, 125, np.float32)  # what a healthy engine's answer looks like
        self.host_memory[memory.ctypes.data] = memory
        return memory.ctypes.data

    def _cuMemFreeHost(self, address):
        del self.host_memory[address]

    def _cuMemAlloc(self, size):
        self.device_memory[address := next(self._handles)] = np.full(size // 4, 125, np.float32)
        return address

    def _cuMemFree(self, address):
        del self.device_memory[address]

    def _cuMemcpyHtoDAsync(self, target, source, size, stream):
        self._queue_copy(self.device_memory[target], self.host_memory[source], size, stream)

    def _cuMemcpyDtoHAsync(self, target, source, size, stream):
        self._queue_copy(self.host_memory[target], self.device_memory[source], size, stream)

    def _cuMemsetD32Async(self, target, value, count, stream):
        self._queue_copy(self.device_memory[target], np.full(count, value, np.uint32), count * 4, stream)

    def _queue_copy(self, target, source, size, stream):
        assert size <= min(target.nbytes, source.nbytes), "a copy past the end of a buffer"
        self.streams[stream].append(lambda: ctypes.memmove(target.ctypes.data, source.ctypes.data, size))
