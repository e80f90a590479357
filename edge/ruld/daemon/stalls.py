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
UNKNOWN = "its samples keep coming, but its running tag or its counter is bad, or its device is offline"
TOO_SHORT = "its runs are too short to make a cycle: check cycles.settle"
REJECTED = "its recent samples are rejected"
FAULT = "a fault in ruld keeps its samples from being cut into cycles"

IN_A_ROW = 8  # messages, or values of one tag
MOST_REMEMBERED = 8192  # samples
KNOWN_RUNS, LONGEST_TIMES = 10, 10  # after so many runs, one that is so many times the longest has stuck
SHORTEST_STUCK = 600 * MICROSECONDS


@dataclass(slots=True)
class StallWatch:
    """Of one engine."""

    # Since the last sample that was the newest. A frozen or slipped clock sends many.
    unmoved: set[tuple[int, int, float]] = field(default_factory=set)
    unknown: int = 0  # moments in a row at which nothing said whether it was running
    too_short: int = 0  # runs in a row that gave no cycle

    def follow_clock(self, until: int, new: np.ndarray, stored: np.ndarray) -> None:
        """`new` are in order of arrival. `stored` has them and the older ones around them, or is empty."""
        newest = int(new["time"].argmax())
        if new["time"][newest] > until:
            self.unmoved, new = set(), new[newest + 1 :]
            if len(new) < IN_A_ROW or np.bincount(new["tag"]).max() == 1:
                return
        if len(self.unmoved) > MOST_REMEMBERED:
            return
        times, first, last = stored["time"], new["time"].min(), new["time"].max()
        among = stored[(times >= first) & (times <= last)]
        if len(among) == len(new) and 0 < times[times > last].min(initial=until) - last <= last - first:
            self.unmoved = set()  # a backlog, which has filled its hole
            return
        repeats = Counter(_known(among)) - Counter(_known(new))
        self.unmoved.update(row for row in _known(new) if row not in repeats)

    def count_unknown(self, carried: Carried, new: np.ndarray) -> None:
        """After samples that were the newest."""
        self.unknown = self.unknown + len(np.unique(new["time"])) if carried.overdue == NEVER else 0

    def why_stalled(self, carried: Carried, rule: CycleRule, has_newer: bool) -> str | None:
        """`has_newer` says that samples are waiting whose time has moved on."""
        if len(self.unmoved) >= IN_A_ROW and not has_newer:
            _, most = Counter(tag for _, tag, _ in self.unmoved).most_common(1)[0]
            if most >= IN_A_ROW:
                return BEHIND
        if self.too_short >= IN_A_ROW:
            return TOO_SHORT
        if _never_ends(carried, rule):
            return NEVER_ENDS
        return UNKNOWN if self.unknown >= 2 * IN_A_ROW else None


def _never_ends(carried: Carried, rule: CycleRule) -> bool:
    if not NEVER < carried.overdue < -NEVER:
        return False
    knows_its_runs = not rule.follows_counter and carried.last_number(rule) >= KNOWN_RUNS
    is_long = carried.until - carried.began > max(LONGEST_TIMES * carried.longest, SHORTEST_STUCK)
    return (knows_its_runs and is_long) or carried.overdue < carried.until - DAY * MICROSECONDS


def _known(rows: np.ndarray) -> list[tuple[int, int, float]]:
    return rows[~np.isnan(rows["value"])].tolist()
