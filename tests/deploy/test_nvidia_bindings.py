"""ruld's calls, held to NVIDIA's real Python bindings."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support import nvidia

ROUND_TRIP = """
import ctypes, json
import numpy as np
from cuda.bindings import __version__
from ruld.errors import BackendError
from ruld.model.backends.cuda import Gpu

gpu = Gpu()
buffer = gpu.allocate((4, 2))
buffer.host[:] = np.arange(8).reshape(4, 2)
gpu.upload(buffer, 3)
gpu.blank(buffer, 1)
buffer.host[:] = -1
gpu.download(buffer, 4)
gpu.synchronise()
report = {"version": __version__, "model": str(gpu.model), "stream": gpu.stream_handle}
report["values"] = str(buffer.host.ravel().tolist())
try:
    gpu.allocate((1 << 20,))
except BackendError as error:
    report["refusal"] = str(error)
held = ctypes.c_int.in_dll(ctypes.CDLL("libcuda.so.1"), "held")
report["held_open"] = held.value
gpu.drain()
gpu.close()
print(json.dumps({**report, "held_closed": held.value}))
"""


@pytest.mark.parametrize(
    ("version", "flags"), [("8.6", ["EXPLICIT_BATCH"]), ("10.3", []), ("11", ["STRONGLY_TYPED"])]
)
def test_every_tensorrt_call_fits_the_real_signature(version, flags, tmp_path):
    printed = nvidia.run_with(f"tensorrt-{version}", "-m", "tests.support.nvidia.check_bindings", tmp_path)
    report = json.loads(printed)
    assert report["version"].startswith(version)
    assert report["mismatched"] == []
    assert report["unchecked"] == []
    assert not any(report["wrong_calls_accepted"])
    assert report["flags"] == flags
    assert "no importer for this op; Error Code 1 in OnnxParser.parse" in report["refusal"]


@pytest.mark.parametrize("version", ["12", "13"])
def test_data_makes_the_round_trip_through_the_real_cuda_bindings(version, tmp_path):
    nvidia.run_with(f"cuda-{version}", "-c", "")  # skips, before gcc is needed
    source = Path(nvidia.__file__).with_name("libcuda.c")
    library = tmp_path / "libcuda.so.1"
    subprocess.run(["gcc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", library, source], check=True)

    report = json.loads(nvidia.run_with(f"cuda-{version}", "-c", ROUND_TRIP, LD_LIBRARY_PATH=str(tmp_path)))
    assert report["version"].startswith(version)
    assert report["model"] == "Orin (compute 8.7, 4 SMs)"
    assert report["stream"] > 0
    assert report["values"] == "[nan, nan, 2.0, 3.0, 4.0, 5.0, 0.0, 0.0]"
    assert report["refusal"] == "cuMemAllocHost failed: CUDA_ERROR_OUT_OF_MEMORY"
    assert (report["held_open"], report["held_closed"]) == (4, 0)


@pytest.mark.parametrize("version", ["12", "13"])
def test_a_system_wide_cuda_python_hides_the_bindings_from_a_plain_import(version):
    script = "import importlib.util as u; print(u.find_spec('cuda.bindings'))"
    assert nvidia.run_with(f"cuda-{version}+cuda-python", "-c", script) == "None\n"


@pytest.mark.parametrize("version", ["12", "13", "12+cuda-python", "13+cuda-python"])
def test_the_real_cuda_bindings_without_a_gpu_are_a_plain_refusal(version):
    script = """
from ruld.model.backends.cuda import Gpu, NoGpuError
try:
    Gpu()
except NoGpuError as error:
    print(error)
"""
    printed = nvidia.run_with(f"cuda-{version}", "-c", script, CUDA_VISIBLE_DEVICES="")
    assert printed.startswith("no usable GPU: cuInit failed")
