"""The shipped Mosquitto config, on a real Mosquitto."""

import shutil
from pathlib import Path

import pytest

from tests.support.mosquitto import Mosquitto, kept_for_an_absent_client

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
        assert kept_for_an_absent_client(broker, BACKLOG, broker.restart) == [*range(kept)]
