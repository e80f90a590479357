"""A JetPack kit under emulation. `deploy/kit/emulate.sh` prepares it and runs this."""

import csv
import io
import os
import subprocess

import pytest

from ruld.demo.simulation import simulate_life
from tests.support.daemon import RULD, Daemon, reading
from tests.support.mosquitto import Collector, Mosquitto, wait_until

SLOW = 900  # seconds


def predicted(command, table):
    printed = subprocess.run(
        [*command, "predict", table], stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    return [float(row["rul"]) for row in csv.DictReader(io.StringIO(printed))]


@pytest.mark.timeout(4 * SLOW)
def test_it_installs_and_gives_this_machines_estimates(bundle, tmp_path):
    life, root, table = simulate_life(bundle.spec, 1), tmp_path / "root", tmp_path / "life.csv"
    readings = [reading(bundle.spec, life, cycle) for cycle in range(1, len(life) + 1)]
    with table.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["engine", *readings[0]], restval="1")
        writer.writeheader()
        writer.writerows(readings)
    expected = pytest.approx(predicted(RULD, table), abs=0.101)

    with Mosquitto(tmp_path) as broker, Collector(broker, "engines/1/rul") as client:
        installer = [f"{os.environ['EMULATED_KIT']}/install.sh", "--python", os.environ["EMULATED_PYTHON"]]
        subprocess.run([*installer, "--root", root, "--broker", broker.url], check=True)
        script = "import platform, cuda.bindings.driver; print(platform.machine())"
        assert (
            subprocess.check_output([root / "opt/ruld/current/venv/bin/python", "-c", script]) == b"aarch64\n"
        )
        emulated = (root / "usr/local/bin/ruld",)
        assert predicted(emulated, table) == expected

        daemon = Daemon(tmp_path, broker).start(wait=False, launcher=emulated)
        try:
            wait_until(lambda: "state: online" in daemon.log, lambda: daemon.log, SLOW)
            for each in readings:
                client.publish("engines/1/cycle", each)
            client.wait_for("engines/1/rul", timeout=SLOW, cycle=len(life))
            assert list({each["cycle"]: each["rul"] for each in client.payloads("#")}.values()) == expected
            assert daemon.stop() == 0
        finally:
            daemon.kill()
