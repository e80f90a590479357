"""Each engine's raw samples in the journal, so that its cycles can be made again.

An engine's stream has blocks of samples as they arrived, with a checkpoint first and then now and again.
A checkpoint stands for all that is before it. It is sound unless a later block has a sample from before it.
"""

import sys
from typing import Any, NamedTuple

import numpy as np
import zstandard
from msgspec import Struct

from ruld.cycles.jobs import ROW, Carried, joined
from ruld.cycles.samples import MICROSECONDS
from ruld.domain.cycle_rule import CycleRule
from ruld.store.log import LogWriter

SAMPLES = "samples"
ROWS_WORTH_PACKING = 16


class CycleConfig(Struct, frozen=True, array_like=True):
    """All the settings that cycles depend on."""

    rule: CycleRule
    mapping: int  # a checksum of [feed.tags]


class SampleBlock(Struct, array_like=True, tag=0, gc=False, omit_defaults=True):
    rows: bytes
    tags: tuple[str, ...] = ()  # all the engine's, if it has new ones
    texts: dict[str, str] = {}  # the same


class Checkpoint(Struct, array_like=True, tag=1):
    config: CycleConfig
    carried: Carried
    ahead: bytes  # the earlier samples that `carried` has not reached
    tags: tuple[str, ...]
    texts: dict[str, str]
    count: int  # samples so far
    written: float
    era: float = 0.0  # by our clock, when the samples' own clock was last reset


_ITEM: Any = SampleBlock | Checkpoint


class Rewound(NamedTuple):
    base: Checkpoint
    rows: np.ndarray  # all that `base.carried` has not reached, in order of arrival


class Stored(NamedTuple):
    """How an engine's stream ends."""

    checkpoint: Checkpoint | None
    tags: tuple[str, ...]
    texts: dict[str, str]
    rows: np.ndarray  # since the checkpoint


def pack(rows: np.ndarray) -> bytes:
    """Times as steps, and like bytes side by side, which is what compresses. The first byte says if so."""
    if len(rows) < ROWS_WORTH_PACKING:
        return b"\0" + rows.tobytes()
    steps = rows.copy()
    steps["time"][1:] -= rows["time"][:-1]
    return b"\1" + zstandard.compress(steps.view(np.uint8).reshape(len(rows), -1).T.tobytes(), 1)


def unpack(packed: bytes) -> np.ndarray:
    if not packed[0]:
        return np.frombuffer(packed[1:], ROW)
    columns = np.frombuffer(zstandard.decompress(packed[1:]), np.uint8).reshape(ROW.itemsize, -1)
    rows = columns.T.copy().view(ROW)[:, 0]
    rows["time"] = rows["time"].cumsum()
    return rows


class SampleLog:
    def __init__(self, journal: LogWriter) -> None:
        self._journal = journal

    def engines(self) -> list[str]:
        return self._journal.names(SAMPLES)

    def is_listed(self, engine: str) -> bool:
        """Whether it has readings, and has been neither forgotten nor renamed."""
        return self._journal.latest(engine) is not None

    def last_cycle(self, engine: str, before: float) -> int:
        """The number of its newest reading, from whatever source, if that is from before this time."""
        latest = self._journal.latest(engine)
        is_earlier = latest is not None and (latest.seen or 0) * MICROSECONDS <= before
        return max(latest.estimate.cycle, 0) if latest and latest.estimate and is_earlier else 0

    def append(self, engine: str, item: SampleBlock | Checkpoint) -> None:
        self._journal.append(engine, SAMPLES, item)

    def forget(self, engine: str) -> None:
        self._journal.set_aside(engine, SAMPLES)
        self._journal.rewrite(engine, SAMPLES, [])

    def newest(self, engine: str) -> Stored | None:
        tags: tuple[str, ...] = ()
        texts: dict[str, str] = {}
        blocks: list[np.ndarray] = []
        checkpoint = None
        for item in self._journal.read_back(engine, SAMPLES, _ITEM):
            tags, texts = tags or item.tags, texts or item.texts
            blocks.append(unpack(item.ahead if isinstance(item, Checkpoint) else item.rows))
            if isinstance(item, Checkpoint):
                checkpoint = item
                break
        return Stored(checkpoint, tags, texts, joined(blocks[::-1])) if blocks else None

    def times(self, engine: str) -> np.ndarray:
        """Of all its samples."""
        items = self._journal.read(engine, SAMPLES, _ITEM)
        return joined([unpack(each.ahead if isinstance(each, Checkpoint) else each.rows) for each in items])[
            "time"
        ]

    def rewind(self, engine: str, time: float, config: CycleConfig | None, without: int = 0) -> Rewound:
        """From the last sound checkpoint of this config up to `time`, or else from the oldest.

        It leaves out the last `without` samples to arrive.
        """
        blocks: list[np.ndarray] = []
        earliest, seen, base, reach = 2**62, 0, None, 0
        blank = CycleConfig(CycleRule(), 0)  # for a stream that an upgrade began
        oldest = Checkpoint(config or blank, Carried(), pack(joined([])), (), {}, 0, 0), sys.maxsize
        for item in self._journal.read_back(engine, SAMPLES, _ITEM):
            if isinstance(item, SampleBlock):
                blocks.append(unpack(item.rows))
                continue
            earliest, seen = joined(blocks[seen:])["time"].min(initial=earliest), len(blocks)
            oldest = item, len(blocks)
            if item.carried.until <= earliest:
                base, reach = oldest
                if item.config == config and item.carried.until <= time:
                    break
        base, reach = (base, reach) if base else oldest
        rows = joined([unpack(base.ahead), *blocks[:reach][::-1]])[: -without or None]
        return Rewound(base, rows[rows["time"] >= base.carried.until])

    def prune(self, engine: str, written: float, count: int) -> None:
        """Drop what is before the last checkpoint that is this old, or has no more than this count."""
        dropped = 0
        for place, item in enumerate(self._journal.read(engine, SAMPLES, _ITEM)):
            if isinstance(item, Checkpoint):
                if item.written > written and item.count > count:
                    break
                dropped = place
        if dropped:
            self._journal.drop(engine, SAMPLES, dropped)
