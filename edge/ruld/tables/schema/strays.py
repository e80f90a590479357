"""Doubts times that cannot be true, as after a clock's reset."""

from dataclasses import replace

import numpy as np

from ruld.domain.readings import DAY
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.roles import Role

YEAR = 365  # days
STRAY_SHARE = 0.05  # of the rows
LONG_GAP = 25  # days; rows beyond a shorter one are stray only in a file that is otherwise in order


def without_stray_times(frame: Frame) -> Frame:
    """A few rows that lie far from all others lose their times. Many are refused, or warned of."""
    if frame.times is None or frame.is_export:
        return frame
    first = np.nanmin(frame.times)
    known = np.flatnonzero(~np.isnan(frame.times))
    day = ((frame.times[known] - first) / DAY).astype(np.int32)
    counts = np.bincount(day)
    if len(days := np.flatnonzero(counts)) < 3:
        return frame
    # The longest gap parts the rows in two, of which the smaller part may be stray.
    at = int(np.diff(days).argmax())
    gap, is_late = days[at + 1] - days[at], 2 * counts[: days[at] + 1].sum() > len(known)
    span = days[at] - days[0] if is_late else days[-1] - days[at + 1]
    is_far, is_apart = gap > max(span, YEAR), (day > days[at]) == is_late
    apart = known[is_apart]
    is_few = len(apart) <= max(2, STRAY_SHARE * len(known)) and len(known) > 5 * len(apart)
    if gap < 2 or not (is_few or is_far):
        return frame
    bulk = known[~is_apart]
    lowest, highest = np.full(len(frame.engines), len(frame.rows)), np.full(len(frame.engines), -1)
    np.minimum.at(lowest, frame.engine[bulk], bulk)
    np.maximum.at(highest, frame.engine[bulk], bulk)
    if not len(apart := apart[highest[frame.engine[apart]] >= 0]):  # an engine may have all its rows there
        return frame
    follows, precedes = apart > lowest[frame.engine[apart]], apart < highest[frame.engine[apart]]
    steps = np.sign(np.diff(frame.times[bulk[frame.engine[bulk] == frame.engine[apart[0]]]]))
    is_in_order = abs(steps.sum()) == np.count_nonzero(steps) > 0
    is_in_order |= gap >= max(span, LONG_GAP) and abs(steps.sum()) > 3 * np.sqrt(len(steps))
    if is_few and (is_far or (is_in_order and (follows & precedes).all())):
        frame.warn(f"times that lie {gap:,} days or more from all others are not believed", apart)
        times = frame.times.copy()
        times[apart] = np.nan
        return without_stray_times(replace(frame, times=times))
    is_misplaced = precedes if is_late == (steps.sum() > 0) else follows
    if is_far and is_in_order and is_misplaced.any():
        raise frame.fault(
            int(apart[is_misplaced.argmax()]),
            None,
            f"{frame.name(Role.TIME)!r} leaps by {gap:,} days against the order of the rows, as where a "
            "clock was reset. Correct those times; or if they are true, sort the file by time",
        )
    if is_far:
        frame.warn(f"the times jump by {gap:,} days. Check that no clock was reset", apart[:1])
    return frame
