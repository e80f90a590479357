"""The kit builder and the installer. The kits are built from the package index, and installed without it."""

import csv
import email
import fcntl
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from ruld.config import load_settings
from tests.deploy.gateway import PYTHON, Gateway, trial_reading
from tests.support import released
from tests.support.daemon import RULD
from tests.support.manual import examples
from tests.support.mosquitto import Collector, Mosquitto, kept_for_an_absent_client

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = (sys.executable, REPOSITORY / "deploy/kit/build.py")
SLOW_TO_UNPACK = re.compile(
    rb"^(polars|sympy|mpmath|pygments|cuda).*\n", re.MULTILINE
)  # no daemon needs them
BACKLOG = 1500  # over Mosquitto's default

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


@pytest.fixture
def gateway(tmp_path):
    (included := tmp_path / "root/etc/mosquitto/conf.d").mkdir(parents=True)
    with Mosquitto(tmp_path, f"include_dir {included}") as broker:
        gateway = Gateway(tmp_path / "root", broker)
        yield gateway
        gateway.stop_daemons()
    shutil.rmtree(tmp_path / "root")  # 400 MB a release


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


def slim(kit, folder):
    return altered(kit, folder, "requirements.txt", lambda pins: SLOW_TO_UNPACK.sub(b"", pins))


def test_install_then_a_failed_upgrade_then_an_upgrade(kit, gateway, tmp_path):
    (tmp_path / "site.toml").write_text('username = "gateway"\n[alerts]\n')
    (tmp_path / "secret").write_text("correct-horse\n")
    assert len(kept_for_an_absent_client(gateway.broker, BACKLOG)) == 1000
    result = gateway.install(kit, "--config", tmp_path / "site.toml", "--password-file", tmp_path / "secret")
    assert result.returncode == 0, result.stdout
    assert re.search(r"^ok +broker", result.stdout, re.MULTILINE)
    assert "correct-horse" not in result.stdout
    assert gateway.config.with_name("password").stat().st_mode & 0o777 == 0o640
    assert len(kept_for_an_absent_client(gateway.broker, BACKLOG)) == BACKLOG
    assert any("enable ruld.service" in request for request in gateway.requests)
    settings, old = load_settings(gateway.config), gateway.current.resolve()
    assert re.fullmatch("ruld-[0-9a-f]{18}", settings.client_id)
    assert (settings.username, settings.model) == ("gateway", gateway.current / "bundle")
    assert gateway.restarts == [(["ruld.service"], old)]
    first = gateway.estimate(1)
    assert first["health"] == "normal"

    (system_wide := tmp_path / "system/cuda").mkdir(parents=True)  # as cuda-python 12.6.0 has it
    (system_wide / "__init__.py").touch()
    script = f"import sys; sys.path.append('{system_wide.parent}'); import cuda.bindings.driver"
    subprocess.run([old / "venv/bin/python", "-c", script], check=True)

    gateway.running = ["ruld.service", "ruld@line2.service"]
    gateway.config.with_name("line2.toml").write_text(examples("docs/deployment.md", "toml")[0])
    kit = slim(kit, tmp_path / "slim")
    kept, installed = gateway.kept_files(), gateway.installed()
    bad_model = altered(kit, tmp_path / "bad-model", "bundle/model.onnx", lambda onnx: onnx[:-1])
    result = gateway.install(bad_model)
    assert result.returncode == 1
    assert "model.onnx does not match its checksum" in result.stdout
    assert (gateway.kept_files(), gateway.installed(), gateway.restarts) == (kept, installed, [])

    newer = altered(kit, tmp_path / "newer", "systemd/ruld.service", lambda unit: unit + b"# newer\n")
    (old.parent / "0.0.1-older").mkdir()
    gateway.broker_started = time.gmtime(0)  # before its file was added, as after the first release's install
    result = gateway.install(newer)
    assert result.returncode == 0, result.stdout
    new, releases, units = gateway.installed()
    assert (gateway.kept_files(), releases) == (kept, sorted([old, new]))
    assert units[0].endswith("# newer\n")
    assert gateway.restarts == [(gateway.running, new)]
    assert "restart mosquitto" in gateway.requests
    assert gateway.estimate(2)["life"] == first["life"]


def install_the_first_release(gateway):
    """Its source from this repository's history, laid out as its installer did, on this Python's packages."""
    release = gateway.root / "opt/ruld/releases/0.1.0-first"
    (release / "venv/bin").mkdir(parents=True)
    released.unpack(release)
    shutil.copytree(REPOSITORY / "systemd", release / "systemd")
    (release / "bundle").symlink_to("edge/ruld/models/cmapss")
    command = release / "venv/bin/ruld"
    command.write_text(f'#!/bin/sh\nPYTHONPATH={release}/edge exec {sys.executable} -m ruld "$@"\n')
    command.chmod(0o755)
    (units := gateway.root / "etc/systemd/system").mkdir(parents=True)
    for unit in release.glob("systemd/*.service"):
        text = re.sub(r"([=: ])(/opt/ruld|/etc/ruld)", rf"\1{gateway.root}\2", unit.read_text())
        unit.write_text(f"{text}# first\n")
        shutil.copy(unit, units)
    gateway.current.symlink_to(release)
    gateway.config.parent.mkdir()
    gateway.config.with_name("password").touch()
    gateway.config.write_text(
        f'broker = "{gateway.broker.url}"\nmodel = "{gateway.current}/bundle"\n'
        f'state_dir = "{gateway.root}/var/lib/ruld"\n'
    )
    gateway.running = ["ruld.service"]
    return release


def test_after_a_failed_upgrade_the_first_release_runs_on_its_journal_with_nothing_lost(
    kit, gateway, tmp_path
):
    old, state = install_the_first_release(gateway), gateway.root / "var/lib/ruld"
    gateway.estimate(1)
    journal = (state / "journal.sqlite3").read_bytes()
    doctor = [*RULD, "doctor", "--config", gateway.config, "--skip", "broker", "--skip", "metrics"]
    assert "in an older format" in subprocess.check_output(doctor, text=True)
    assert (state / "journal.sqlite3").read_bytes() == journal
    installed, seen_by_the_new_release = gateway.installed(), []
    with Collector(gateway.broker, "engines/trial/rul") as client:

        def restart():
            """The new daemon starts and is sent a reading, and then another instance fails."""
            gateway.stop_daemons()
            gateway.start_daemon()
            if gateway.current.resolve() == old:
                return True
            client.publish("engines/trial/cycle", trial_reading() | {"cycle": 3})
            client.flush()
            time.sleep(1)  # time to acknowledge it, which it must not
            seen_by_the_new_release.extend(path.name for path in state.iterdir())
            return False

        gateway.start_daemon()
        client.publish("engines/trial/cycle", trial_reading() | {"cycle": 2})
        client.wait_for("engines/trial/rul", cycle=2)
        gateway.restart_succeeds = restart
        result = gateway.install(slim(kit, tmp_path / "slim"))
        assert result.returncode == 1
        assert "the service did not start" in result.stdout
        assert "journal-1.sqlite3" in seen_by_the_new_release
        assert gateway.installed() == installed
        assert not (state / "journal-1.sqlite3").exists()
        client.wait_for("engines/trial/rul", cycle=3)
    exported = subprocess.check_output([old / "venv/bin/ruld", "export", "--state-dir", state], text=True)
    assert [row["cycle"] for row in csv.DictReader(exported.splitlines())] == ["1", "2", "3"]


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
    assert advice in result.stdout
    assert [*gateway.root.glob("etc/ruld/*"), *gateway.root.glob("opt/ruld/releases/*")] == []
