"""What a life's usable readings add up to: the rolling window and the life context.

The context costs O(1) a cycle. For each sensor it holds the life's own baseline (the mean of its
first readings) and, less that baseline, the running mean and means that fade with several half-lives.
They fade by cycles, not by readings, so gaps do not stretch them. It never holds the raw counter.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ruld.model.packing import Packing
from ruld.model.spec import ModelSpec

SCALARS = 5  # in the context, beside the figures for each sensor and each half-life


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


def context_size(spec: ModelSpec) -> int:
    fading = len(spec.features.half_lives)
    return (fading + 3) * len(spec.sensors) + fading + SCALARS


def baseline_and_drift(spec: ModelSpec, context: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sensor's baseline, and how far its recent level lies from that."""
    sensors = len(spec.sensors)
    return context[:, :sensors], context[:, sensors : 2 * sensors]


def memory_fields(spec: ModelSpec) -> list[tuple[str, type, tuple[int, ...]]]:
    return [
        ("window", np.float32, (spec.features.window - 1, len(spec.channels))),
        ("sums", np.float32, (len(spec.features.half_lives) + 2, len(spec.sensors) + 2)),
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
    from_new: np.ndarray,
) -> Features:
    """Add packed rows of normalised, screened channels to their lives."""
    slots = packing.slots
    fresh = np.flatnonzero(memory["seen"][slots] == 0)  # a life's first packed row has its index
    memory["window"][slots[fresh]] = channels[fresh, None]
    memory["first_used_cycle"][slots[fresh]] = memory["last_used_cycle"][slots[fresh]] = cycles[fresh]

    seen = memory["seen"][slots][packing.life] + packing.step + 1
    memory["seen"][slots] += packing.lengths
    span = cycles - memory["first_used_cycle"][slots][packing.life] + 1
    gaps = cycles - packing.shift(memory["last_used_cycle"], cycles)
    means, weights = _means(spec, packing, memory["sums"], gaps, seen, channels, filled_in)

    sensors = means[:, :, :-1]
    half_lives = np.array(spec.features.half_lives)
    scalars = (
        np.log(seen / spec.rul_cap),
        np.log(span / spec.rul_cap),
        np.minimum(span / spec.rul_cap, 5),  # far past any life that suits this cap
        from_new,
        means[:, -2, -1],  # the share of values filled in, over the longest half-life
    )
    context = np.concatenate(
        (
            sensors[:, 0],
            (sensors[:, 1:] - sensors[:, :1]).reshape(len(cycles), -1),
            filled_in,
            weights[:, 1:-1] * (1 - 0.5 ** (1 / half_lives)),  # 1 where no cycle is missing
            np.stack(scalars, axis=1),
        ),
        axis=1,
        dtype=np.float32,
    )
    tape, starts = _lay_tape(packing, memory["window"], channels)
    return Features(tape, starts, context, seen, spec.features.window)


def _means(
    spec: ModelSpec,
    packing: Packing,
    memory: np.ndarray,
    gaps: np.ndarray,
    seen: np.ndarray,
    channels: np.ndarray,
    filled_in: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The baseline, fading and running means of the sensors and the filled-in share, and their weights."""
    half_lives = np.array((np.inf, *spec.features.half_lives, np.inf))
    keep = np.exp2(-gaps[:, None] / half_lives).astype(np.float32)[..., None]
    row = np.ones((len(seen), memory.shape[2]), np.float32)
    row[:, :-2] = channels[:, len(spec.settings) :]
    row[:, -2] = filled_in.mean(axis=1)
    add = np.repeat(row[:, None], len(half_lives), axis=1)
    add[seen > spec.features.baseline_cycles, 0] = 0
    _, sums = packing.scan(memory, keep, add)
    return sums[:, :, :-1] / sums[:, :, -1:], sums[:, :, -1]


def _lay_tape(packing: Packing, memory: np.ndarray, channels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Life after life: the rows remembered, then the new ones."""
    remembered = np.arange(memory.shape[1])
    sizes = packing.lengths + len(remembered)
    life_starts = np.cumsum(sizes) - sizes
    starts = life_starts[packing.life] + packing.step
    tape = np.empty((sizes.sum(), channels.shape[1]), np.float32)
    tape[life_starts[:, None] + remembered] = memory[packing.slots]
    tape[starts + len(remembered)] = channels
    memory[packing.slots] = tape.take((life_starts + packing.lengths)[:, None] + remembered, axis=0)
    return tape, starts
