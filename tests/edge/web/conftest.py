import pytest

from ruld.views import pacing, track_keeper
from ruld.web import context
from tests.edge.web.plant import fill, serving
from tests.support.mosquitto import PATIENCE, wait_until


@pytest.fixture(autouse=True)
def always_fresh(monkeypatch):
    monkeypatch.setattr(pacing, "OLDEST_SECONDS", 0)
    monkeypatch.setattr(context, "SCORING_PATIENCE", PATIENCE)
    monkeypatch.setattr(track_keeper, "CHEAP_SECONDS", PATIENCE)


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    """Shared, so only to be read."""
    with serving(tmp_path_factory.mktemp("fleet")) as plant:
        plant.sent = fill(plant)
        wait_until(lambda: not plant.json("/api/track-record")["pending"])
        yield plant


@pytest.fixture
def plant(tmp_path):
    with serving(tmp_path) as plant:
        yield plant
