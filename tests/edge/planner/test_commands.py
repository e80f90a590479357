"""demo, watch and dry-run, as real processes."""

import os
import pty
import re
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil

from ruld.demo.simulation import simulate_life
from tests.support.daemon import RULD, Daemon, reading
from tests.support.mosquitto import PATIENCE, Collector, Mosquitto, wait_until

CONFIGS = Path(__file__).parents[3] / "configs"
LINE = re.compile(r"engine (\S+): cycle (\d+), (\d+)\+? left \(\d+ to \d+\), truth (\d+), (\w+)")


def ruld(*arguments, **options):
    command = [*RULD, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=2 * PATIENCE, **options)


@contextmanager
def started(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    with subprocess.Popen([*RULD, *map(str, arguments)], **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def test_the_demo_prints_a_simulated_fleet_wearing_out_and_leaves_nothing(tmp_path):
    installed = {"RULD_STATE_DIR": str(tmp_path / "real"), "RULD_TOPICS__RUL": "elsewhere/{engine}"}
    result = ruld("demo", "--seconds", 2, env=os.environ | installed | {"TMPDIR": str(tmp_path)})
    assert result.returncode == 0, result.stderr
    assert "simulated" in result.stdout.splitlines()[0]
    assert "\x1b" not in result.stdout
    assert len(result.stderr.splitlines()) == 1
    assert re.search(r"Open its page: (http://127.0.0.1:\d+/)\n", result.stdout)[1] in result.stderr
    found = LINE.findall(result.stdout)
    assert len({engine for engine, *_ in found}) == 10 < len(found)
    assert {"ok", "critical"} <= {priority for *_, priority in found}
    left, truth = np.array([line[2:4] for line in found], float).T
    assert left[truth < 30].max() < left[truth > 125].min()
    assert not list(tmp_path.glob("[!.]*"))


def test_on_a_terminal_the_demo_draws_a_table_and_ctrl_c_cleans_up(tmp_path):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TMPDIR": str(tmp_path), "TERM": "xterm", "PYTHONIOENCODING": "utf-8"}
    with started("demo", stdout=theirs, env=environment, start_new_session=True) as demo:
        os.close(theirs)
        screen = b""
        while b"sim-10" not in screen:
            screen += os.read(ours, 65536)
        [daemon] = psutil.Process(demo.pid).children()
        os.killpg(demo.pid, signal.SIGINT)  # as a terminal does
        with suppress(OSError):  # how a terminal says that the other end has closed
            while drawn := os.read(ours, 65536):
                screen += drawn
        assert demo.wait(PATIENCE) == 0
        assert len(demo.stderr.readlines()) == 1
    os.close(ours)
    assert b"Truth" in screen
    assert b"silent" not in screen
    assert screen.rfind(b"\x1b[?25h") > screen.rfind(b"\x1b[?25l")  # the cursor is back
    assert not daemon.is_running()
    assert not list(tmp_path.glob("[!.]*"))


def test_the_daemon_does_not_outlive_a_demo_that_is_killed(tmp_path):
    with started("demo", env=os.environ | {"TMPDIR": str(tmp_path)}) as demo:
        demo.stdout.readline()
        [daemon] = psutil.Process(demo.pid).children()
        demo.kill()
    with suppress(psutil.NoSuchProcess):
        wait_until(lambda: daemon.status() == psutil.STATUS_ZOMBIE)


def test_the_demo_replays_a_table_to_its_end(tmp_path, bundle):
    rows = [
        f"{engine:03},{cycle},{100 - cycle},{','.join(map(str, values))}"
        for engine in range(1, 13)
        for cycle, values in enumerate(simulate_life(bundle.spec, engine)[:3].round(4), start=1)
    ]
    table = tmp_path / "fleet.csv"
    table.write_text("\n".join([f"engine,starts,RUL,{','.join(bundle.spec.channels)}", *rows]))
    result = ruld("demo", "--data", table, "--cycle-column", "starts")
    assert result.returncode == 0, result.stderr
    assert "simulated" not in result.stdout
    assert ("012", "3", "97") in {(line[0], line[1], line[3]) for line in LINE.findall(result.stdout)}


def test_watch_follows_a_broker_and_stops_trusting_a_daemon_that_is_lost(tmp_path, bundle):
    life = simulate_life(bundle.spec, 1)
    with (
        Mosquitto(tmp_path) as broker,
        Daemon(tmp_path, broker) as daemon,
        Collector(broker, "engines/+/rul") as client,
    ):
        client.publish("engines/017/cycle", [reading(bundle.spec, life, cycle) for cycle in range(1, 36)])
        client.wait_for("engines/017/rul", cycle=35)
        with started("watch", "--broker", broker.url) as watch:
            next(
                line
                for line in watch.stdout
                if re.fullmatch(r"engine 017: cycle 35, .* left .*, ok; .*\n", line)
            )
            daemon.kill()
            assert watch.stdout.readline() == "0 of 1 daemons online: test is lost\n"
            assert watch.stdout.readline().startswith("engine 017: cycle 35, no estimate, silent; Not heard")
            broker.stop()
            assert watch.stdout.readline() == "the broker is out of reach\n"
            watch.send_signal(signal.SIGINT)
            assert watch.communicate(timeout=PATIENCE) == ("", "")
            assert watch.returncode == 0
