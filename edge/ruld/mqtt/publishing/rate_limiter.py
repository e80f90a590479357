"""How many messages may go out just now: the user's rate, or less while the broker's limiter objects."""

import math

BURST_SHARE = 0.05  # of a second's messages. The steady rate leaves room for it, so no second has too many.
FIRST_GUESS, SLOWEST, AS_GOOD_AS_NO_LIMIT = 1000.0, 5.0, 1e6  # messages a second
PAUSE_SECONDS = 1.0  # rate limiters count by the second
DOUBLING_SECONDS = 30.0


class RateLimiter:
    def __init__(self, limit: float | None) -> None:
        self._limit = self._rate = limit or math.inf
        self._credit = 1.0
        self._counted_at = -math.inf

    def allowance(self, now: float) -> float:
        """Below 1, nothing may go."""
        if self._rate == math.inf:
            return math.inf
        elapsed = min(now - self._counted_at, DOUBLING_SECONDS)
        if elapsed > 0:
            burst = max(1.0, self._rate * BURST_SHARE)
            self._credit = min(burst, self._credit + elapsed * self._rate * (1 - BURST_SHARE))
            recovered = self._rate * 2 ** (elapsed / DOUBLING_SECONDS)
            self._rate = min(self._limit, recovered) if recovered < AS_GOOD_AS_NO_LIMIT else self._limit
            self._counted_at = now
        return self._credit

    def spend(self, messages: int) -> None:
        self._credit = max(0.0, self._credit - messages)

    def seconds_until_next(self, now: float) -> float:
        if (allowance := self.allowance(now)) >= 1:
            return 0.0
        return self._counted_at - now + (1 - allowance) / (self._rate * (1 - BURST_SHARE))

    def slow_down(self, now: float) -> None:
        self._rate = min(self._limit, max(SLOWEST, min(self._rate / 2, FIRST_GUESS)))
        self._credit, self._counted_at = 0.0, now + PAUSE_SECONDS
