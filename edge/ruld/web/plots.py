"""The geometry of a chart. Positions are in percent of the plot, so the browser may give it any size."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

CLOSEST_MARKS = 2.0  # percent, for marks of one kind


class Tick(NamedTuple):
    at: float
    label: str
    below: str = ""


class Mark(NamedTuple):
    at: float
    kind: str
    label: str


class Stretch(NamedTuple):
    start: float
    length: float
    kind: str


@dataclass(frozen=True)
class Axis:
    start: float
    end: float

    def at(self, values: np.ndarray | float) -> np.ndarray:
        share = (np.asarray(values, float) - self.start) / ((self.end - self.start) or 1)
        return (100 * share).clip(-100, 200).round(2)

    def round_values(self, about: int, least_step: float = 0) -> Iterator[tuple[float, str]]:
        """Values for ticks, 1, 2 or 5 times a power of ten apart, with their labels."""
        low, high = sorted((self.start, self.end))
        rough = max((high - low) / about, least_step) or 1
        power = math.floor(math.log10(rough))
        step = next(factor * 10.0**power for factor in (1, 2, 5, 10) if factor * 10.0**power >= rough * 0.99)
        decimals = max(0, -math.floor(math.log10(step) + 1e-9))
        for count in range(math.ceil(low / step), math.floor(high / step) + 1):
            value = count * step
            yield value, f"{value:,.{decimals}f}" if decimals < 7 and abs(value) < 1e9 else f"{value:.4g}"


@dataclass
class Plot:
    x: Axis
    y: Axis  # from the top down
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    paths: dict[str, str] = field(default_factory=dict)  # by style, from back to front
    stretches: list[Stretch] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    readouts: list[tuple[float, float | None, str]] = field(default_factory=list)  # for the pointer

    def line(self, style: str, xs: np.ndarray, ys: np.ndarray) -> None:
        """It breaks at each NaN. A point on its own shows as a dot."""
        self.paths[style] = "".join(f"M{self._points(xs[run], ys[run])}h0" for run in _runs(ys))

    def band(self, style: str, xs: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> None:
        self.paths[style] = "".join(
            f"M{self._points(xs[run], highs[run])} {self._points(xs[run][::-1], lows[run][::-1])}Z"
            for run in _runs(lows + highs)
        )

    def mark(self, x: float, kind: str, label: str) -> None:
        at = float(self.x.at(x))
        if 0 <= at <= 100 and all(
            mark.kind != kind or abs(mark.at - at) >= CLOSEST_MARKS for mark in self.marks
        ):
            self.marks.append(Mark(at, kind, label))

    def shade(self, kind: str, xs: np.ndarray, where: np.ndarray) -> None:
        """Each run of `where`, up to the next point."""
        at = self.x.at(xs)
        for run in _runs(np.where(where, 0, np.nan)):
            start, end = at[run.start], at[min(run.stop, len(at) - 1)]
            self.stretches.append(Stretch(float(start), round(max(float(end - start), 0.3), 2), kind))

    def tell(self, xs: np.ndarray, ys: np.ndarray, texts: list[str]) -> None:
        heights = [None if y != y else y for y in self.y.at(ys).tolist()]
        self.readouts = list(zip(self.x.at(xs).tolist(), heights, texts, strict=True))

    def _points(self, xs: np.ndarray, ys: np.ndarray) -> str:
        return " ".join(map("{},{}".format, self.x.at(xs).tolist(), self.y.at(ys).tolist()))


def _runs(values: np.ndarray) -> list[slice]:
    """The stretches with no NaN."""
    edges = np.flatnonzero(np.diff(np.isfinite(values), prepend=False, append=False))
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]
