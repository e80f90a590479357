"""Moves the graph's 5% and 95% quantiles until they hold on engines that it never saw.

This is conformalised quantile regression, done apart for each size of estimate and each kind of evidence.
Labels are not capped, so that the risk past the cap holds too, and a censored one counts as a lower bound.
"""

import numpy as np

from ruld.model.estimates import Evidence
from ruld.model.spec import IntervalTable
from ruld_trainer.calibration.held_out import HeldOut
from ruld_trainer.data.survival import surviving
from ruld_trainer.normalisation.defaults import KNOTS, uncalibrated

FEWEST_ROWS = 20
ROUNDS = 4
BORROWED = 10  # lives; with this many, a knot draws on its neighbours' rows at a tenth of the cap


def calibrate(cap: float, reach: float, sample: HeldOut, failures: int, miss: float) -> IntervalTable:
    """`reach` is the furthest that the graph looks ahead. Rows of one of the `failures` miss together."""
    table = uncalibrated(cap)
    for evidence in Evidence:
        own = sample.evidence == evidence
        rows = sample.where(own) if (own & sample.failed).sum() >= FEWEST_ROWS else sample
        table.below[evidence], table.above[evidence] = _margins(cap, reach, rows, failures, miss)
    return table


def _margins(cap: float, reach: float, sample: HeldOut, failures: int, miss: float) -> np.ndarray:
    rul, low, high = sample.outputs[:, :3].T
    label, exact = np.minimum(sample.remaining, reach), sample.failed & (sample.remaining < reach)
    shares = np.array([np.interp(rul, KNOTS * cap, one) for one in np.eye(len(KNOTS))])
    # Where a knot has few rows of its own, the nearest stand in.
    nearby = 1 / (1 + (10 * (rul / cap - KNOTS[:, None])) ** 6)
    weights = (shares + (1e-3 + min(1, BORROWED / failures) ** 2) * nearby) * sample.weight

    def fit(excess: np.ndarray, share: float) -> np.ndarray:
        """Neighbouring knots share rows, so their moves are settled in turns."""
        moves = np.zeros(len(KNOTS))
        for _ in range(ROUNDS):
            left = excess - moves @ shares
            order = np.lexsort((~exact, left))
            moves += [_quantile(left[order], exact[order], each[order], share) for each in weights]
        return moves

    return np.array((-fit(label - low, miss / 2), fit(label - high, 1 - miss / 2)))


def _quantile(ordered: np.ndarray, exact: np.ndarray, weights: np.ndarray, share: float) -> float:
    """Where censoring hides the quantile, no move is called for but as far as the labels that are known."""
    left = surviving(exact, weights)
    # The last few rows at risk are too light to say how many outlast them.
    enough = weights[::-1].cumsum()[::-1] > weights.sum() * min(share, 1 - share) / 2
    reached = np.flatnonzero((left <= 1 - share) & enough)
    return float(ordered[reached[0]] if len(reached) else max(0, ordered[enough][-1]))
