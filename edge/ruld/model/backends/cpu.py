"""The network on ONNX Runtime."""

from collections.abc import Mapping

import numpy as np
import onnxruntime

from ruld.errors import BackendError
from ruld.model.bundle import ONNX, Bundle

BATCH = 512  # trees gain up to here, and larger batches leave the cache


class CpuBackend:
    name = "cpu"

    def __init__(self, bundle: Bundle, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        try:
            self._session = onnxruntime.InferenceSession(bundle.onnx, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise BackendError(f"ONNX Runtime cannot load {bundle.path / ONNX}: {error}") from error
        self._inputs = [tensor.name for tensor in self._session.get_inputs()]

    def infer(self, inputs: Mapping[str, np.ndarray]) -> np.ndarray:
        return np.concatenate(
            [
                self._session.run(None, {name: inputs[name][at : at + BATCH] for name in self._inputs})[0]
                for at in range(0, len(inputs[self._inputs[0]]), BATCH)
            ]
        )

    def close(self) -> None:
        """ONNX Runtime frees the session with its last reference."""
