"""Rows of recorded lives, as the learners beside the network see them."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Examples:
    """A censored life's rows hold what can be expected of it, given its last reading."""

    features: np.ndarray  # (n, trends)
    age: np.ndarray
    rul: np.ndarray  # capped
    remaining: np.ndarray  # not capped
    weight: np.ndarray

    @property
    def log_lengths(self) -> np.ndarray:
        """Of each row's whole life."""
        return np.log1p(np.maximum(self.age + self.remaining, 0))

    def where(self, kept: np.ndarray) -> "Examples":
        return Examples(*(column[kept] for column in vars(self).values()))


def most_telling(importances: np.ndarray, count: int) -> np.ndarray:
    """The columns of so many features, best first, and none that is of no use."""
    return np.argsort(-importances, kind="stable")[: min(count, np.count_nonzero(importances))]
