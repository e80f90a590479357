#!/usr/bin/env bash
# Usage: deploy/test-gpu.sh [PYTHON]   (the interpreter that has TensorRT; python3 by default)
#
# Runs tests/gpu on this machine's GPU, in an environment of its own that sees the system's TensorRT.
set -euo pipefail
cd "$(dirname "$0")/.."

python=${1:-python3}
venv=.venv-gpu

# cuda-bindings must match the driver's major version.
cuda=$("$python" - <<'END'
import ctypes, sys

try:
    driver, version = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    import tensorrt
except (OSError, ImportError) as error:
    sys.exit(f"Error: these tests need an NVIDIA driver, and TensorRT in {sys.executable}: {error}")
driver.cuDriverGetVersion(ctypes.byref(version))
print(version.value // 1000)
END
)

"$python" -m venv --system-site-packages $venv
$venv/bin/python -m pip install --quiet --upgrade pip
$venv/bin/python -m pip install --quiet --ignore-installed --editable '.[gpu,test]' "cuda-bindings==$cuda.*"
exec $venv/bin/python -m pytest tests/gpu
