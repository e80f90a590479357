import pytest

from tests.support.stream import Stream


@pytest.fixture
def open_stream(tmp_path):
    streams = []

    def opened(**options):
        streams.append(Stream(tmp_path / f"state-{len(streams)}", **options))
        return streams[-1]

    yield opened
    for stream in streams:
        stream.journal.close()


@pytest.fixture
def stream(open_stream):
    return open_stream()
