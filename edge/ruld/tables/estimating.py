"""Estimates for whole lives, through the daemon's estimator."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ruld.model.estimates import Estimates
from ruld.model.estimator import Estimator
from ruld.tables.history import Life

NO_TIME = np.full(1, np.nan)
GROUP_LIVES = 64  # the feature step is quickest on some dozens of cycles of some dozens of lives

Stretch = tuple[int, slice]  # a life's place in its group, and some of its rows


def estimate_lives(lives: Sequence[Life], estimator: Estimator, expected: bool = False) -> Estimates:
    """One estimate for each row, life after life. A machine's lives must be given in order."""
    parts = [_estimate(group, estimator, expected) for group in in_groups(lives)]
    nothing = np.zeros(0, np.int64)
    return Estimates.join(
        parts or [estimator.advance(nothing, nothing, np.zeros((0, len(estimator.spec.channels))))]
    )


def in_groups(lives: Sequence[Life]) -> list[Sequence[Life]]:
    """No machine's lives are parted, since a later one may go on from an earlier one."""
    last = {(life.source, life.engine): at for at, life in enumerate(lives)}
    groups, start, reach = [], 0, 0
    for at, life in enumerate(lives):
        reach = max(reach, last[life.source, life.engine])
        if at == reach and (at + 1 - start >= GROUP_LIVES or at + 1 == len(lives)):
            groups.append(lives[start : at + 1])
            start = at + 1
    return groups


def joined(lives: Sequence[Life], parts: Sequence[np.ndarray | None], absent: np.ndarray) -> np.ndarray:
    """Each life's part, with `absent` for each row of a life that has none."""
    pairs = zip(lives, parts, strict=True)
    return np.concatenate(
        [absent.repeat(len(life.cycles), 0) if part is None else part for life, part in pairs]
    )


def _estimate(lives: Sequence[Life], estimator: Estimator, expected: bool) -> Estimates:
    slots: dict[int, int] = {}  # of each life
    latest: dict[tuple[str, str], int] = {}  # of each machine
    starts, parts, rows = np.cumsum([0, *(len(life.cycles) for life in lives)]), [], []
    try:
        for turn in _turns(lives, estimator.spans_lives):
            for at, _ in turn:
                life, machine = lives[at], (lives[at].source, lives[at].engine)
                if at in slots:
                    estimator.accept(slots[at])
                else:
                    after = latest.get(machine) if estimator.spans_lives else None
                    opened = estimator.open(life.origin, life.replacements, engine=life.engine, after=after)
                    slots[at] = latest[machine] = opened
            parts.append(_advance(estimator, [(slots[at], lives[at], some) for at, some in turn], expected))
            rows += [np.arange(starts[at], starts[at + 1])[some] for at, some in turn]
    finally:
        for slot in slots.values():
            estimator.close(slot)
    return Estimates.join(parts).take(np.argsort(np.concatenate(rows))) if parts[1:] else parts[0]


def _turns(lives: Sequence[Life], chained: bool) -> list[list[Stretch]]:
    """Each turn has at most one stretch of a machine. A stretch ends with its life, or at an `accept`."""
    turns: dict[int, list[Stretch]] = defaultdict(list)
    taken: dict[object, int] = defaultdict(int)
    for at, life in enumerate(lives):
        accepted = sorted(event.cycle for event in life.events if event.kind == "accept")
        edges = [0, *np.searchsorted(life.cycles, accepted).tolist(), len(life.cycles)]
        chain = (life.source, life.engine) if chained else at
        for start, stop in pairwise(edges):
            turns[taken[chain]].append((at, slice(start, stop)))
            taken[chain] += 1
    return list(turns.values())


def _advance(estimator: Estimator, stretches: Sequence[tuple[int, Life, slice]], expected: bool) -> Estimates:
    def gathered(name: str, absent: np.ndarray) -> np.ndarray | None:
        arrays = [getattr(life, name) for _, life, _ in stretches]
        if all(array is None for array in arrays):
            return None
        parts = [
            absent.repeat(some.stop - some.start, 0) if array is None else array[some]
            for array, (_, _, some) in zip(arrays, stretches, strict=True)
        ]
        return np.concatenate(parts)

    slots = np.concatenate([np.full(some.stop - some.start, slot) for slot, _, some in stretches])
    cycles = np.concatenate([life.cycles[some] for _, life, some in stretches])
    parts = [life.values[some] for _, life, some in stretches]
    values = np.concatenate(parts) if parts[1:] else parts[0]
    times, held = gathered("stated_times", NO_TIME), gathered("held", np.zeros((1, values.shape[1]), bool))
    return estimator.advance(slots, cycles, values, times=times, held=held, expected=expected)
