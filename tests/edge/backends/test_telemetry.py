"""A gateway tells nobody but its broker what it does."""

import subprocess
import sys

INFER = """
from ruld.model.backends.choice import open_backend
from ruld.model.bundle import load_bundle

open_backend(load_bundle(None), "cpu", None).close()
"""


def test_onnx_runtime_keeps_no_device_id_or_events(tmp_path):
    subprocess.run([sys.executable, "-c", INFER], env={"HOME": str(tmp_path)}, check=True)
    assert list(tmp_path.iterdir()) == []
