"""Runs a TensorRT engine.

Invariants:
- Buffers are allocated once, for the largest batch, and bound once.
- An answer is returned only if this very call wrote all of it: the output is blanked before each
  run and checked after it, so even a failure that nothing reports cannot pass on an old answer.
- Any failure closes the back end, since a CUDA error can leave the context in an unknown state.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ruld.errors import BackendError
from ruld.model.backends.cuda import Buffer, Gpu
from ruld.model.backends.trt_build import MAX_BATCH
from ruld.model.backends.trt_library import TensorRT

OUTPUT = "rul"


class TensorRTBackend:
    name = "tensorrt"

    def __init__(self, tensorrt: TensorRT, plan: bytes) -> None:
        self._tensorrt = tensorrt
        self._runtime: Any = None
        self._engine: Any = None
        self._context: Any = None
        self._inputs: dict[str, Buffer] = {}
        self._rows = 0
        self._closed = False
        self._gpu = Gpu()
        try:
            with tensorrt.step("load the engine"):
                self._load(plan)
        except BaseException:
            self.close()
            raise

    def infer(self, inputs: Mapping[str, NDArray[np.float32]]) -> NDArray[np.float32]:
        if self._closed:
            raise BackendError("the TensorRT back end is closed")
        try:
            with self._tensorrt.step("run the engine"):
                self._gpu.activate()
                rows = len(inputs[next(iter(self._inputs))])
                answers = np.empty((rows, *self._output.host.shape[1:]), np.float32)
                for start in range(0, len(answers), MAX_BATCH):
                    piece = slice(start, start + MAX_BATCH)
                    self._run({name: inputs[name][piece] for name in self._inputs}, answers[piece])
        except BackendError:
            self.close()
            raise
        return answers

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self._gpu.drain()
        # TensorRT frees an object when its last reference goes, and each must go before its maker.
        self._context = None
        self._engine = None
        self._runtime = None
        self._gpu.close()

    def _load(self, plan: bytes) -> None:
        trt, require = self._tensorrt.api, self._tensorrt.require
        self._runtime = trt.Runtime(self._tensorrt.logger)
        self._engine = require(self._runtime.deserialize_cuda_engine(plan), "deserialize_cuda_engine")
        self._context = require(self._engine.create_execution_context(), "create_execution_context")
        for index in range(self._engine.num_io_tensors):
            name = require(self._engine.get_tensor_name(index), "get_tensor_name")
            if self._engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT:
                _, *row = self._engine.get_tensor_shape(name)
                self._inputs[name] = self._bind(name, row)
        _, *row = self._resize(MAX_BATCH)  # the engine alone may not know the output's width
        self._output = self._bind(OUTPUT, row)

    def _bind(self, name: str, row: list[int]) -> Buffer:
        if self._engine.get_tensor_dtype(name) != self._tensorrt.api.DataType.FLOAT:
            raise ValueError(f"tensor {name} is not float32")
        buffer = self._gpu.allocate((MAX_BATCH, *row))
        self._tensorrt.require(
            self._context.set_tensor_address(name, buffer.device_address), "set_tensor_address"
        )
        return buffer

    def _resize(self, rows: int) -> tuple[int, ...]:
        """Gives the shape of the output."""
        for name, buffer in self._inputs.items():
            shape = self._tensorrt.api.Dims([rows, *buffer.host.shape[1:]])
            self._tensorrt.require(self._context.set_input_shape(name, shape), "set_input_shape")
        self._rows = rows
        return tuple(self._context.get_tensor_shape(OUTPUT))

    def _run(self, inputs: Mapping[str, NDArray[np.float32]], answers: NDArray[np.float32]) -> None:
        rows = len(answers)
        if rows != self._rows and (written := self._resize(rows)) != answers.shape:
            raise ValueError(f"{rows} rows would give an output of shape {written}")
        for name, buffer in self._inputs.items():
            if inputs[name].shape != buffer.host[:rows].shape:  # numpy would broadcast some of these
                raise ValueError(f"input {name} has shape {inputs[name].shape}")
            buffer.host[:rows] = inputs[name]
            self._gpu.upload(buffer, rows)
        self._gpu.blank(self._output, rows)
        self._tensorrt.require(self._context.execute_async_v3(self._gpu.stream_handle), "execute_async_v3")
        self._gpu.download(self._output, rows)
        self._gpu.synchronise()
        answers[:] = self._output.host[:rows]
        if not np.isfinite(answers).all():
            raise ValueError("the GPU left its output unwritten or not finite")
