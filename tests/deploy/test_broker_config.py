"""The shipped Mosquitto config, on a real Mosquitto."""

import shutil
from pathlib import Path

import pytest

from tests.support.mosquitto import Collector, Mosquitto, wait_until

CONFIG = Path(__file__).resolve().parents[2] / "deploy/mosquitto/ruld.conf"
BACKLOG = 3000


@pytest.mark.parametrize(("shipped", "kept"), [(True, BACKLOG), (False, 1000)])
def test_a_backlog_outlasts_a_restart_only_with_the_shipped_config(shipped, kept, tmp_path):
    (tmp_path / "conf.d").mkdir()
    if shipped:
        shutil.copy(CONFIG, tmp_path / "conf.d")
    # As Debian and Ubuntu include it, but the default's side is given persistence.
    lines = [f"include_dir {tmp_path / 'conf.d'}", *([] if shipped else ["persistence true"])]
    with Mosquitto(tmp_path, *lines) as broker:
        absent = Collector(broker, "backlog")
        absent.close()
        with Collector(broker) as publisher:
            for number in range(BACKLOG):
                publisher.publish("backlog", number)
            publisher.flush()
        broker.restart()

        absent.client.reconnect()
        absent.client.loop_start()
        with absent:
            wait_until(lambda: len(absent.messages) >= kept)
            absent.publish("backlog", -1)
            wait_until(lambda: absent.messages[-1][1] == b"-1")
    assert absent.payloads("backlog") == [*range(kept), -1]
