"""What a tag did in each cycle, weighted by time, in a form that later samples can be added to."""

import numpy as np

from ruld.cycles.cutting import Spans, Windows
from ruld.cycles.line import TagSeries
from ruld.cycles.samples import LARGEST_VALUE, changes
from ruld.cycles.state import NOTHING

Summary = dict[str, np.ndarray]  # the fields of carry.SUMMARY
FIELDS = NOTHING.dtype.names or ()


def summarise(course: TagSeries, windows: Windows, spans: Spans, before: np.ndarray) -> Summary:
    """One for each span. `before` has each engine's summary of the span that was open."""
    summary = {name: np.full(len(spans.engine), NOTHING[name]) for name in FIELDS}
    sample, span, weight = _pieces(course, windows)
    if len(sample):
        value, starts = course.value[sample], np.flatnonzero(changes(span))
        stops, rows = np.append(starts[1:], len(span)), span[starts]
        total = np.add.reduceat(weight, starts)
        low, high = np.minimum.reduceat(value, starts), np.maximum.reduceat(value, starts)
        # Clipped, so that rounding does not make a steady tag seem to move.
        mean = np.clip(np.add.reduceat(weight * value, starts) / total, low, high)
        squares = np.add.reduceat(weight * (value - np.repeat(mean, stops - starts)) ** 2, starts)
        found = total, mean, squares, low, high, value[stops - 1], course.time[sample[stops - 1]]
        for name, column in zip(FIELDS, found, strict=True):
            summary[name][rows] = column
    for name, column in _joined(before, {name: summary[name][spans.first] for name in FIELDS}).items():
        summary[name][spans.first] = column
    return summary


def _pieces(course: TagSeries, windows: Windows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each good sample in each window where it holds: its index, the span, and for how long."""
    first = course.holding(windows.start)
    counts = np.searchsorted(course.at, windows.stop) - first
    stops = np.cumsum(counts)
    sample = np.arange(counts.sum()) + np.repeat(first - stops + counts, counts)
    start = course.at[sample]
    start[stops - counts] = windows.start
    stop = np.empty_like(start)
    stop[:-1] = start[1:]
    stop[stops - 1] = windows.stop
    span, weight = np.repeat(windows.span, counts), (stop - start).astype(float)
    good = np.abs(course.value) < LARGEST_VALUE
    if (good := good[sample]).all():
        return sample, span, weight
    return sample[good], span[good], weight[good]


def _joined(earlier: np.ndarray, later: Summary) -> Summary:
    weight = earlier["weight"] + later["weight"]
    share, step = later["weight"] / np.maximum(weight, 1), later["mean"] - earlier["mean"]
    return {
        "weight": weight,
        "mean": earlier["mean"] + share * step,
        "squares": earlier["squares"] + later["squares"] + step**2 * (earlier["weight"] * share),
        "low": np.fmin(earlier["low"], later["low"]),
        "high": np.fmax(earlier["high"], later["high"]),
        "last": np.where(share > 0, later["last"], earlier["last"]),
        "sampled": np.maximum(earlier["sampled"], later["sampled"]),
    }
