import pytest

from ruld.web import pacing
from tests.edge.web.plant import fill, serving


@pytest.fixture(autouse=True)
def always_fresh(monkeypatch):
    monkeypatch.setattr(pacing, "OLDEST_SECONDS", 0)


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    """Shared, so only to be read."""
    with serving(tmp_path_factory.mktemp("fleet")) as plant:
        plant.sent = fill(plant)
        yield plant


@pytest.fixture
def plant(tmp_path):
    with serving(tmp_path) as plant:
        yield plant
