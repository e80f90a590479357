"""Moves the ends of the graph's 90% interval until they hold on engines that it never saw.

This is conformalised quantile regression, done apart for each size of estimate and each kind of evidence.
Labels are not capped, so that the risk past the cap holds too, and a censored one counts as a lower bound.
"""

from collections.abc import Mapping

import numpy as np
import torch

from ruld.model.estimates import Evidence
from ruld.model.risk import CURVE
from ruld.model.spec import IntervalTable
from ruld_trainer.calibration.held_out import HeldOut
from ruld_trainer.networks.bands import BAND, knots_for, unused_tail
from ruld_trainer.normalisation.defaults import KNOTS, uncalibrated
from ruld_trainer.survival import surviving

MISS = 0.09  # a little under the promise, since the held-out engines are a sample too
WARINESS = {Evidence.SOUND: 1, Evidence.DAMAGED: 0.6, Evidence.SHORT: 0.75}  # real damage is less tidy
FEWEST_ROWS = 20
ROUNDS = 4
TRUSTED = 20  # failures; with this many, an interval is narrowed by half of what they call for
BORROWED = 10  # lives; with this many, a knot draws on its neighbours' rows at a tenth of the cap


def calibrate(
    cap: float, samples: Mapping[Evidence, HeldOut], everything: HeldOut, failures: int, unproven: float = 0
) -> IntervalTable:
    """`unproven` widens the intervals. It is the share of the fleet that outlives every failure seen."""
    table = uncalibrated(cap)
    miss = MISS * (1 - unproven / 2)
    # The rows of one life miss together, so few failures say little, unless errors are smaller than a band.
    errors = (everything.outputs[:, 0] - np.minimum(everything.remaining, cap))[everything.failed]
    doubt = min(1, float(np.mean(errors**2)) / (BAND * cap) ** 2) / (1 + (failures / TRUSTED) ** 2)
    narrowing = max(0, 1 - 2 * unproven) * (1 - doubt)
    for evidence, own in samples.items():
        rows = own if own.failed.sum() >= FEWEST_ROWS else everything
        margins = _margins(cap, rows, failures, miss * WARINESS[evidence])
        table.below[evidence], table.above[evidence] = np.maximum(margins, margins * narrowing)
    return table


def _margins(cap: float, sample: HeldOut, failures: int, miss: float) -> np.ndarray:
    rul, low, high = sample.outputs[:, :3].T
    if (curves := sample.outputs[:, CURVE:]).size:
        knots = knots_for(cap)
        label, exact = np.minimum(sample.remaining, knots[-1]), sample.failed & (sample.remaining < knots[-1])
        unused = unused_tail(torch.from_numpy(curves[:, np.searchsorted(knots, cap)])).numpy()
    else:  # a point estimate says nothing past the cap
        label, exact = np.minimum(sample.remaining, cap), sample.failed | (sample.remaining >= cap)
        unused = np.zeros(len(label))
    shares = np.array([np.interp(rul, KNOTS * cap, one) for one in np.eye(len(KNOTS))])
    # Where a knot has few rows of its own, the nearest stand in.
    nearby = 1 / (1 + (10 * (rul / cap - KNOTS[:, None])) ** 6)
    weights = (shares + (1e-3 + min(1, BORROWED / failures) ** 2) * nearby) * sample.weight

    def fit(excess: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Neighbouring knots share rows, so their moves are settled in turns."""
        moves = np.zeros(len(KNOTS))
        for _ in range(ROUNDS):
            left = excess - moves @ shares
            order = np.lexsort((~exact, left))
            moves += [
                _quantile(left[order], exact[order], each[order], level)
                for each, level in zip(weights, levels, strict=True)
            ]
        return moves

    below = miss / 2 * (1 + weights @ unused / weights.sum(axis=1))
    return np.array((-fit(label - low, below), fit(label - high, np.full(len(KNOTS), 1 - miss / 2))))


def _quantile(ordered: np.ndarray, exact: np.ndarray, weights: np.ndarray, share: float) -> float:
    """Where censoring hides the quantile, no move is called for but as far as the labels that are known."""
    left = surviving(exact, weights)
    # The last few rows at risk are too light to say how many outlast them.
    enough = weights[::-1].cumsum()[::-1] > weights.sum() * min(share, 1 - share) / 2
    reached = np.flatnonzero((left <= 1 - share) & enough)
    return float(ordered[reached[0]] if len(reached) else max(0, ordered[enough][-1]))
