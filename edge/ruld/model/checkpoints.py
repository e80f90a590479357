"""A slot's state as bytes: its fixed-size record, then what it knows of replaced sensors."""

from collections import deque

import msgspec
import numpy as np

from ruld.model.replacement import Releveller
from ruld.model.spec import ModelSpec


class _Relevelling(msgspec.Struct, array_like=True):
    since: int
    due: list[tuple[int, int]]
    before: dict[int, list[float]]
    first: dict[int, list[float]]
    after: dict[int, list[float]]
    offsets: list[float]
    last_raw: list[float]


def dump_releveller(releveller: Releveller) -> bytes:
    state = _Relevelling(
        releveller.since,
        list(releveller._due),
        {sensor: list(misfits) for sensor, misfits in releveller._before.items()},
        releveller._first,
        releveller._after,
        releveller._offsets.tolist(),
        releveller._last_raw.tolist(),
    )
    return msgspec.msgpack.encode(state, enc_hook=np.generic.item)


def load_releveller(spec: ModelSpec, data: bytes) -> Releveller:
    state = msgspec.msgpack.decode(data, type=_Relevelling)
    releveller = Releveller(spec, [(sensor, state.since) for sensor in state.before])
    releveller._due = deque(state.due)
    for sensor, misfits in state.before.items():
        releveller._before[sensor].extend(misfits)
    releveller._first, releveller._after = state.first, state.after
    releveller._offsets, releveller._last_raw = np.array(state.offsets), np.array(state.last_raw)
    return releveller
