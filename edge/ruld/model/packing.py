"""Runs a recurrence over many lives at once, whatever number of rows each has.

Rows are laid out step by step: every life's first row, then every second row, and so on, with the
longest life first in each step. A step is then one slice, and continues the start of the slice before.
Each life's arithmetic is the same however its rows are batched.
"""

import numpy as np


class Packing:
    def __init__(self, slots: np.ndarray) -> None:
        by_slot = np.argsort(slots, kind="stable")
        ordered = slots[by_slot]
        self._single = bool(len(slots) and (ordered[1:] != ordered[:-1]).all())
        if self._single:  # one row for each life, as is usual in the daemon
            count, self.slots, self.rows = len(slots), ordered, by_slot
            self.life = self.previous = np.arange(count)
            self.lengths, self.step = np.ones(count, np.intp), np.zeros(count, np.intp)
            self.last, self._edges = self.life + count, [0, count, 2 * count]
            return
        starts = np.flatnonzero(np.diff(ordered, prepend=-1))
        lengths = np.diff(starts, append=len(slots))
        longest_first = np.argsort(-lengths, kind="stable")
        self.lengths = lengths[longest_first]
        self.slots = ordered[starts[longest_first]]  # of each life

        lives = len(starts)
        widths = np.searchsorted(-self.lengths, -np.arange(self.lengths.max(initial=0)))
        edges = np.cumsum(np.concatenate(([0, lives], widths)))
        self.step = np.repeat(np.arange(len(widths)), widths)  # of each packed row
        self.life = np.arange(lives, lives + len(slots)) - edges[self.step + 1]
        self.rows = by_slot[starts[longest_first][self.life] + self.step]  # its place in the input

        # Indices into a trace: the lives' carried values followed by the packed rows.
        self.previous = edges[self.step] + self.life
        self.last = edges[self.lengths] + np.arange(lives)
        self._edges = edges.tolist()

    def scan(self, memory: np.ndarray, keep: np.ndarray, add: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Apply `value = value * keep + add` for each packed row, from and back into `memory[slot]`.

        Returns the trace, and its part that holds the value after each row.
        """
        lives = len(self.slots)
        trace = np.concatenate((memory[self.slots], add), dtype=memory.dtype)
        if self._single:
            after = trace[lives:]
            after += trace[:lives] * keep
            memory[self.slots] = after
            return trace, after
        # Many scans only count faults that are absent, or hold a value that each row replaces.
        edges = self._edges if keep.any() and trace.any() else []
        for before, start, stop in zip(edges, edges[1:], edges[2:], strict=False):
            step = trace[start:stop]
            step += trace[before : before + stop - start] * keep[start - lives : stop - lives]
        memory[self.slots] = trace[self.last]
        return trace, trace[lives:]

    def shift(self, memory: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Each packed row's predecessor in its life. `memory[slot]` carries it between calls."""
        if self._single:
            before, memory[self.slots] = memory[self.slots], values
            return before
        trace = np.concatenate((memory[self.slots], values))
        memory[self.slots] = trace[self.last]
        return trace[self.previous]
