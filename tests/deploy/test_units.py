"""The systemd units, as systemd's own tools judge them."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

UNITS = Path(__file__).resolve().parents[2] / "systemd"
HIDE_THE_GPU = {"PrivateDevices", "DevicePolicy", "DeviceAllow", "ProtectClock", "PrivateUsers", "ProcSubset"}
each_unit = pytest.mark.parametrize("name", ["ruld.service", "ruld@line2.service"])


def analyze(name, folder, *arguments):
    """The unit is checked as it is, but for the program's path, which must exist."""
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    file = name.replace("line2", "")
    program = "/opt/ruld/current/venv/bin/ruld"
    (folder / file).write_text((UNITS / file).read_text().replace(program, sys.executable))
    return subprocess.run(["systemd-analyze", *arguments, folder / name], capture_output=True, text=True)


def directives(file):
    return dict(re.findall(r"^(\w+)=(.*)$", (UNITS / file).read_text(), re.MULTILINE))


@each_unit
def test_systemd_finds_no_fault(name, tmp_path):
    result = analyze(name, tmp_path, "verify")
    assert result.returncode == 0, result.stderr
    assert "ruld" not in result.stdout + result.stderr  # an unknown directive is only a warning


@each_unit
def test_exposure_is_at_most_3_5(name, tmp_path):
    result = analyze(name, tmp_path, "security", "--offline=true")
    assert float(re.search(r"Overall exposure level for \S+: ([\d.]+)", result.stdout)[1]) <= 3.5


def test_the_service_is_supervised_and_can_reach_the_gpu():
    unit = directives("ruld.service")
    assert (unit["Type"], unit["Restart"], unit["User"]) == ("notify", "always", "ruld")
    assert unit["LoadCredential"].startswith("password:")
    assert {"WatchdogSec", "ExecReload", "StateDirectory"} <= unit.keys()
    assert not (HIDE_THE_GPU | {"MemoryDenyWriteExecute"}) & unit.keys()
    # systemd refuses to start a unit whose groups do not exist.
    made = re.findall(r"^m ruld (\w+)$", (UNITS / "ruld.sysusers").read_text(), re.MULTILINE)
    assert unit["SupplementaryGroups"].split() == made == ["video", "render"]


def test_cores_that_are_off_are_hidden_from_onnx_runtime():
    cores = "/sys/devices/system/cpu"
    assert directives("ruld.service")["BindReadOnlyPaths"] == f"-{cores}/online:{cores}/present"


def test_the_template_differs_only_in_its_names():
    single, template = directives("ruld.service"), directives("ruld@.service")
    differing = {key for key in single | template if single.get(key) != template.get(key)}
    assert differing == {"Description", "ExecStart", "StateDirectory"}
    assert all("%i" in template[key] for key in differing)
