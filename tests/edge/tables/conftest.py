import pytest

from ruld.tables import Layout, read_history


@pytest.fixture
def read(tmp_path):
    """Reads text or bytes as a file, for training unless given a spec."""

    def read(content, spec=None, name="fleet.csv", labels=False, **layout):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_history([path], Layout(**layout), spec, labels)

    return read
