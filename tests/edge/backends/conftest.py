import os

import pytest

from tests.support.nvidia.fake_tensorrt import FakeGpu


@pytest.fixture
def new_gpu(monkeypatch):
    return lambda: FakeGpu().install(monkeypatch.setitem)


@pytest.fixture
def gpu(new_gpu):
    return new_gpu()


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("RULD_", "CREDENTIALS_DIRECTORY"))]:
        monkeypatch.delenv(name)
