"""`ruld doctor` against a real broker, journal and daemon, and a simulated GPU."""

import json
import platform
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from ruld.commands.doctor import command
from ruld.demo.simulation import simulate_life
from ruld.doctor import inference
from ruld.doctor.broker import DROPPED
from ruld.model.backends.choice import compile_where_possible
from ruld.store.database import FILE_NAME
from tests.support.daemon import Daemon, reading
from tests.support.mosquitto import Collector, Mosquitto, wait_until

SECRET = "correct-horse-battery"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Mosquitto(tmp_path_factory.mktemp("broker")) as broker:
        yield broker


@pytest.fixture
def doctor(broker, tmp_path, monkeypatch):
    """Returns the findings by check, on a machine with no TensorRT unless a later fixture adds it."""
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    monkeypatch.setattr(inference, "JETSON_RELEASE", tmp_path / "nv_tegra_release")

    def run(*flags, config=""):
        (tmp_path / "ruld.toml").write_text(config)
        flags = ["--config", tmp_path / "ruld.toml", "--state-dir", tmp_path / "state", *flags]
        flags = ["--broker", broker.url, "--metrics-port", "0", *map(str, flags)]
        lines = CliRunner().invoke(command, flags, catch_exceptions=False)
        result = CliRunner().invoke(command, [*flags, "--json"], catch_exceptions=False)
        report = json.loads(result.stdout)
        assert lines.exit_code == result.exit_code == (0 if report["ok"] else 1)
        assert report["ok"] == all(each["status"] != "fail" for each in report["checks"])
        assert SECRET not in lines.output + result.output
        assert "\x1b" not in lines.output
        for each in report["checks"]:
            assert bool(each["mend"]) == (each["status"] in ("warn", "fail"))
            assert (each["mend"] or "") in lines.stdout
        return {each["check"]: SimpleNamespace(**each) for each in report["checks"]}

    return run


def failed(findings):
    return [name for name, finding in findings.items() if finding.status == "fail"]


def test_a_sound_machine_passes_and_is_left_as_it_was(doctor, tmp_path):
    findings = doctor(config="[limits]\nmax_journal_mb = 1")
    assert [findings[name].status for name in ("config", "broker", "model", "disk", "gpu")] == ["ok"] * 5
    assert [path.name for path in tmp_path.iterdir()] == ["ruld.toml"]


@pytest.mark.parametrize("config", [f'password = "{SECRET}"', f"password = {SECRET}", 'backend = "cuda"'])
def test_a_bad_config_fails_without_being_quoted(config, doctor):
    assert failed(doctor(config=config)) == ["config"]


def test_tls_files_are_read_even_without_a_broker(doctor):
    findings = doctor("--broker", "mqtts://localhost", "--skip", "broker", config='tls.ca_file = "ca.pem"')
    assert failed(findings) == ["config"]
    assert "ca.pem" in findings["config"].detail


def test_one_fault_hides_no_other(doctor, tmp_path):
    with Mosquitto(tmp_path) as stopped:
        pass
    (tmp_path / "state").touch()
    findings = doctor("--broker", stopped.url, "--model", tmp_path / "absent", "--backend", "tensorrt")
    assert failed(findings) == ["broker", "model", "disk", "gpu"]
    assert "python3-libnvinfer" in findings["gpu"].mend


def test_a_login_is_tried_and_never_shown(doctor, tmp_path):
    subprocess.run(["mosquitto_passwd", "-b", "-c", tmp_path / "logins", "gateway", SECRET], check=True)
    password, config = tmp_path / "password", 'username = "gateway"\npassword_file = "password"'
    with Mosquitto(tmp_path, f"password_file {tmp_path / 'logins'}", anonymous=False) as guarded:
        assert "config" in failed(doctor("--broker", guarded.url, config=config))
        password.write_text(f"{SECRET}-not")
        assert failed(doctor("--broker", guarded.url, config=config)) == ["broker"]
        password.write_text(SECRET)
        password.chmod(0o644)
        findings = doctor("--broker", guarded.url, config=config)
    assert (findings["broker"].status, findings["config"].status) == ("ok", "warn")


def test_a_broker_that_has_dropped_messages_is_noticed(doctor, tmp_path):
    with Mosquitto(tmp_path, "max_queued_messages 1", "sys_interval 1") as lossy:
        Collector(lossy, "backlog").close()
        with Collector(lossy, DROPPED) as publisher:
            for _ in range(5):
                publisher.publish("backlog", "reading")
            wait_until(lambda: any(publisher.payloads(DROPPED)))
        assert doctor("--broker", lossy.url, "--skip", "model")["broker"].status == "warn"


@pytest.mark.parametrize(
    ("payload", "status"),
    [
        ({"state": "degraded", "reason": "disk full\x1b[2J"}, "fail"),
        ({"state": "lost"}, "warn"),
        ({"state": "online", "reload_error": "damaged"}, "warn"),
        (b"\xff[", "skip"),
    ],
)
def test_the_daemons_own_status_is_passed_on(payload, status, doctor, broker):
    with Collector(broker) as client:
        client.publish("ruld/ailing/status", payload, retain=True)
        client.flush()
    assert doctor("--instance", "ailing")["daemon"].status == status


def test_a_promise_that_the_broker_weakens_is_passed_on(doctor, broker):
    with Collector(broker) as client:
        client.publish("ruld/brief/status", {"state": "online", "warnings": ["short sessions"]}, retain=True)
        client.flush()
    finding = doctor("--instance", "brief", "--skip", "model")["limits"]
    assert (finding.status, finding.detail) == ("warn", "short sessions")


def test_a_running_daemon_is_not_disturbed_and_a_damaged_journal_not_touched(
    doctor, broker, bundle, tmp_path
):
    life, config = simulate_life(bundle.spec, 0), 'client_id = "the-daemon"\ninstance = "test"'
    with Collector(broker, "engines/+/rul") as client, Daemon(tmp_path, broker, config=config) as daemon:
        client.publish("engines/1/cycle", reading(bundle.spec, life, 1))
        client.wait_for("engines/1/rul")
        place = ("--state-dir", daemon.state_dir, "--metrics-port", daemon.metrics_port)
        findings = doctor(*place, config=config)
        assert doctor(*place, "--instance", "second", "--skip", "model")["metrics"].status == "warn"
        client.publish("engines/1/cycle", reading(bundle.spec, life, 2))
        client.wait_for("engines/1/rul", cycle=2)
        assert daemon.stop() == 0
    assert "says online" in findings["daemon"].detail
    assert "the daemon answers" in findings["metrics"].detail
    assert "a sound journal" in findings["disk"].detail
    assert broker.log.count(" as the-daemon ") == 1

    journal = daemon.state_dir / FILE_NAME
    journal.write_bytes(damaged := journal.read_bytes()[:4096] + b"\xff" * 40960)
    assert failed(doctor("--state-dir", daemon.state_dir)) == ["disk"]
    assert journal.read_bytes() == damaged


@pytest.mark.parametrize(("free_mb", "status"), [(1, "fail"), (500, "warn"), (50_000, "ok")])
def test_free_space_is_held_to_the_journals_limit(free_mb, status, doctor, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free_mb << 20))
    assert doctor()["disk"].status == status


def test_the_metrics_address_is_tried(doctor):
    with socket.create_server(("127.0.0.1", 0)) as held:
        port = held.getsockname()[1]
    assert doctor("--metrics-port", port, "--skip", "model")["metrics"].detail.endswith("is free")
    assert failed(doctor("--metrics-port", port, config='metrics_host = "no..name"')) == ["metrics"]


def test_a_missing_driver_is_not_blamed_on_tensorrt(doctor, gpu, monkeypatch):
    def without_libcuda(flags):
        raise RuntimeError("Ensure the NVIDIA display driver is installed.")

    monkeypatch.setattr(gpu.driver, "_cuInit", without_libcuda)
    finding = doctor()["gpu"]
    assert (finding.status, finding.mend) == ("warn", inference.GPU_MENDS[""])


def test_a_damaged_bundle_is_named(doctor, bundle, tmp_path):
    copy = Path(shutil.copytree(bundle.path, tmp_path / "bundle"))
    (copy / "model.onnx").write_bytes(b"")
    assert "model.onnx" in doctor("--model", copy)["model"].detail


def test_a_jetson_without_tensorrt_or_with_cores_off_is_warned(doctor, tmp_path, monkeypatch):
    for name, text in {"nv_tegra_release": "R36", "online": "0-7\n", "present": "0-11\n"}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(inference, "CPUS", tmp_path)
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    findings = doctor()
    assert (findings["gpu"].status, findings["cpu"].status) == ("warn", "warn")


def test_the_cached_engine_is_verified_and_none_is_built(doctor, gpu, bundle, tmp_path):
    assert doctor()["gpu"].mend == "ruld compile"
    assert gpu.builds == []
    compile_where_possible(bundle, tmp_path / "state" / "engines")
    assert "reproduces the test vectors with TensorRT 10.3.0 on Orin" in doctor()["gpu"].detail
    gpu.faults.fail_always("execute_async_v3", "silent")
    assert doctor()["gpu"].status == "warn"
    gpu.faults.fail_always("cuInit")
    assert "video and render" in doctor("--backend", "tensorrt")["gpu"].mend
    assert gpu.driver.held == 0


def test_it_says_why_the_last_build_failed(doctor, gpu, bundle, tmp_path):
    gpu.faults.fail_always("build_serialized_network")
    compile_where_possible(bundle, tmp_path / "state" / "engines")
    finding = doctor()["gpu"]
    assert finding.status == "warn" and "build_serialized_network failed" in finding.detail
    assert doctor("--backend", "tensorrt")["gpu"].status == "fail"
