"""What a life's usable readings add up to: the rolling window and the life context.

The context costs O(1) a cycle. For each sensor it holds the life's own baseline (the mean of its
first readings) and, less that baseline, the running mean and means that fade with several half-lives.
They fade by cycles, not by readings, so gaps do not stretch them. Format 2 adds how far back each mean
lies, the engine's age, its mean operating condition and its attributes. A bundle with a limit adds
the time to it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ruld.model.packing import Packing
from ruld.model.spec import ModelSpec

LONGEST_GAP = 2  # times the cap; a longer gap counts as this long
FURTHEST_LIMIT = 2.5  # caps


@dataclass(frozen=True)
class Circumstances:
    """What is known of each row beside its sensors."""

    from_new: np.ndarray
    age: np.ndarray  # in cycles; since the first reading where it is not known
    age_known: np.ndarray
    conditions: np.ndarray  # (n, K)
    attributes: np.ndarray  # (n, columns)
    to_limit: np.ndarray  # (n, 1) cycles, or NaN; no column for a bundle without a limit


@dataclass(frozen=True)
class Features:
    """The network's inputs for packed rows. Windows overlap, so they are cut from a tape on demand."""

    tape: np.ndarray  # (m, channels)
    starts: np.ndarray  # (n,) where each row's window starts on the tape
    context: np.ndarray  # (n, context_size)
    seen: np.ndarray  # (n,) usable readings so far
    window: int

    def inputs(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        channels = self.tape.shape[1]
        windows = sliding_window_view(self.tape.reshape(-1), self.window * channels)
        window = windows[self.starts[rows] * channels].reshape(-1, self.window, channels)
        return {"window": window, "context": self.context[rows]}


def context_columns(spec: ModelSpec) -> dict[str, np.ndarray]:
    """Where each part lies in the context. Means go from the quickest to fade to the running one."""
    fading, sensors = len(spec.features.half_lives), len(spec.sensors)
    sizes = {"baseline": sensors, "means": (fading + 1) * sensors, "filled_in": sensors, "density": fading}
    sizes |= {"log_seen": 1, "log_span": 1, "span": 1, "from_new": 1, "share_filled_in": 1}
    if spec.features.oldest_age is not None:
        sizes |= {"lags": fading + 1, "age": 1, "age_known": 1, "conditions": len(spec.settings)}
        sizes["attributes"] = sum(len(coding.texts) or 1 for coding in spec.features.attributes)
    sizes["limit"] = 1 if spec.limit else 0
    ends = np.cumsum(list(sizes.values()))
    return dict(zip(sizes, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))


def context_size(spec: ModelSpec) -> int:
    return sum(map(len, context_columns(spec).values()))


def baseline_and_drift(spec: ModelSpec, context: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sensor's baseline, and how far its recent level lies from that."""
    sensors = len(spec.sensors)
    return context[:, :sensors], context[:, sensors : 2 * sensors]


def memory_fields(spec: ModelSpec) -> list[tuple[str, type, tuple[int, ...]]]:
    measured = len(spec.settings) + len(spec.sensors)
    return [
        ("window", np.float32, (spec.features.window - 1, measured)),
        ("sums", np.float32, (len(spec.features.half_lives) + 2, measured + 3)),
        ("seen", np.int64, ()),
        ("first_used_cycle", np.int64, ()),
        ("last_used_cycle", np.int64, ()),
    ]


def extend(
    spec: ModelSpec,
    packing: Packing,
    memory: np.ndarray,
    cycles: np.ndarray,
    channels: np.ndarray,
    filled_in: np.ndarray,
    given: Circumstances,
) -> Features:
    """Add packed rows of normalised, screened channels to their lives."""
    slots = packing.slots
    fresh = np.flatnonzero(memory["seen"][slots] == 0)  # a life's first packed row has its index
    memory["window"][slots[fresh]] = channels[fresh, None]
    memory["first_used_cycle"][slots[fresh]] = memory["last_used_cycle"][slots[fresh]] = cycles[fresh]

    seen = memory["seen"][slots][packing.life] + packing.step + 1
    memory["seen"][slots] += packing.lengths
    gaps = cycles - packing.shift(memory["last_used_cycle"], cycles)
    longest = round(LONGEST_GAP * spec.rul_cap)
    span = _span(packing, memory["first_used_cycle"], cycles, gaps - longest)
    count = len(spec.sensors)
    averaged = (channels[:, len(spec.settings) :], filled_in.mean(axis=1), span, given.conditions)
    means, weights = _means(spec, packing, memory["sums"], gaps, seen, averaged)

    sensors, cap = means[:, :, :count], spec.rul_cap
    half_lives = np.array(spec.features.half_lives)
    parts = [
        sensors[:, 0],
        (sensors[:, 1:] - sensors[:, :1]).reshape(len(cycles), -1),
        filled_in,
        weights[:, 1:-1] * (1 - 0.5 ** (1 / half_lives)),  # 1 where no cycle is missing
        np.log(seen / cap),
        np.log(span / cap),
        np.minimum(span / cap, 5),  # far past any life that suits this cap
        given.from_new,
        means[:, -2, count],
    ]
    if spec.features.oldest_age is not None:
        lags = (span[:, None] - means[:, 1:, count + 1]) / cap
        has_leapt = given.age > np.maximum(span + longest, spec.features.oldest_age)
        age = np.where(has_leapt, span, given.age)
        parts += [lags, age / cap, given.age_known, means[:, -1, count + 2 : -1], given.attributes]
    parts.append(np.fmin(given.to_limit / cap, FURTHEST_LIMIT))
    tape, starts = _lay_tape(packing, memory["window"], channels)
    return Features(tape, starts, _side_by_side(parts), seen, spec.features.window)


def _span(packing: Packing, first_cycles: np.ndarray, cycles: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """Cycles since each life's first reading, less the `excess` of its gaps.

    A network that is shown a span or an age far beyond any in its training calls a failing engine new.
    """
    span = cycles - first_cycles[packing.slots][packing.life] + 1
    for row in np.flatnonzero(excess > 0).tolist():
        span[(packing.life == packing.life[row]) & (packing.step >= packing.step[row])] -= excess[row]
        first_cycles[packing.slots[packing.life[row]]] += excess[row]
    return span


def _side_by_side(parts: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([part[:, None] if part.ndim == 1 else part for part in parts], 1, dtype=np.float32)


def _means(
    spec: ModelSpec,
    packing: Packing,
    memory: np.ndarray,
    gaps: np.ndarray,
    seen: np.ndarray,
    columns: Sequence[np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """The baseline, fading and running means of the columns, and their weights."""
    half_lives = np.array((np.inf, *spec.features.half_lives, np.inf))
    keep = np.exp2(-gaps[:, None] / half_lives).astype(np.float32)[..., None]
    add = np.repeat(_side_by_side((*columns, np.ones(len(seen))))[:, None], len(half_lives), axis=1)
    add[seen > spec.features.baseline_cycles, 0] = 0
    _, sums = packing.scan(memory, keep, add)
    return sums / sums[:, :, -1:], sums[:, :, -1]


def _lay_tape(packing: Packing, memory: np.ndarray, channels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Life after life: the rows remembered, then the new ones."""
    lives, kept = len(packing.slots), memory.shape[1]
    if len(channels) == lives:  # one row each, as is usual in the daemon
        windows = np.concatenate((memory[packing.slots], channels[:, None]), axis=1, dtype=np.float32)
        memory[packing.slots] = windows[:, 1:]
        return windows.reshape(-1, channels.shape[1]), (kept + 1) * np.arange(lives)
    remembered = np.arange(kept)
    sizes = packing.lengths + len(remembered)
    life_starts = np.cumsum(sizes) - sizes
    starts = life_starts[packing.life] + packing.step
    tape = np.empty((sizes.sum(), channels.shape[1]), np.float32)
    tape[life_starts[:, None] + remembered] = memory[packing.slots]
    tape[starts + len(remembered)] = channels
    memory[packing.slots] = tape.take((life_starts + packing.lengths)[:, None] + remembered, axis=0)
    return tape, starts
