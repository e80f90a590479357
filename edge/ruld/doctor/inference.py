"""The model and what runs it. Nothing is built here: that takes minutes, and writes to the cache."""

import platform
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ruld.config import Settings
from ruld.doctor.findings import Finding
from ruld.errors import UserError
from ruld.model.bundle import Bundle
from ruld.model.catalog import DEFAULT, Kind

if TYPE_CHECKING:
    from ruld.model.backends.trt_engine import Platform

JETSON_RELEASE = Path("/etc/nv_tegra_release")
CPUS = Path("/sys/devices/system/cpu")
COPY_AGAIN = "copy the whole bundle again, or correct model"
# What to do, by a word in the error. The first that fits is given.
GPU_MENDS = {
    "libnvdla_compiler": "sudo apt install nvidia-l4t-dla-compiler",
    "cuda-bindings": "install ruld with its 'gpu' extra, and cuda-bindings of the driver's major version",
    "TensorRT": "on a Jetson, sudo apt install python3-libnvinfer, and make the virtual environment with "
    "--system-site-packages; elsewhere, pip install tensorrt",
    "": "check the NVIDIA driver, and that this user is in the groups video and render",
}


def check_model(settings: Settings) -> Iterator[Finding]:
    yield from _check_cores()  # before ONNX Runtime is imported, since it is the import that aborts
    try:
        catalog = settings.catalog()
    except UserError as error:
        yield Finding("model", "fail", str(error), COPY_AGAIN)
        return
    for kind in catalog.kinds.values():
        yield _check_kind(kind, settings.of_kind(kind.name))
    for name, table in settings.kinds.items():
        if not table.engines and not table.topic and name not in catalog.kinds:
            detail = f"[kinds.{name}] applies to no engine, since no model has that name"
            yield Finding(
                "model", "warn", detail, f"give it `engines`, or one of: {', '.join(catalog.kinds)}"
            )


def _check_kind(kind: Kind, settings: Settings) -> Finding:
    from ruld.model.backends.choice import open_backend

    whose = "" if kind.name == DEFAULT else f"kind {kind.name}: "
    try:
        for bundle in kind.parts.values():
            open_backend(bundle, "cpu", settings.engine_cache_dir).close()
    except UserError as error:
        return Finding("model", "fail", f"{whose}{error}", COPY_AGAIN)
    if kind.error:
        return Finding("model", "fail", f"{whose}{kind.error}", COPY_AGAIN)
    names = ", ".join(f"{part}: {each.name}" if part else each.name for part, each in kind.parts.items())
    return Finding("model", "ok", f"{whose}{names} at {kind.path} reproduces its test vectors on the CPU")


def check_gpu(settings: Settings) -> Iterator[Finding]:
    from ruld.model.backends.trt_engine import find_platform
    from ruld.model.backends.trt_library import NoTensorRTError

    if settings.backend == "cpu":
        yield Finding("gpu", "skip", 'backend = "cpu"')
        return
    try:
        found = find_platform()
    except UserError as error:
        mend = next(mend for word, mend in GPU_MENDS.items() if word in str(error))
        if settings.backend == "tensorrt":
            yield Finding("gpu", "fail", str(error), f'{mend}; or set backend = "auto"')
        elif isinstance(error, NoTensorRTError) and not JETSON_RELEASE.exists():
            yield Finding("gpu", "ok", f"{error}, so the CPU serves")
        else:
            yield Finding("gpu", "warn", f"{error}, so the CPU serves", mend)
        return
    try:
        graphs = settings.catalog().graphs
    except UserError:
        yield Finding("gpu", "skip", f"{found} needs a sound model")
        return
    for bundle in graphs:
        yield _check_engine(found, bundle, settings)


def _check_engine(found: "Platform", bundle: Bundle, settings: Settings) -> Finding:
    from ruld.model.backends.engine_cache import read_failure
    from ruld.model.backends.trt_engine import open_cached

    if backend := open_cached(found, bundle, settings.engine_cache_dir):
        backend.close()
        detail = f"the cached engine of {bundle.name} reproduces the test vectors with {found}"
        return Finding("gpu", "ok", detail)
    if failure := read_failure(found.engine_path(bundle, settings.engine_cache_dir)):
        detail = f"the last build of an engine for {bundle.name} failed: {failure}"
        mend = 'mend that and run `ruld compile`, or set backend = "cpu"'
        return Finding("gpu", "fail" if settings.backend == "tensorrt" else "warn", detail, mend)
    detail = f"{found} has no sound engine for {bundle.name} yet, so the next start will try to build one"
    return Finding("gpu", "warn", detail, "ruld compile")


def _check_cores() -> Iterator[Finding]:
    """ONNX Runtime 1.23, the last for Python 3.10, indexes past its table of Arm cores when some are off."""
    try:
        online, present = ((CPUS / name).read_text().strip() for name in ("online", "present"))
    except OSError:
        return
    if platform.machine() == "aarch64" and online != present:
        detail = f"only cores {online} of {present} are on, which can make ONNX Runtime abort"
        mend = "use the kit's service and `sudo ruld`, which hide the others, or turn all on with nvpmodel"
        yield Finding("cpu", "warn", detail, mend)
