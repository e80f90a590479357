import pytest

from tests.support.kinds import put


@pytest.fixture
def plant(tmp_path):
    put(tmp_path / "models" / "pump", "flow", ["P1", "1"])
    put(tmp_path / "models" / "old pump", "flow", ["P2"])
    put(tmp_path / "models" / "fan", "air", ["F1", "1"])
    put(tmp_path / "models" / "fan" / "components" / "belt", "air")
    return tmp_path / "models"
