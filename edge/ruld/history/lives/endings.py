"""Finds the restarts of the counter that an ending accounts for. Each ending accounts for one at most."""

from collections.abc import Sequence

import numpy as np

from ruld.domain.lives import LATEST_START
from ruld.domain.readings import DAY
from ruld.history.lives.arrivals import ADJACENT, CONFIRMING, PERSISTENT, Arrivals, ArrivedEvent, from_here_on

UNMARKED, PART_RENEWED, RENEWED = 0, 1, 2


def follow_an_ending(events: Sequence[ArrivedEvent], arrivals: Arrivals) -> np.ndarray:
    """For each row in order of arrival, whether its counter is low and the row before was a life's last."""
    counters = arrivals.counters
    follows = np.zeros(len(counters), bool)
    for each in events:
        if each.event.ends_life and each.after and not each.retained:
            near = np.arange(max(each.after - PERSISTENT, 1), min(each.after + ADJACENT, len(counters)))
            if each.event.time is None:
                follows[near] |= np.abs(counters[near - 1] - each.event.cycle) <= ADJACENT
            else:
                follows[near] |= arrivals.times[near - 1] <= each.event.time + DAY * each.event.is_date
    return follows & (counters <= LATEST_START)


def mark_restarts(
    events: Sequence[ArrivedEvent], rows: np.ndarray, counters: np.ndarray, moments: np.ndarray
) -> np.ndarray:
    """For each of `rows`, which are in order, whether an ending says that the counter starts again there."""
    marks = np.zeros(len(rows), np.int8)
    steps = np.diff(counters)
    places = np.flatnonzero(steps <= 0) + 1
    reached = counters[(places[:, None] - np.arange(1, ADJACENT + 1)).clip(0)]
    first = np.maximum(
        np.minimum(LATEST_START, reached.max(axis=1) // 2), -np.diff(reached).max(axis=1)
    ).clip(1)
    places = places[(counters[places] <= first) | (2 * counters[places] < reached.min(axis=1))]
    places = places[~_comes_back(counters, places)]
    if not len(places):
        return marks
    reached = counters[(places[:, None] - np.arange(1, ADJACENT + 1)).clip(0)]
    moments = from_here_on(moments)
    earliest, latest = moments[(places - ADJACENT - 1).clip(0)], moments[places]
    arrived = from_here_on(rows)
    for each in events:
        event = each.event
        if not event.ends_life:
            continue
        if each.time is not None:
            fit = (earliest - DAY * event.is_date <= each.time) & (each.time <= latest)
            now = int(moments.searchsorted(each.time, "right"))
        else:
            now = int(arrived.searchsorted(each.after))
            fit = (np.abs(reached - event.cycle) <= (0 if each.echo else ADJACENT)).any(axis=1)
        found = places[fit]
        nearest = np.lexsort((np.abs(found - now), marks[found] == RENEWED, np.abs(found - now) > ADJACENT))
        for place in found[nearest[:2]].tolist():
            if event.time is not None or _is_meant(each, counters, now, place):
                marks[place] = max(marks[place], PART_RENEWED if event.component else RENEWED)
                break
    return marks


def _comes_back(counters: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Whether the counter soon goes on from where it was, so that the low number there was a stray's."""
    before = counters[(places[:, None, None] - np.arange(1, CONFIRMING + 2)[:, None]).clip(0)]
    after = counters[(places[:, None, None] + np.arange(1, CONFIRMING)).clip(max=len(counters) - 1)]
    is_far = after > counters[places][:, None, None] + np.arange(1, CONFIRMING)
    return np.any(is_far & (after == before + 1), axis=(1, 2))


def _is_meant(arrived: ArrivedEvent, counters: np.ndarray, now: int, place: int) -> bool:
    """An ending that came before a restart means it only if the counter went straight there."""
    if place <= now:
        return True
    cycle, between = arrived.event.cycle, counters[max(now - 1, 0) : place]
    if arrived.retained and cycle - between[0] > ADJACENT:
        return False
    past = ((between > cycle + ADJACENT) & (between <= cycle + 4 * ADJACENT)).sum()
    restarts = (np.diff(between) < 0) & (between[1:] <= LATEST_START)
    return bool(past < 2 and between[0] <= cycle + ADJACENT and not restarts[:-ADJACENT].any())
