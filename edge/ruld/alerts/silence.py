"""How long an engine may go unheard, judged by its own usual pauses."""

import numpy as np
from msgspec import Struct, field

from ruld.domain.readings import DAY

WEEK = 7 * DAY
REMEMBERED_WEEKS = 5
ENOUGH_PAUSES = 10
SHORTEST_SILENCE = 30 * 60
FIRST_SILENCE = DAY  # until there are enough pauses to judge by
NIGHT = 6 * 3600
LONG_WEEKEND = 4 * DAY
FIRST_NIGHTS = 3 * DAY  # in so short a history, one night's stop is no accident


class Week(Struct, array_like=True, gc=False):
    number: int
    pauses: int = 0
    longest: int = 0  # seconds
    second_longest: int = 0


class Pauses(Struct, array_like=True):
    """Moments must be on a clock that is never ahead, since one before the latest is passed over."""

    first: int | None = None
    latest: int = 0
    weeks: list[Week] = field(default_factory=list)

    @classmethod
    def of(cls, moments: np.ndarray) -> "Pauses":
        """From moments in any order."""
        seconds = np.unique(moments[np.isfinite(moments)].astype(np.int64))
        if not len(seconds):
            return cls()
        pauses = cls(int(seconds[0]), int(seconds[-1]))
        lengths, weeks = np.diff(seconds), seconds[1:] // WEEK
        for number in np.unique(weeks)[-REMEMBERED_WEEKS - ENOUGH_PAUSES :].tolist():
            own = lengths[slice(*np.searchsorted(weeks, (number, number + 1)))]
            pauses._begin(Week(number, len(own), *np.sort(own)[:-3:-1].tolist()))
        return pauses

    def hear(self, moment: float) -> None:
        second = int(moment)
        if self.first is None:
            self.first = self.latest = second
        pause = second - self.latest
        if pause <= 0:
            return
        self.latest = second
        if not self.weeks or self.weeks[-1].number != second // WEEK:
            self._begin(Week(second // WEEK))
        week = self.weeks[-1]
        week.pauses += 1
        if pause > week.second_longest:
            week.longest, week.second_longest = max(pause, week.longest), min(pause, week.longest)

    def _begin(self, week: Week) -> None:
        """An engine that is seldom heard remembers more weeks, or it would never have enough pauses."""
        weeks = self.weeks
        while weeks and weeks[0].number < week.number - REMEMBERED_WEEKS:
            if sum(each.pauses for each in weeks[1:]) < ENOUGH_PAUSES:
                break
            del weeks[0]
        weeks.append(week)

    @property
    def silent_after(self) -> float:
        """In seconds. The longest pause is left out, since it may have been an outage."""
        lengths = [length for week in self.weeks for length in (week.longest, week.second_longest)]
        *_, second_longest, longest = sorted([0, 0, *lengths])
        is_known = sum(week.pauses for week in self.weeks) >= ENOUGH_PAUSES
        least = SHORTEST_SILENCE if is_known else FIRST_SILENCE
        watched = self.latest - (self.first or 0)
        stops_at_night = (longest if watched < FIRST_NIGHTS else second_longest) >= NIGHT
        if stops_at_night and watched < 2 * WEEK + LONG_WEEKEND:  # it has yet to show two weekends
            least = LONG_WEEKEND
        return max(least, 2 * second_longest)
