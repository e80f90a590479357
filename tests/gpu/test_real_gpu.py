"""For the owner of a GPU: `make test-gpu`. Without TensorRT and a GPU these fail, and say which is absent."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from click.testing import CliRunner

from ruld.commands.compile import command
from ruld.demo.simulation import simulate_life
from ruld.domain.lives import Origin
from ruld.model.backends.choice import open_backend
from ruld.model.backends.cpu import CpuBackend
from ruld.model.backends.engine_cache import read_plan, write_plan
from ruld.model.estimator import Estimator

pytestmark = pytest.mark.timeout(1800)  # a small Jetson builds slowly


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("engines")


@pytest.fixture(scope="module")
def gpu(bundle, cache):
    with closing(open_backend(bundle, "tensorrt", cache)) as backend:
        yield backend


@pytest.mark.parametrize("size", [1, 2, 3, 63, 255, 256, 257, 1000, 5])
def test_each_batch_size_gets_the_cpus_answers(size, gpu, bundle):
    random = np.random.default_rng(size)
    rows = random.integers(len(bundle.vectors.expected), size=size)
    inputs = {
        name: (values[rows] + random.normal(0, 0.1, values[rows].shape)).astype(np.float32)
        for name, values in bundle.vectors.inputs.items()
    }
    np.testing.assert_allclose(gpu.infer(inputs), CpuBackend(bundle).infer(inputs), atol=0.05, rtol=0)


@pytest.mark.parametrize("seed", range(10))
def test_a_whole_life_gets_the_cpus_estimates(seed, gpu, bundle):
    def estimates(backend):
        life, estimator = simulate_life(bundle.spec, seed), Estimator(bundle.spec, backend.infer)
        slots = np.full(len(life), estimator.open(Origin.FIRST_SEEN))
        result = estimator.advance(slots, np.arange(1, len(life) + 1), life)
        return np.stack([result.rul, result.low, result.high])

    np.testing.assert_allclose(estimates(gpu), estimates(CpuBackend(bundle)), atol=0.1001, rtol=0)


def test_the_cached_engine_opens_in_one_thread_and_serves_in_another(gpu, bundle, cache):
    (engine,) = cache.iterdir()
    built = engine.stat().st_mtime_ns
    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(open_backend, bundle, "tensorrt", cache).result()
    with closing(second):
        np.testing.assert_allclose(second.infer(bundle.vectors.inputs), bundle.vectors.expected, atol=0.05)
    np.testing.assert_allclose(gpu.infer(bundle.vectors.inputs), bundle.vectors.expected, atol=0.05)
    assert engine.stat().st_mtime_ns == built


def test_compile_replaces_an_engine_that_tensorrt_refuses(gpu, cache, capsys):
    (engine,) = cache.iterdir()
    write_plan(engine, stale := bytes(4096))
    result = CliRunner().invoke(command, ["--engine-cache", cache], catch_exceptions=False)
    assert read_plan(engine) not in (None, stale)
    with capsys.disabled():
        print(f"\n{result.stdout}")
