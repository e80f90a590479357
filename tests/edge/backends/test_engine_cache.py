"""Which engines are kept, shared and rebuilt, and the commands that build them."""

import dataclasses
import os
import shutil
import sys
import threading

import msgspec
import pytest
from click.testing import CliRunner

from ruld.commands.compile import command
from ruld.errors import BackendError, UserError
from ruld.model.backends import speed
from ruld.model.backends.base import verify
from ruld.model.backends.choice import compile_where_possible, open_backend
from ruld.model.backends.engine_cache import read_plan, write_plan


def builds_needed(gpu, bundle, cache):
    before = len(gpu.builds)
    open_backend(bundle, "tensorrt", cache).close()
    return len(gpu.builds) - before


def test_an_identical_gateway_uses_a_copied_engine(new_gpu, bundle, tmp_path):
    assert builds_needed(new_gpu(), bundle, tmp_path / "first") == 1
    shutil.copytree(tmp_path / "first", tmp_path / "second")
    assert builds_needed(new_gpu(), bundle, tmp_path / "second") == 0


@pytest.mark.parametrize("change", ["model", "version", "multiprocessors", "compute capability"])
def test_another_model_version_or_gpu_gets_an_engine_of_its_own(change, new_gpu, bundle, tmp_path):
    builds_needed(new_gpu(), bundle, tmp_path)
    gpu = new_gpu()
    if change == "model":
        manifest = msgspec.structs.replace(bundle.manifest, sha256={"model.onnx": "0" * 64})
        bundle = dataclasses.replace(bundle, manifest=manifest)
    elif change == "version":
        gpu.module.__version__ = "10.3.1"
    else:
        gpu.driver.attributes[16 if change == "multiprocessors" else 76] += 1
    assert builds_needed(gpu, bundle, tmp_path) == 1
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:99] + b"\xff\x00" + data[101:]]
)
def test_a_damaged_engine_is_rebuilt_and_never_shown_to_tensorrt(damage, gpu, bundle, tmp_path):
    path = compile_where_possible(bundle, tmp_path)
    path.write_bytes(damage(path.read_bytes()))
    gpu.faults.calls.clear()
    assert builds_needed(gpu, bundle, tmp_path) == 1
    assert gpu.faults.calls.count("Runtime.deserialize_cuda_engine") == 1
    assert builds_needed(gpu, bundle, tmp_path) == 0


def test_a_renamed_engine_is_not_trusted(tmp_path):
    write_plan(tmp_path / "one.engine", b"plan")
    assert read_plan(tmp_path / "one.engine") == b"plan"
    assert read_plan((tmp_path / "one.engine").rename(tmp_path / "another.engine")) is None


def test_a_cached_engine_that_tensorrt_refuses_is_rebuilt(gpu, bundle, tmp_path):
    compile_where_possible(bundle, tmp_path)
    gpu.faults.plan = lambda name, _: "status" if "deserialize" in name and len(gpu.builds) == 1 else None
    assert builds_needed(gpu, bundle, tmp_path) == 1


def test_a_cached_engine_with_wrong_answers_is_rebuilt(gpu, bundle, tmp_path):
    path = compile_where_possible(bundle, tmp_path)
    write_plan(path, read_plan(path).replace(b" 0.0 ", b" 0.1 ", 1))
    assert builds_needed(gpu, bundle, tmp_path) == 1
    assert builds_needed(gpu, bundle, tmp_path) == 0


def test_a_new_engine_with_wrong_answers_neither_serves_nor_is_kept(gpu, bundle, tmp_path):
    gpu.bias = 0.1
    with pytest.raises(BackendError, match="does not reproduce"):
        open_backend(bundle, "tensorrt", tmp_path)
    assert "does not reproduce" in open_backend(bundle, "auto", tmp_path).fallback_reason
    assert list(tmp_path.glob("*.engine")) == []
    assert gpu.driver.held == 0


@pytest.mark.parametrize("fault", ["build_serialized_network failed", "does not reproduce"])
def test_a_failed_build_is_remembered_until_compile_succeeds(fault, new_gpu, bundle, tmp_path):
    gpu = new_gpu()
    gpu.bias = 0.1
    gpu.faults.fail_always(fault.removesuffix(" failed"))
    assert fault in open_backend(bundle, "auto", tmp_path).fallback_reason

    gpu = new_gpu()
    assert fault in open_backend(bundle, "auto", tmp_path).fallback_reason
    assert gpu.builds == []
    assert [compile_where_possible(bundle, tmp_path)] == list(tmp_path.iterdir())
    assert open_backend(bundle, "auto", tmp_path).name == "tensorrt"


@pytest.mark.parametrize("closed_meanwhile", [False, True])
def test_the_cpu_serves_while_an_engine_is_built(closed_meanwhile, gpu, bundle, tmp_path):
    begun, may_end = threading.Event(), threading.Event()

    def slow_build(call, _):
        if "build_serialized_network" in call:
            begun.set()
            may_end.wait(60)

    gpu.faults.plan = slow_build
    backend = open_backend(bundle, "auto", tmp_path, wait=False)
    assert begun.wait(60)
    verify(backend, bundle)
    assert (backend.name, backend.fallback_reason) == ("cpu", "the TensorRT engine is being built")
    if closed_meanwhile:
        backend.close()
    may_end.set()
    backend.wait_for_build()
    if not closed_meanwhile:
        verify(backend, bundle)
        assert (backend.name, backend.fallback_reason) == ("tensorrt", None)
        backend.close()
    assert gpu.driver.held == 0
    assert builds_needed(gpu, bundle, tmp_path) == 0


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    write_plan(tmp_path / "one.engine", b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_plan(tmp_path / "one.engine", b"new")
    assert [read_plan(path) for path in tmp_path.iterdir()] == [b"old"]


def test_an_unwritable_cache_stops_compile_but_not_the_daemon(gpu, bundle, tmp_path):
    (tmp_path / "file").touch()
    cache = tmp_path / "file" / "engines"
    failure = CliRunner().invoke(command, ["--engine-cache", cache]).exception
    assert isinstance(failure, UserError)
    assert "cannot store the engine" in str(failure)
    assert gpu.driver.held == 0
    assert open_backend(bundle, "auto", cache).name == "tensorrt"


def test_compile_prints_both_speeds_and_the_daemon_finds_its_engine(gpu, bundle, tmp_path, monkeypatch):
    monkeypatch.setattr(speed, "ROUND_SECONDS", 0)
    (tmp_path / "nvpmodel").write_text("#!/bin/sh\nprintf 'NV Power Mode: 15W\\n2\\n'")
    (tmp_path / "nvpmodel").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    result = CliRunner().invoke(command, ["--state-dir", tmp_path], catch_exceptions=False)
    assert f"{bundle.name} is verified with TensorRT 10.3.0 on Orin" in result.stdout
    assert "Power mode: 15W\n" in result.stdout
    rows = [line.replace(",", "").split() for line in result.stdout.splitlines() if line.startswith("batch")]
    assert [row[1] for row in rows] == ["1", "16", "256"]
    assert all(float(row[2]) > 0 and float(row[3]) > 0 for row in rows)
    assert builds_needed(gpu, bundle, tmp_path / "engines") == 0


@pytest.mark.parametrize("clock", ["steps up after 1.5 s", "rises for 5 s"])
def test_a_gpu_whose_clock_rises_under_load_is_timed_at_its_full_speed(clock, bundle, monkeypatch):
    class Ramping:
        now = 0.0

        def infer(self, _):
            slowness = 4 if self.now < 1.5 else 1
            self.now += 0.001 * (slowness if "steps" in clock else max(1, 4 - 0.6 * self.now))

    backend = Ramping()
    monkeypatch.setattr(speed, "perf_counter", lambda: backend.now)
    assert speed.windows_per_second(backend, bundle, 16) == pytest.approx(16_000)


def test_without_tensorrt_compile_says_so_and_training_is_silent(monkeypatch, bundle, tmp_path, caplog):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    caplog.set_level("DEBUG")
    failure = CliRunner().invoke(command, ["--state-dir", tmp_path]).exception
    assert isinstance(failure, UserError)
    assert "TensorRT is not installed" in str(failure)
    assert CliRunner().invoke(command, ["--state-dir", tmp_path, "--if-possible"]).exit_code == 0
    assert compile_where_possible(bundle, tmp_path) is None
    assert (caplog.text, list(tmp_path.iterdir())) == ("", [])


def test_a_failed_build_does_not_cost_a_trained_bundle(gpu, bundle, tmp_path, caplog):
    gpu.faults.fail_always("build_serialized_network")
    assert compile_where_possible(bundle, tmp_path) is None
    assert "Error Code 1 in Builder.build_serialized_network" in caplog.text
