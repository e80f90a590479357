import pytest

from tests.simulator.plant import nasa_lives
from tests.support.stream import Stream, shipped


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


@pytest.fixture(scope="module")
def failing(cmapss):
    lives = nasa_lives(cmapss / "train_FD001.txt")
    return [
        [
            {"cycle": cycle, **dict(zip(shipped()[0].spec.channels, row, strict=True))}
            for cycle, row in enumerate(life[:-10].tolist(), 1)
        ]
        for life in lives[:10]
    ]


@pytest.fixture
def gateway(open_stream):
    return lambda **options: open_stream(infer=shipped()[1], **options)
