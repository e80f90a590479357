"""The releases, run from this repository's history: what users stored with them must still open."""

import io
import os
import subprocess
import sys
import tarfile

from tests.support.manual import ROOT

FIRST, SECOND = "0e6bd34", "72ac8ad"


def unpack(folder, release=FIRST):
    archive = subprocess.check_output(["git", "archive", release, "edge"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder / "edge"


def python(source, *arguments, input=None):
    """Python's stdout, with the release that `unpack` gave as `ruld`."""
    command, env = [sys.executable, *map(str, arguments)], os.environ | {"PYTHONPATH": str(source)}
    return subprocess.run(command, env=env, input=input, text=True, stdout=subprocess.PIPE, check=True).stdout
