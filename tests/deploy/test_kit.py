"""The kit builder and the installer. The kits are built from the package index, and installed without it."""

import email
import fcntl
import hashlib
import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from ruld.config import load_settings
from tests.support.mosquitto import PATIENCE, Collector, Mosquitto

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = (sys.executable, REPOSITORY / "deploy/kit/build.py")
# Another Python than the builder's where there is one: JetPack 6's needs packages that later ones do not.
PYTHON = str(max(Path.home().glob(".pyenv/versions/3.10.*/bin/python"), default=sys._base_executable))
SLOW_TO_UNPACK = re.compile(
    rb"^(polars|sympy|mpmath|pygments|cuda).*\n", re.MULTILINE
)  # no daemon needs them
SYSTEMCTL = """#!/bin/sh
# systemd, as far as the installer asks: two instances run, and the file `broken` fails one restart.
here=$(dirname "$0")
case $1 in
list-units) [ ! -e "$here/running" ] || printf 'ruld.service loaded\\nruld@line2.service loaded\\n' ;;
restart) echo "$* of $(readlink "$here/../opt/ruld/current")" >>"$here/restarts"
    [ ! -e "$here/broken" ] || { rm "$here/broken"; exit 1; } ;;
--quiet) echo "$*" >>"$here/others" ;;
esac
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="kits are installed on Linux")


@pytest.fixture(scope="module")
def kits(tmp_path_factory):
    """The unpacked kits by the end of their names, built once even where several workers want them."""
    base = tmp_path_factory.getbasetemp()
    out = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "kits"
    with out.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not out.exists():
            version = subprocess.check_output([PYTHON, "--version"], text=True).split()[1]
            subprocess.run(
                [*BUILD, "--jetpack", "6", "7", "--like-this-machine", version, "--out", out], check=True
            )
            for archive in out.glob("*.tar"):
                subprocess.run(["sha256sum", "--check", f"{archive}.sha256"], cwd=out, check=True)
                subprocess.run(["tar", "xf", archive], cwd=out, check=True)
                archive.unlink()
    return {folder.name.split("-")[2]: folder for folder in out.iterdir() if folder.is_dir()}


@pytest.fixture
def kit(kits):
    return kits[platform.machine()]


def metadata(wheel):
    with zipfile.ZipFile(wheel) as archive:
        name = next(name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name))
        return email.message_from_bytes(archive.read(name))


@pytest.mark.parametrize(
    ("name", "python", "glibc", "cuda"), [("jetpack6", "3.10", 35, 12), ("jetpack7", "3.12", 39, 13)]
)
def test_a_jetpack_kit_holds_exactly_what_its_python_needs(name, python, glibc, cuda, kits):
    wheels = {}
    for wheel in (kits[name] / "wheels").iterdir():
        package, version, _, tags = parse_wheel_filename(wheel.name)
        wheels[package] = version, metadata(wheel)
        runs_on = {"any", "manylinux2014_aarch64", *(f"manylinux_2_{n}_aarch64" for n in range(glibc + 1))}
        abis = {"none", "abi3", f"cp{python.replace('.', '')}"}
        assert any(tag.platform in runs_on and tag.abi in abis for tag in tags), wheel.name

    target = {"python_version": python, "python_full_version": f"{python}.3", "platform_machine": "aarch64"}
    needed, pending = set(), [Requirement("ruld[gpu]")]
    while pending:
        requirement = pending.pop()
        needed.add(package := canonicalize_name(requirement.name))
        version, fields = wheels[package]
        assert version in requirement.specifier
        assert f"{python}.3" in Requirement(f"python{fields.get('Requires-Python', '')}").specifier
        for each in map(Requirement, fields.get_all("Requires-Dist", [])):
            extras = ["", *requirement.extras]
            if not each.marker or any(each.marker.evaluate({**target, "extra": extra}) for extra in extras):
                pending.append(each)
    assert needed == wheels.keys()
    assert ("tomli" in wheels) == (python == "3.10")
    assert wheels["cuda-bindings"][0].major == cuda
    assert "torch" not in wheels


def test_a_damaged_bundle_stops_the_build(bundle, tmp_path):
    shutil.copytree(bundle.path, tmp_path / "bundle")
    (tmp_path / "bundle/model.onnx").write_bytes(b"")
    command = [*BUILD, "--jetpack", "6", "--model", tmp_path / "bundle", "--out", tmp_path / "out"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (
        1,
        f"Error: {tmp_path}/bundle/model.onnx is missing or damaged\n",
    )


class Gateway:
    """A scratch root, in which systemd seems to run."""

    def __init__(self, root, broker):
        self.root, self.broker = root, broker
        self.config, self.current = root / "etc/ruld/ruld.toml", root / "opt/ruld/current"
        self.systemd = root / "systemd"
        (root / "run/systemd/system").mkdir(parents=True)
        self.systemd.mkdir()
        (self.systemd / "systemctl").write_text(SYSTEMCTL)
        (self.systemd / "systemctl").chmod(0o755)

    def install(self, kit, *options):
        # Whatever asked the network would ask this proxy, which is the broker and answers no HTTP.
        proxy = self.broker.url.replace("mqtt", "http")
        environment = {"PATH": f"{self.systemd}:/usr/bin:/bin", "http_proxy": proxy, "https_proxy": proxy}
        command = [kit / "install.sh", "--root", self.root, "--python", PYTHON, "--broker", self.broker.url]
        return subprocess.run(
            [*command, *options], env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )

    def estimate(self, cycle):
        """Start what the installed unit starts, and give it the manual's first reading as this cycle."""
        unit = (self.root / "etc/systemd/system/ruld.service").read_text()
        command = [*shlex.split(re.search("^ExecStart=(.*)", unit, re.MULTILINE)[1]), "--metrics-port", "0"]
        reading = json.loads(re.search(r"/cycle -m '(.*?)'", manual(), re.DOTALL)[1])
        status = f"ruld/{load_settings(self.config).instance}/status"
        with (
            Collector(self.broker, "engines/+/rul", status) as client,
            subprocess.Popen(command, env={}) as daemon,
        ):
            try:
                client.wait_for(status, state="online")
                client.publish("engines/trial/cycle", {**reading, "cycle": cycle})
                return client.wait_for("engines/trial/rul", cycle=cycle)[0]
            finally:
                daemon.terminate()
                assert daemon.wait(PATIENCE) == 0

    def kept_files(self):
        files = [self.config, self.config.with_name("password"), self.root / "var/lib/ruld/journal.sqlite3"]
        return [file.read_bytes() for file in files]

    def installed(self):
        units = [file.read_text() for file in sorted(self.root.glob("etc/systemd/system/*.service"))]
        return self.current.resolve(), sorted(self.root.glob("opt/ruld/releases/*")), units

    def restarts(self):
        lines = (self.systemd / "restarts").read_text().splitlines()
        (self.systemd / "restarts").write_text("")
        return lines


@pytest.fixture
def gateway(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield Gateway(tmp_path / "root", broker)
    shutil.rmtree(tmp_path / "root")  # 400 MB a release


def manual():
    return (REPOSITORY / "docs/deployment.md").read_text()


def altered(kit, folder, name, change, resealed=True):
    shutil.copytree(kit, folder, copy_function=os.link)
    before = (kit / name).read_bytes()
    files = {name: change(before)}
    if resealed:
        old, new = (hashlib.sha256(content).hexdigest().encode() for content in (before, files[name]))
        files["SHA256SUMS"] = (kit / "SHA256SUMS").read_bytes().replace(old, new)
    for file, content in files.items():
        (folder / file).unlink()
        (folder / file).write_bytes(content)
    return folder


def test_install_then_failed_upgrades_then_an_upgrade(kit, gateway, tmp_path):
    (tmp_path / "site.toml").write_text('username = "gateway"\n[alerts]\n')
    (tmp_path / "secret").write_text("correct-horse\n")
    result = gateway.install(kit, "--config", tmp_path / "site.toml", "--password-file", tmp_path / "secret")
    assert result.returncode == 0, result.stderr
    assert re.search(r"^ok +broker", result.stdout, re.MULTILINE)
    assert "correct-horse" not in result.stdout + result.stderr
    assert gateway.config.with_name("password").stat().st_mode & 0o777 == 0o640
    assert (gateway.root / "etc/mosquitto/conf.d/ruld.conf").exists()
    assert "enable ruld.service" in (gateway.systemd / "others").read_text()
    settings, old = load_settings(gateway.config), gateway.current.resolve()
    assert re.fullmatch("ruld-[0-9a-f]{18}", settings.client_id)
    assert (settings.username, settings.model) == ("gateway", gateway.current / "bundle")
    assert gateway.restarts() == [f"restart ruld.service of {old}"]
    first = gateway.estimate(1)
    assert first["health"] == "normal"

    (gateway.systemd / "running").touch()
    kit = altered(kit, tmp_path / "slim", "requirements.txt", lambda pins: SLOW_TO_UNPACK.sub(b"", pins))
    kept, installed = gateway.kept_files(), gateway.installed()
    bad_model = altered(kit, tmp_path / "bad-model", "bundle/model.onnx", lambda onnx: onnx[:-1])
    result = gateway.install(bad_model)
    assert result.returncode == 1
    assert "model.onnx does not match its checksum" in result.stderr
    assert (gateway.kept_files(), gateway.installed(), gateway.restarts()) == (kept, installed, [])

    newer = altered(kit, tmp_path / "newer", "systemd/ruld.service", lambda unit: unit + b"# newer\n")
    (gateway.systemd / "broken").touch()
    result = gateway.install(newer)
    assert result.returncode == 1
    assert "the service did not start" in result.stderr
    assert (gateway.kept_files(), gateway.installed()) == (kept, installed)
    assert gateway.restarts()[1:] == [f"restart ruld.service ruld@line2.service of {old}"]
    assert gateway.estimate(2)["rul"] > 0

    kept = gateway.kept_files()
    (old.parent / "0.0.1-older").mkdir()
    gateway.broker.stop()
    result = gateway.install(newer)
    assert result.returncode == 2, result.stderr  # installed, and doctor misses the broker
    new, releases, units = gateway.installed()
    assert (gateway.kept_files(), releases) == (kept, sorted([old, new]))
    assert units[0].endswith("# newer\n")
    assert gateway.restarts() == [f"restart ruld.service ruld@line2.service of {new}"]
    gateway.broker.start()
    assert gateway.estimate(3)["life"] == first["life"]


@pytest.mark.parametrize("fault", ["damaged", "target", "missing wheel", "client id", "broker"])
def test_a_refused_first_install_leaves_nothing_to_trip_over(fault, kit, gateway, tmp_path):
    options = []
    if fault == "damaged":
        kit, advice = altered(kit, tmp_path / "kit", "VERSION", lambda _: b"9", False), "damaged"
    elif fault == "target":
        kit, advice = (
            altered(kit, tmp_path / "kit", "TARGET", lambda _: b"Python 3.8 on armv7l"),
            "this kit is for",
        )
    elif fault == "missing wheel":
        kit, advice = (
            altered(kit, tmp_path / "kit", "requirements.txt", lambda pins: b"a" + pins),
            "No matching",
        )
    elif fault == "client id":
        (tmp_path / "site.toml").write_text('client_id = "everyone"')
        options, advice = ["--config", tmp_path / "site.toml"], "each gateway gets its own"
    else:
        options, advice = ["--broker", 'mqtt://a"\nb'], "must look like"
    result = gateway.install(kit, *options)
    assert result.returncode == 1
    assert advice in result.stderr
    assert [*gateway.root.glob("etc/ruld/*"), *gateway.root.glob("opt/ruld/releases/*")] == []


def test_the_manuals_second_instance_loads(tmp_path):
    (tmp_path / "line2.toml").write_text(re.search("```toml\n(.*?)```", manual(), re.DOTALL)[1])
    assert load_settings(tmp_path / "line2.toml").metrics_port == 9479
