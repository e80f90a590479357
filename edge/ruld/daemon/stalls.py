"""Notices when an engine's samples keep coming and cannot make a new cycle. The engine is then blind."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from ruld.cycles.jobs import Carried
from ruld.cycles.samples import MICROSECONDS
from ruld.cycles.state import NEVER
from ruld.domain.cycle_rule import CycleRule
from ruld.domain.readings import DAY

NEVER_ENDS = "its samples keep coming, but its cycle never ends: check its running tag and its counter"
BEHIND = "its samples are dated no later than its newest ones, so check its clock"
REJECTED = "its recent samples are rejected"
FAULT = "a fault in ruld keeps its samples from being cut into cycles"

IN_A_ROW = 8  # messages, or values of one tag
MOST_REMEMBERED = 8192  # samples
KNOWN_RUNS, LONGEST_TIMES = 10, 10  # after so many runs, one that is so many times the longest has stuck
SHORTEST_STUCK = 600 * MICROSECONDS


def never_ends(carried: Carried, rule: CycleRule) -> bool:
    if not NEVER < carried.overdue < -NEVER:
        return False
    is_known = not rule.follows_counter and carried.last_number(rule) >= KNOWN_RUNS
    if is_known and carried.until - carried.began > max(LONGEST_TIMES * carried.longest, SHORTEST_STUCK):
        return True
    return carried.until - carried.overdue > DAY * MICROSECONDS


@dataclass(slots=True)
class Unmoved:
    """The samples that have come since the last that was the newest, as a frozen or slipped clock sends."""

    samples: set[tuple[int, int, float]] = field(default_factory=set)

    def follow(self, until: int, new: np.ndarray, stored: np.ndarray) -> None:
        """`new` are in order of arrival. `stored` has them and the older ones around them, or is empty."""
        newest = int(new["time"].argmax())
        if new["time"][newest] > until:
            self.samples, new = set(), new[newest + 1 :]
            if not len(new) or _are_one_scan(new):
                return
        if len(self.samples) > MOST_REMEMBERED:
            return
        if len(stored):
            times, first, last = stored["time"], new["time"].min(), new["time"].max()
            among = stored[(times >= first) & (times <= last)]
            following = times[times > last].min(initial=until)
            if len(among) == len(new) and 0 < following - last <= last - first:
                self.samples = set()  # a backlog, which has filled its hole
                return
            repeats = Counter(_known(among)) - Counter(_known(new))
            self.samples.update(row for row in _known(new) if row not in repeats)
        else:
            self.samples.update(_known(new))

    @property
    def is_too_many(self) -> bool:
        if len(self.samples) < IN_A_ROW:
            return False
        return Counter(tag for _, tag, _ in self.samples).most_common(1)[0][1] >= IN_A_ROW


def _are_one_scan(rows: np.ndarray) -> bool:
    return bool(np.bincount(rows["tag"]).max() == 1)


def _known(rows: np.ndarray) -> list[tuple[int, int, float]]:
    return rows[~np.isnan(rows["value"])].tolist()
