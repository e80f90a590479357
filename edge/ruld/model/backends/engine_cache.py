"""Built engines on disk: one file for each model, kind of GPU and TensorRT version.

A file is a SHA-256 of its own name and the engine, then the engine. TensorRT trusts what it is
given and can crash on a damaged engine, so it never sees a truncated, altered or renamed one.
Where a build failed, a text file of the same name holds the reason, so that no start pays for it again.
"""

import hashlib
import logging
import os
import platform
import re
import tempfile
from contextlib import suppress
from pathlib import Path

from ruld.model.backends.cuda import GpuModel
from ruld.model.backends.trt_build import BUILD_OPTIONS

log = logging.getLogger(__name__)

DIGEST_BYTES = hashlib.sha256().digest_size
FAILED = ".failed"


def engine_path(cache_dir: Path, onnx_sha256: str, gpu: GpuModel, tensorrt_version: str) -> Path:
    hardware = f"{gpu.name}-sm{gpu.compute_capability}x{gpu.multiprocessors}-{platform.machine()}"
    key = f"{onnx_sha256[:16]}-{hardware}-trt{tensorrt_version}-{BUILD_OPTIONS}"
    return cache_dir / f"{re.sub(r'[^A-Za-z0-9_.]+', '-', key)}.engine"


def read_plan(path: Path) -> bytes | None:
    """The cached engine, or None where there is no sound one."""
    try:
        stored = path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        log.warning("cannot read the cached engine: %s", error)
        return None
    digest, plan = stored[:DIGEST_BYTES], stored[DIGEST_BYTES:]
    if digest != _digest(path, plan):
        log.warning("the cached engine %s is damaged", path)
        return None
    return plan


def write_plan(path: Path, plan: bytes) -> None:
    """Readers, also on other gateways that share the folder, see the old file or the whole new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".part")
    try:
        with os.fdopen(descriptor, "wb") as file:
            os.fchmod(descriptor, 0o644)
            file.write(_digest(path, plan) + plan)
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
    path.with_suffix(FAILED).unlink(missing_ok=True)


def read_failure(path: Path) -> str | None:
    """Why the last build of this engine failed, if it did."""
    with suppress(OSError):
        return path.with_suffix(FAILED).read_text("utf-8", "replace") or None
    return None


def write_failure(path: Path, reason: str) -> None:
    """A folder that cannot be written costs only another try."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(FAILED).write_text(reason, "utf-8")


def _digest(path: Path, plan: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + plan).digest()
