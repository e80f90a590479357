"""A simulated GPU, and the way to NVIDIA's real software once `.ci/nvidia` has fetched it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[3]
FETCHED = REPOSITORY / ".cache" / "nvidia" / sys.implementation.cache_tag


def run_with(package, *arguments, **environment):
    """Run Python with a fetched package importable, or several joined by `+`. Returns what it printed."""
    if not (FETCHED / "ready").exists():
        pytest.skip("NVIDIA's wheels are absent: run .ci/nvidia")
    path = [*(FETCHED / each for each in package.split("+")), REPOSITORY]
    finished = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": ":".join(map(str, path)), **environment},
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout
