"""Finds stretches in which the counter is noise, as when its tag is mapped to some other register."""

import numpy as np

from ruld.history.lives.arrivals import ADJACENT, CONFIRMING, first_alike, run_lengths

ERRATIC = 6  # readings; fewer are strays
NEAR = 5  # cycles


def noise(counters: np.ndarray, movable: np.ndarray, max_gap: int) -> np.ndarray:
    """For readings in order, whether their counter says nothing. Noise lasts until the counter is steady."""
    noisy, erratic = np.zeros(len(counters), bool), _erratic(counters, max_gap)
    if erratic.sum() < ERRATIC:
        return noisy
    steps = np.diff(counters)
    calm = run_lengths((steps >= 0) & (steps <= ADJACENT)) >= CONFIRMING
    edges = np.flatnonzero(
        np.diff(np.append(calm, False) | np.append(False, calm), prepend=True, append=True)
    )
    starts, stops = edges[::2], edges[1::2]
    counts = np.diff(np.append(0, np.cumsum(erratic))[edges])[::2]
    is_taken = first_alike(counters) != np.arange(len(counters))
    for at in np.flatnonzero((counts >= ERRATIC) & (2 * counts > stops - starts)).tolist():
        own = slice(starts[at], stops[at])
        noisy[own] = not (movable[own].all() and _is_backlog(counters, is_taken, own, max_gap))
    return noisy


def _is_backlog(counters: np.ndarray, is_taken: np.ndarray, own: slice, max_gap: int) -> bool:
    """One with no times may come in any order, but has each number once, and fills a hole or has none."""
    numbers, before = counters[own], counters[: max(own.start, 1)]
    outside = (numbers < before.min() - max_gap) | (numbers > before.max() + max_gap)
    widest = 1 if outside.sum() >= CONFIRMING else max_gap
    return bool(is_taken[own].sum() < CONFIRMING and np.median(np.diff(np.sort(numbers))) <= widest)


def _erratic(counters: np.ndarray, max_gap: int) -> np.ndarray:
    """Whether each neither goes on from the one before, nor is near any of the few before."""
    steps = np.diff(counters, prepend=counters[:1])
    erratic = (counters >= 0) & ((steps < 0) | (steps > max_gap)) & (steps != np.roll(steps, 1))
    for back in range(1, ADJACENT + 1) if erratic.any() else ():
        erratic[back:] &= np.abs(counters[back:] - counters[:-back]) > NEAR
    return erratic
