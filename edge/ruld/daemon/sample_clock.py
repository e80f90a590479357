"""Tells a clock that was put back, or has frozen, from samples that are only late.

Late samples come faster than they were measured. Those of a wrong clock come at the pace of the present.
"""

from collections import Counter, deque
from dataclasses import dataclass, field

import numpy as np

from ruld.cycles.samples import MICROSECONDS
from ruld.daemon.stalls import IN_A_ROW, MOST_REMEMBERED
from ruld.domain.readings import CLOCK_SKEW, JITTER_SECONDS
from ruld.history.lives.arrivals import CONFIRMING
from ruld.history.lives.clocks import PACE_TOLERANCE


@dataclass(slots=True)
class Behind:
    """The samples that have come, in order of time, since one was an engine's newest."""

    count: int  # of the engine's samples before them
    since: float  # by our clock
    # Each with its time, tag and value.
    samples: deque[tuple[int, str, float | str]] = field(
        default_factory=lambda: deque(maxlen=MOST_REMEMBERED)
    )
    # Each with its stated time, and its time by our clock.
    steps: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=IN_A_ROW))

    def goes_on_to(self, time: int) -> bool:
        return time / MICROSECONDS > self.steps[-1][0] - JITTER_SECONDS

    def add(self, time: int, tag: str, value: float | str, received: float, in_a_burst: bool) -> bool:
        """True if it is a step on from the last. With `in_a_burst`, our clock need not have moved."""
        self.samples.append((time, tag, value))
        stated, ours = self.steps[-1] if self.steps else (-np.inf, -np.inf)
        is_step = (time / MICROSECONDS - stated if in_a_burst else received - ours) >= JITTER_SECONDS
        if is_step:
            self.steps.append((time / MICROSECONDS, received))
        return is_step

    @property
    def is_confirmed(self) -> bool:
        return len(self.steps) >= CONFIRMING

    @property
    def keeps_pace(self) -> bool:
        stated, ours = np.subtract(self.steps[-1], self.steps[0])
        is_running = len({time for time, _ in self.steps}) > IN_A_ROW / 2  # not two scans that trickle in
        return (
            len(self.steps) == IN_A_ROW and is_running and bool(abs(ours - stated) < PACE_TOLERANCE * stated)
        )

    @property
    def is_frozen(self) -> bool:
        """A source that only says its last values again has no frozen clock."""
        if self.samples[0][0] != self.samples[-1][0] or self.steps[-1][1] - self.since <= CLOCK_SKEW:
            return False
        different = {(tag, value) for _, tag, value in self.samples if value == value}
        return max(Counter(tag for tag, _ in different).values(), default=0) >= CONFIRMING

    def contradicts(self, earlier: np.ndarray, tags: dict[str, int]) -> bool:
        """Whether their own tags have been later, in the engine's earlier rows, and they are no repeats."""
        times, own = earlier["time"], [tags[tag] for _, tag, _ in self.samples]
        if not np.isin(earlier["tag"][times > self.samples[-1][0]], own).any():  # a second, slower source
            return False
        among = earlier[np.isin(times, [time for time, _, _ in self.samples])]
        stored = {(time, tag): value for time, tag, value in among[::-1].tolist() if value == value}
        same = [
            stored[time, tags[tag]] == value
            for time, tag, value in self.samples
            if (time, tags[tag]) in stored and not isinstance(value, str)
        ]
        return not (same and all(same))
