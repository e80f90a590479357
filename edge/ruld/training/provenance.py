"""What a bundle remembers of the history that it was trained on."""

import zlib
from collections.abc import Sequence

from msgspec.structs import replace

from ruld.model.spec import ModelSpec
from ruld.tables import History


def with_provenance(spec: ModelSpec, history: History) -> ModelSpec:
    return replace(
        spec,
        engine_column=history.engine_column,
        cycle_column=history.cycle_column,
        cycles=history.cycle_rule,
        layout=history.layout,
        trained_lives=tuple(sorted(fingerprints(history, spec.sensors))),
    )


def fingerprints(history: History, sensors: Sequence[str]) -> list[int]:
    """Of each life's engine and last reading. A life that has gone on since gets another."""
    columns = [history.channels.index(name) for name in sensors]
    ends = (
        " ".join((life.engine, *(f"{value:.5g}" for value in life.values[-1:, columns].flat)))
        for life in history.lives
    )
    return [zlib.crc32(end.encode()) for end in ends]
