import shutil

import msgspec
import numpy as np
import pytest

from ruld.model.bundle import ONNX, WEIGHTS, TestVectors, load_bundle, write_bundle
from tests.support.daemon import reading, undisturbed

TestVectors.__test__ = False


def variant(bundle, folder, spec=None, vectors=None):
    weights = (bundle.path / WEIGHTS).read_bytes()
    write_bundle(folder, "next", spec or bundle.spec, bundle.onnx, weights, vectors or bundle.vectors, {})
    return load_bundle(folder)


@pytest.fixture
def retuned(bundle, tmp_path):
    """The same network under other normalisation tables, so that its answers differ."""
    regimes = bundle.spec.regimes
    wider = msgspec.structs.replace(regimes, deviations=regimes.deviations * 1.5)
    return variant(bundle, tmp_path / "retuned", msgspec.structs.replace(bundle.spec, regimes=wider))


def answers(rig, bundle):
    readings = (reading(rig.spec, rig.life, cycle) for cycle in range(1, len(rig.life) + 1))
    messages = (("engines/1/cycle", msgspec.json.encode(each)) for each in readings)
    output = undisturbed(bundle, rig.folder / f"reference-{bundle.name}", messages)
    return {payload["cycle"]: payload["rul"] for topic, payload in output if topic.endswith("/rul")}


def use(daemon, model):
    """With "auto", the new model would serve at once, on the CPU."""
    daemon.config_path.write_text(f'model = "{model}"\nbackend = "tensorrt"')
    daemon.reload()


def test_the_old_model_serves_during_the_build_then_lives_are_rebuilt_and_rollback_is_the_same(
    rig, bundle, retuned
):
    right = {each.name: answers(rig, each) for each in (bundle, retuned)}
    late = len(rig.life) - 40
    assert abs(right[bundle.name][late] - right[retuned.name][late]) > 1
    broker, built = rig.broker(), rig.folder / "built"
    client = rig.client(broker)
    daemon = rig.daemon(broker, config='backend = "tensorrt"', env={"FAULT_DIR": str(rig.folder)})
    built.touch()
    daemon.start(launcher=rig.launcher("gpu"))
    rig.round_trip(client, "1", *range(1, late))

    use(daemon, retuned.path)
    daemon.wait_for_log("building", count=2)
    assert rig.round_trip(client, "1", late)[0]["model"] == bundle.name
    built.touch()
    client.wait_for("engines/1/rul", cycle=late, model=retuned.name)
    client.wait_for(daemon.status_topic, state="online", model=retuned.name)
    assert f'model="{retuned.name}"' in daemon.metrics()

    built.touch()
    use(daemon, bundle.path)
    rig.round_trip(client, "1", *range(late + 1, len(rig.life) + 1))
    client.wait_for("engines/1/rul", cycle=len(rig.life), model=bundle.name)
    for estimate in client.payloads("engines/1/rul"):
        assert estimate["rul"] == pytest.approx(right[estimate["model"]][estimate["cycle"]], abs=0.101)


def test_a_bad_bundle_or_config_leaves_the_old_model_serving_and_says_so(rig, bundle):
    damaged = shutil.copytree(bundle.path, rig.folder / "damaged")
    (damaged / ONNX).write_bytes(bundle.onnx[:-10])
    wrong = TestVectors(bundle.vectors.inputs, bundle.vectors.expected + np.float32(5))
    unverified = variant(bundle, rig.folder / "unverified", vectors=wrong).path
    broker = rig.broker()
    client, daemon = rig.client(broker), rig.daemon(broker).start()

    mistakes = {
        f'model = "{damaged}"': ONNX,
        f'model = "{unverified}"': "test vectors",
        "modle = 'x'": "modle: unknown key",
        "[alerts]\nwarning = 1\ncritical = 50": "alerts.critical",
    }
    for count, (config, cause) in enumerate(mistakes.items(), start=1):
        daemon.config_path.write_text(config)
        daemon.reload()
        status = client.wait_for(daemon.status_topic, count + 1)[-1]
        assert (status["state"], status["model"]) == ("online", bundle.name)
        assert cause in status["reload_error"]
        assert rig.round_trip(client, "1", count)[0]["model"] == bundle.name
    assert "ruld_reload_failed 1" in daemon.metrics()
    assert "Traceback" not in daemon.log

    daemon.config_path.write_text("keepalive_seconds = 9")
    daemon.reload()
    client.wait_for(daemon.status_topic, 2, reload_error=None)
    assert "a change to keepalive_seconds takes effect only at a restart" in daemon.log
