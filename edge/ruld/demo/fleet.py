"""The demo's engines: simulated or recorded lives, played a cycle at a time in a few lanes."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, cycle
from pathlib import Path

import msgspec
import numpy as np

from ruld.demo.simulation import simulate_life
from ruld.domain.estimates import Estimate
from ruld.model.spec import ModelSpec
from ruld.tables import Layout, read_history
from ruld.tables.addressing import require_topic_ids
from ruld.wire.topics import Topics

LANES = 10
# How far through its life each lane's first engine is, so that all stages are on show from the start.
HEAD_STARTS = (0.55, 0.1, 0.8, 0.35, 0.7, 0.0, 0.88, 0.45, 0.25, 0.63)
LONGEST_HEAD_START = 250  # cycles

Message = tuple[str, bytes]


@dataclass(frozen=True)
class Playback:
    engine: str
    life: int
    cycles: np.ndarray
    channels: tuple[str, ...]
    values: np.ndarray
    failure_cycle: int | None


def simulated_lanes(spec: ModelSpec) -> list[Iterator[Playback]]:
    """Each engine runs to failure, and starts again."""
    attributes = [coding.texts[0] if coding.texts else coding.centre for coding in spec.features.attributes]

    def lives(lane: int) -> Iterator[Playback]:
        for life in count(1):
            measured = simulate_life(spec, seed=life * LANES + lane).round(4)
            values = np.hstack((measured, np.tile(attributes, (len(measured), 1))))
            failure = len(values) if spec.asks_graph else None  # or the bundle has never seen one to imitate
            cycles = np.arange(1, len(values) + 1)
            yield Playback(f"sim-{lane + 1:02}", life, cycles, spec.channels, values, failure)

    return [lives(lane) for lane in range(LANES)]


def recorded_lanes(path: Path, layout: Layout, spec: ModelSpec) -> list[Iterator[Playback]]:
    """Each engine makes way for another when its rows run out."""
    history = read_history([path], layout, spec)
    require_topic_ids(history)
    left_at_end = _nasa_truth(path)
    engines: dict[str, list[Playback]] = defaultdict(list)
    for life in history.lives:
        if not len(life.cycles):
            continue
        runs = engines[life.engine]
        failure = life.failure_cycle
        if failure is None and life.engine in left_at_end:
            failure = int(life.cycles[-1]) + left_at_end[life.engine]
        runs.append(Playback(life.engine, len(runs) + 1, life.cycles, history.channels, life.values, failure))
    waiting = iter(engines.values())
    return [chain.from_iterable(waiting) for _ in range(LANES)]


def _nasa_truth(path: Path) -> dict[str, int]:
    """Line N of RUL_FD001.txt is what engine N of test_FD001.txt had left."""
    answers = path.with_name(path.name.replace("test", "RUL", 1))
    if not re.fullmatch(r"test_FD00\d\.txt", path.name) or not answers.is_file():
        return {}
    lines = answers.read_bytes().split()
    return {str(number): int(left) for number, left in enumerate(lines, start=1) if left.isdigit()}


class Player:
    def __init__(self, lanes: Sequence[Iterator[Playback]]) -> None:
        self._topics = Topics()
        self._failures: dict[tuple[str, int], int | None] = {}
        self._newest: dict[str, tuple[int, int]] = {}  # the life and cycle last played
        self._lanes = [self._play(runs, share) for runs, share in zip(lanes, cycle(HEAD_STARTS))]

    def next_cycle(self) -> list[Message]:
        """Empty once every lane has finished."""
        return [message for lane in self._lanes for message in next(lane, ())]

    def truth(self, estimate: Estimate) -> int | None:
        failure = self._failures.get((estimate.engine, estimate.life))
        return None if failure is None else max(failure - estimate.cycle, 0)

    def is_answered(self, estimates: Iterable[Estimate | None]) -> bool:
        """Whether these are the estimates of the newest readings."""
        return {each.engine: (each.life, each.cycle) for each in estimates if each} == self._newest

    def _play(self, runs: Iterator[Playback], head_start: float) -> Iterator[list[Message]]:
        previous = None
        opening: list[Message]
        for run in runs:
            self._failures[run.engine, run.life] = run.failure_cycle
            if previous:
                opening, at_once = self._ending(previous, run), 1
            else:
                opening, at_once = [], min(int(head_start * len(run.cycles)), LONGEST_HEAD_START) + 1
            yield [*opening, self._readings(run, slice(at_once))]
            for row in range(at_once, len(run.cycles)):
                yield [self._readings(run, slice(row, row + 1))]
            previous = run

    def _readings(self, run: Playback, rows: slice) -> Message:
        readings = [  # msgspec writes NaN as null
            {"cycle": number, **dict(zip(run.channels, values, strict=True))}
            for number, values in zip(run.cycles[rows].tolist(), run.values[rows].tolist(), strict=True)
        ]
        self._newest[run.engine] = run.life, int(run.cycles[rows][-1])
        payload = readings if len(readings) > 1 else readings[0]
        return self._topics.of("cycle", run.engine), msgspec.json.encode(payload)

    def _ending(self, run: Playback, following: Playback) -> list[Message]:
        del self._newest[run.engine]
        topic, last = self._topics.of("event", run.engine), int(run.cycles[-1])
        kinds = ["failure"] if run.failure_cycle == last else []
        kinds.append("overhaul" if following.engine == run.engine else "retire")
        # The id tells apart two lives of equal length.
        events = ({"event": kind, "cycle": last, "id": f"{kind}-{run.life}"} for kind in kinds)
        return [(topic, msgspec.json.encode(event)) for event in events]
