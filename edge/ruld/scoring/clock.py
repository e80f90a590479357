"""Time for judging silence, on a gateway whose clock may be unset or may be put back."""

from msgspec import Struct

EARLIEST_CREDIBLE = 1_577_836_800  # 2020; a clock that says less has not been set
SMALLEST_JUMP = 5.0  # seconds


class SteadyClock(Struct, frozen=True, array_like=True):
    """The wall clock plus `offset` never goes back, and does not leap when the clock is first set."""

    wall: float = 0.0
    offset: float = 0.0

    @property
    def now(self) -> float:
        return self.wall + self.offset

    def at(self, wall: float) -> "SteadyClock":
        was_set = 0 < self.wall < EARLIEST_CREDIBLE <= wall
        if was_set or wall < self.wall - SMALLEST_JUMP:
            return SteadyClock(wall, self.offset + self.wall - wall)
        return SteadyClock(max(wall, self.wall), self.offset)

    def is_silent(self, seen: float, heard: float, limit: float) -> bool:
        """`seen` is when a reading was measured, and `heard` the same by this clock."""
        return self.now - heard > limit or EARLIEST_CREDIBLE <= seen < self.wall - limit
