"""A GPU that dies under the real daemon costs no reading, and puts out no wrong estimate."""

import sys

import numpy as np
import pytest

from ruld.demo.simulation import simulate_life
from ruld.domain.lives import Origin
from ruld.model.backends.cpu import CpuBackend
from ruld.model.estimator import Estimator
from tests.support.daemon import Daemon, reading
from tests.support.mosquitto import PATIENCE, Collector, Mosquitto, wait_until
from tests.support.nvidia import REPOSITORY

ON_A_GPU_THAT_DIES = """
import os, sys
from ruld.cli import main
from tests.support.nvidia.fake_tensorrt import FakeGpu

switch, gpu = sys.argv.pop(1), FakeGpu().install()
gpu.faults.plan = lambda name, _: "silent" if "execute" in name and os.path.exists(switch) else None
main()
"""


def wait_until_on_cpu(client, topic):
    """The newest status. An earlier one may be of the CPU serving while the engine was built."""
    wait_until(lambda: client.payloads(topic)[-1]["backend"] == "cpu")
    return client.payloads(topic)[-1]


@pytest.mark.parametrize("choice", ["auto", "tensorrt"])
def test_every_reading_gets_its_own_estimate(choice, bundle, tmp_path):
    life = simulate_life(bundle.spec, 0).round(4)
    half, switch = len(life) // 2, tmp_path / "dead"
    readings = [reading(bundle.spec, life, cycle) for cycle in range(1, len(life) + 1)]
    launcher = (sys.executable, "-c", ON_A_GPU_THAT_DIES, switch)
    with Mosquitto(tmp_path) as broker, Collector(broker, "engines/+/rul", "ruld/#") as client:
        daemon = Daemon(tmp_path, broker, "--backend", choice, env={"PYTHONPATH": str(REPOSITORY)})
        try:
            daemon.start(launcher=launcher)
            client.wait_for(daemon.status_topic, backend="tensorrt")
            client.publish("engines/1/cycle", readings[:half])
            client.wait_for("engines/1/rul", cycle=half)
            switch.touch()
            client.publish("engines/1/cycle", readings[half:])
            if choice == "auto":
                status = wait_until_on_cpu(client, daemon.status_topic)
                assert "unwritten" in status["fallback_reason"]
                assert "\nruld_backend_fallback 1.0" in daemon.metrics()
            else:
                assert daemon.process.wait(PATIENCE) != 0
                assert "Traceback" not in daemon.log
                switch.unlink()
                daemon.start(launcher=launcher)
            client.wait_for("engines/1/rul", cycle=len(life))
        finally:
            daemon.kill()
        published = client.payloads("engines/1/rul")

    estimator = Estimator(bundle.spec, CpuBackend(bundle).infer)
    slots = np.full(len(life), estimator.open(Origin.FIRST_SEEN))
    expected = estimator.advance(slots, np.arange(1, len(life) + 1), life).rul
    assert {estimate["cycle"] for estimate in published} == set(range(1, len(life) + 1))
    assert max(abs(estimate["rul"] - expected[estimate["cycle"] - 1]) for estimate in published) < 0.11
