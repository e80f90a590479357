"""The TensorRT back end on a simulated GPU: its answers, its resources, and each call failing in turn."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from ruld.errors import BackendError
from ruld.model.backends.choice import open_backend
from ruld.model.backends.cpu import CpuBackend
from ruld.model.backends.trt_build import MAX_BATCH

RELEASES = ("cuMemFree", "cuMemFreeHost", "cuStreamDestroy", "cuDevicePrimaryCtxRelease")


def batch(bundle, size, first=0):
    rows = (np.arange(size) + first) % len(bundle.vectors.expected)
    inputs = {name: values[rows] for name, values in bundle.vectors.inputs.items()}
    return inputs, bundle.vectors.expected[rows]


def assert_answers(backend, bundle, size, first=0):
    inputs, expected = batch(bundle, size, first)
    np.testing.assert_allclose(backend.infer(inputs), expected, atol=0.01)


def test_any_batch_size_gets_the_cpus_answers_from_the_same_buffers(gpu, bundle, tmp_path):
    cpu = CpuBackend(bundle)
    with closing(open_backend(bundle, "auto", tmp_path)) as backend:
        gpu.faults.calls.clear()
        batches = [batch(bundle, size, size)[0] for size in (1, 5, 5, MAX_BATCH, MAX_BATCH + 1, 600, 1)]
        answers = [backend.infer(inputs) for inputs in batches]
        assert (backend.name, backend.fallback_reason) == ("tensorrt", None)
        assert not [call for call in gpu.faults.calls if "Alloc" in call]
    for inputs, answer in zip(batches, answers, strict=True):  # each outlives later calls, and the GPU
        np.testing.assert_allclose(answer, cpu.infer(inputs), atol=0.01)


def test_tf32_is_off(gpu, bundle, tmp_path):
    open_backend(bundle, "tensorrt", tmp_path).close()
    assert gpu.builds[0].flags == set()


def test_close_frees_everything_once_and_in_order(gpu, bundle, tmp_path):
    backend = open_backend(bundle, "tensorrt", tmp_path)
    assert gpu.driver.held > 0
    backend.close()
    backend.close()
    assert gpu.driver.held == 0
    assert gpu.freed == ["IExecutionContext", "ICudaEngine", "Runtime"]
    with pytest.raises(BackendError, match="closed"):
        assert_answers(backend, bundle, 1)


def test_one_thread_opens_another_serves_and_a_third_closes(gpu, bundle, tmp_path):
    def in_new_thread(function, *arguments):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(function, *arguments).result()

    backend = in_new_thread(open_backend, bundle, "tensorrt", tmp_path)
    in_new_thread(assert_answers, backend, bundle, 3)
    in_new_thread(backend.close)
    assert gpu.driver.held == 0


def test_an_old_model_serves_on_while_a_new_one_opens_and_closes(gpu, bundle, tmp_path):
    with closing(open_backend(bundle, "tensorrt", tmp_path)) as old:
        open_backend(bundle, "tensorrt", tmp_path / "other").close()
        assert_answers(old, bundle, 4)


def test_an_input_that_numpy_would_broadcast_is_refused(gpu, bundle, tmp_path):
    inputs, _ = batch(bundle, 4)
    with pytest.raises(BackendError, match="input context has shape"):
        open_backend(bundle, "tensorrt", tmp_path).infer({**inputs, "context": inputs["context"][:1]})


@pytest.mark.parametrize("how", ["status", "raise"])
def test_each_call_of_a_start_failing_in_turn(how, new_gpu, bundle, tmp_path):
    gpu = new_gpu()
    backend = open_backend(bundle, "tensorrt", tmp_path / "trial")
    calls = list(gpu.faults.calls)
    backend.close()
    assert len(calls) > 100

    for index, call in enumerate(calls):
        gpu, cache = new_gpu(), tmp_path / str(index)
        gpu.faults.fail_call(index, how)
        if call in RELEASES:  # that leaks a little, and is no reason to do without the GPU
            open_backend(bundle, "tensorrt", cache).close()
            continue
        with pytest.raises(BackendError, match=r"factory function|" + call.rpartition(".")[2]):
            open_backend(bundle, "tensorrt", cache)
        assert gpu.driver.held == 0, call
        assert not list(cache.glob("*.engine")), call

        if index == calls.index(call):
            new_gpu().faults.fail_call(index, how)
            backend = open_backend(bundle, "auto", cache / "other")
            assert backend.name == "cpu"
            assert backend.fallback_reason


@pytest.mark.parametrize("how", ["status", "raise"])
@pytest.mark.parametrize("choice", ["auto", "tensorrt"])
def test_each_call_of_a_run_failing_in_turn(choice, how, new_gpu, bundle, tmp_path):
    def serving():
        gpu, backend = new_gpu(), open_backend(bundle, choice, tmp_path)
        assert_answers(backend, bundle, 3)  # leaves a plausible, wrong answer in the buffers
        gpu.faults.calls.clear()
        return gpu, backend

    gpu, backend = serving()
    assert_answers(backend, bundle, MAX_BATCH + 2, first=9)
    calls = list(gpu.faults.calls)
    assert calls.count("IExecutionContext.execute_async_v3") == 2

    for index, call in enumerate(calls):
        gpu, backend = serving()
        gpu.faults.fail_call(index, how)
        if choice == "auto":
            assert_answers(backend, bundle, MAX_BATCH + 2, first=9)
            assert backend.name == "cpu"
            assert call.rpartition(".")[2] in backend.fallback_reason
        else:
            for _ in range(2):
                with pytest.raises(BackendError):
                    backend.infer(batch(bundle, MAX_BATCH + 2, first=9)[0])
        assert gpu.driver.held == 0, call


@pytest.mark.parametrize("call", ["execute_async_v3", "cuMemcpyDtoHAsync", "cuStreamSynchronize"])
def test_a_call_that_claims_success_and_does_nothing_passes_on_no_old_answer(call, gpu, bundle, tmp_path):
    backend = open_backend(bundle, "auto", tmp_path)
    assert_answers(backend, bundle, 3)
    gpu.faults.fail_always(call, "silent")
    assert_answers(backend, bundle, 3, first=9)
    assert "unwritten" in backend.fallback_reason


def test_a_gpu_that_refuses_even_clean_up_is_left_for_the_cpu(gpu, bundle, tmp_path, caplog):
    backend = open_backend(bundle, "auto", tmp_path)
    gpu.faults.plan = lambda name, index: "status"
    assert_answers(backend, bundle, 3)
    assert "running on the CPU" in caplog.text
    backend.close()


def test_without_tensorrt_auto_says_why_and_tensorrt_fails(monkeypatch, bundle, tmp_path):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    backend = open_backend(bundle, "auto", tmp_path)
    assert (backend.name, backend.fallback_reason) == ("cpu", "TensorRT is not installed")
    assert_answers(backend, bundle, 2)
    with pytest.raises(BackendError, match="TensorRT is not installed"):
        open_backend(bundle, "tensorrt", tmp_path)


@pytest.mark.parametrize(
    ("source", "reason"),
    [("raise OSError('libnvdla_compiler.so: cannot open')", "libnvdla_compiler.so"), ("", "not a working")],
)
def test_a_broken_tensorrt_is_named(source, reason, gpu, monkeypatch, bundle, tmp_path):
    (tmp_path / "tensorrt.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    del sys.modules["tensorrt"]
    assert reason in open_backend(bundle, "auto", tmp_path).fallback_reason


def test_the_cpu_by_choice_never_touches_the_gpu(gpu, bundle, tmp_path):
    backend = open_backend(bundle, "cpu", tmp_path)
    assert (backend.name, backend.fallback_reason, gpu.faults.calls) == ("cpu", None, [])
