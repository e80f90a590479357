"""tests/gpu runs only for the owner of a GPU. This keeps it in step with the code that it tests."""

import subprocess
import sys

from tests.support.nvidia import REPOSITORY

ON_A_SIMULATED_GPU = """
import sys, pytest
from tests.support.nvidia.fake_tensorrt import FakeGpu

FakeGpu().install()
sys.exit(pytest.main(["tests/gpu", "-q", "-p", "no:cacheprovider", "--basetemp", sys.argv[1]]))
"""


def test_it_passes_on_a_simulated_gpu(tmp_path):
    command = [sys.executable, "-c", ON_A_SIMULATED_GPU, tmp_path]
    result = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
