"""When to commit what has arrived, and how much of it.

A commit writes a few pages however little it holds, and flash wears out. So a steady trickle is gathered for
a moment. A reading now and then, a short burst and a flood are all taken at once.
"""

from math import inf

FEWEST_MESSAGES, MOST_MESSAGES = 16, 2048  # bounds on the limit of a batch
MESSAGES_A_KIND = 256
WIDE_WINDOW = 512  # messages in flight; a narrower one would make batches too small to pay
BATCH_CPU_SECONDS = 0.25
READINGS = 0.08, 64  # seconds between a trickle's commits, and messages that are worth one at once
SAMPLES = 0.25, 512
SAVED_COMMITS = 8
SMALLEST_WINDOW, REFILL_SECONDS = 10, 0.005  # of a broker that sends no more until it is acknowledged


class Batching:
    def __init__(self, takes_samples: bool) -> None:
        self._interval, self._worthwhile = SAMPLES if takes_samples else READINGS
        self._limit = FEWEST_MESSAGES
        self._due = self._acknowledged = -inf
        self._last_size, self._is_behind = 0, False

    def most(self, window: int, kinds: int) -> int:
        """Where two batches' answers fit the broker's window, one is published while the next is made.

        Each kind's pass over a batch has a fixed cost, so with many kinds a larger batch gains more.
        """
        usual = min(MOST_MESSAGES, window // 2) if window >= WIDE_WINDOW else MOST_MESSAGES
        return min(self._limit, max(usual, kinds * MESSAGES_A_KIND))

    def seconds_to_wait(self, backlog: int, now: float) -> float:
        is_refill = (
            backlog >= self._last_size >= SMALLEST_WINDOW and now - self._acknowledged < REFILL_SECONDS
        )
        if is_refill or self._is_behind or backlog >= self._worthwhile:
            return 0.0
        return max(0.0, self._due - now)

    def committed(self, size: int, cpu_seconds: float, left: int, now: float) -> None:
        """`left` is how many more had arrived when the batch was taken.

        The limit goes by the processor's time and not the clock's, as a slow disk calls for larger batches.
        """
        affordable = size * BATCH_CPU_SECONDS / max(cpu_seconds, 1e-6)
        self._limit = max(FEWEST_MESSAGES, int(affordable))
        self._due = min(
            now + self._interval, max(self._due, now - SAVED_COMMITS * self._interval) + self._interval
        )
        self._acknowledged, self._last_size, self._is_behind = now, size, left > 0
