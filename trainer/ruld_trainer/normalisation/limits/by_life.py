"""Figures over stacked rows, life by life."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ruld.model.packing import Packing
from ruld_trainer.data.runs import GROUP_ROWS

SPACINGS = 4  # an unseen engine may pass the most extreme one by this many times its lead over the third


class ByLife:
    def __init__(self, run: np.ndarray) -> None:
        self.starts = np.flatnonzero(np.diff(run, prepend=-1))
        self.run = np.cumsum(np.diff(run, prepend=-1) != 0) - 1

    def most(self, values: np.ndarray) -> np.ndarray:
        return np.fmax.reduceat(values, self.starts)

    def means(self, values: np.ndarray, counted: np.ndarray | bool = True) -> np.ndarray:
        counted = counted & ~np.isnan(values)
        sums = np.add.reduceat(np.where(counted, values, 0), self.starts, dtype=float)
        counts = np.add.reduceat(counted, self.starts, dtype=float)
        return sums / np.where(counts > 0, counts, np.nan)

    def earlier(self, values: np.ndarray) -> np.ndarray:
        shifted = np.roll(values, 1, axis=0)
        shifted[self.starts] = np.nan
        return shifted

    def packed(self) -> Iterator[tuple[Packing, np.ndarray]]:
        """Groups of rows for the gateway's own steps, and where they lie."""
        for start in range(0, len(self.run), GROUP_ROWS):
            packing = Packing(self.run[start : start + GROUP_ROWS])
            yield packing, packing.rows + start


def beyond_the_furthest(of_lives: np.ndarray) -> np.ndarray:
    """How far an unseen life may lie past the largest of each column: far, where the top ones differ."""
    ranked = -np.sort(-of_lives, axis=0)
    third = np.fmin.reduce(ranked[:3], axis=0)
    return np.nan_to_num(SPACINGS * (ranked[0] - third))


@contextmanager
def absent_sensors_allowed() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN|Mean of empty|Degrees of freedom")
        yield
