"""The `tensorrt` module, and the three ways in which it fails: False, None or an exception."""

import logging
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from ruld.errors import BackendError
from ruld.model.backends.cuda import NoGpuError

log = logging.getLogger(__name__)

ERRORS_QUOTED = 3
Result = TypeVar("Result")


class NoTensorRTError(NoGpuError):
    """Nobody meant this machine to use a GPU, unless it is a Jetson."""


class TensorRT:
    def __init__(self, module: Any) -> None:
        self.api = module
        self.version: str = module.__version__
        self._errors: deque[str] = deque(maxlen=ERRORS_QUOTED)
        self._errors_lock = threading.Lock()  # TensorRT logs from threads of its own
        self.logger = self._make_logger()

    def require(self, result: Result | None, call: str) -> Result:
        """`result`, unless it is how `call` reports a failure. Use inside `step`."""
        if result is None or result is False:
            raise RuntimeError(f"{call} failed")
        return result

    @contextmanager
    def step(self, purpose: str) -> Iterator[None]:
        """Turn any failure into a BackendError that quotes TensorRT's log, where alone the cause is."""
        self._take_errors()
        try:
            yield
        except Exception as error:
            causes = "; ".join([str(error) or type(error).__name__, *self._take_errors()])
            raise BackendError(f"TensorRT {self.version} could not {purpose}: {causes}") from error

    def _take_errors(self) -> list[str]:
        with self._errors_lock:
            errors = list(self._errors)
            self._errors.clear()
        return errors

    def _record(self, severity: Any, message: str) -> None:
        levels = self.api.ILogger.Severity
        if severity in (levels.INTERNAL_ERROR, levels.ERROR):
            with self._errors_lock:
                self._errors.append(message.strip())
        log.log(logging.WARNING if severity == levels.WARNING else logging.DEBUG, "TensorRT: %s", message)

    def _make_logger(self) -> Any:
        base, record = self.api.ILogger, self._record

        class Logger(base):  # type: ignore[misc, valid-type]
            def __init__(self) -> None:
                base.__init__(self)

            def log(self, severity: Any, message: str) -> None:
                record(severity, message)

        return Logger()


def load_tensorrt() -> TensorRT:
    try:
        module = import_module("tensorrt")
    except Exception as error:  # a half-installed TensorRT raises what its loader does
        if isinstance(error, ModuleNotFoundError) and error.name == "tensorrt":
            raise NoTensorRTError("TensorRT is not installed") from error
        raise BackendError(f"TensorRT is installed, but cannot be imported: {error}") from error
    return _wrap_once(module)


@cache
def _wrap_once(module: Any) -> TensorRT:
    """TensorRT keeps the first logger that it is given for the life of the process."""
    try:
        return TensorRT(module)
    except AttributeError as error:
        raise BackendError(f"the 'tensorrt' module is not a working TensorRT: {error}") from error
