"""Moves the ends of the graph's 90% interval until they hold on engines that it never saw.

This is conformalised quantile regression, done apart for each size of estimate and each kind of evidence.
Labels are not capped, so that the risk past the cap holds too, and a censored one counts as a lower bound.
"""

from collections.abc import Mapping

import numpy as np
import torch
from scipy import stats

from ruld.model.estimates import Evidence
from ruld.model.risk import CURVE, HIGH, LOW, MEDIAN, RUL
from ruld.model.spec import IntervalTable
from ruld_trainer.calibration.held_out import HeldOut
from ruld_trainer.networks.bands import BAND, TAIL, knots_for, unused_tail
from ruld_trainer.normalisation.defaults import KNOTS, uncalibrated
from ruld_trainer.survival import surviving

MISS = 0.09  # a little under the promise, since the held-out engines are a sample too
WARINESS = {Evidence.SOUND: 1, Evidence.DAMAGED: 0.6, Evidence.SHORT: 0.75}  # real damage is less tidy
FEWEST_ROWS = 20
ROUNDS = 4
FEWEST_LIVES = 4  # with fewer, Student's interval would soon span the whole life
TRUSTED = 20  # failures; with this many, an interval is narrowed by half of what they call for
BORROWED = 10  # lives; with this many, a knot draws on its neighbours' rows at a tenth of the cap


def calibrate(
    cap: float, samples: Mapping[Evidence, HeldOut], everything: HeldOut, failures: float, unproven: float = 0
) -> IntervalTable:
    """`failures` counts machines, not lives. `unproven` is the share of the fleet that outlives them all."""
    table = uncalibrated(cap)
    miss = MISS * (1 - unproven / 2)
    # The rows of one life miss together, so few failures say little, unless errors are smaller than a band.
    failed = everything.where(everything.failed)
    errors = failed.outputs[:, 0] - np.minimum(failed.remaining, cap)
    sizeable = min(1, float(np.average(errors**2, weights=failed.weight)) / (BAND * cap) ** 2)
    doubt = sizeable / (1 + (failures / TRUSTED) ** 2)
    narrowing = max(0, 1 - 2 * unproven) * (1 - doubt)
    for evidence, own in samples.items():
        rows = own if own.failed.sum() >= FEWEST_ROWS else everything
        shares = np.array([np.interp(rows.outputs[:, 0], KNOTS * cap, one) for one in np.eye(len(KNOTS))])
        weights = _weights(cap, rows, shares, failures)
        margins = _margins(cap, rows, shares, weights, miss * WARINESS[evidence])
        margins = np.maximum(margins, margins * narrowing)
        # A life that did not fail also tests the estimates that it was given.
        lives = failures * weights.sum(axis=1) / (weights @ rows.failed + 1e-12)
        more = _widened(rows.outputs, weights, margins, sizeable * _widening(lives))
        table.below[evidence], table.above[evidence] = margins + more
    return table


def _widening(lives: np.ndarray) -> np.ndarray:
    """The share by which Student's interval for one more life is wider than if the fleet were known."""
    count, level = np.maximum(lives, FEWEST_LIVES), 1 - TAIL
    return stats.t.ppf(level, count - 1) * np.sqrt(1 + 1 / count) / stats.norm.ppf(level) - 1


def _widened(outputs: np.ndarray, weights: np.ndarray, margins: np.ndarray, share: np.ndarray) -> np.ndarray:
    """What each knot's margins gain if its ends lie further from the median by this share, in log time.

    In plain time, the far median of a rare failure would pull the low end to zero, and inflate its risk.
    """
    middle = MEDIAN if outputs.shape[1] > CURVE else RUL
    median, low, high = (weights @ outputs[:, (middle, LOW, HIGH)]).T / weights.sum(axis=1)
    ends = np.stack((np.minimum(low - margins[0], median), np.maximum(high + margins[1], median)))
    ends, median = ends.clip(min=0) + 1, median.clip(min=0) + 1
    return np.abs(ends * (ends / median) ** share - ends)


def _weights(cap: float, sample: HeldOut, shares: np.ndarray, failures: float) -> np.ndarray:
    """Of each row at each knot. Where a knot has few rows of its own, the nearest stand in."""
    nearby = 1 / (1 + (10 * (sample.outputs[:, 0] / cap - KNOTS[:, None])) ** 6)
    return (shares + (1e-3 + min(1, BORROWED / failures) ** 2) * nearby) * sample.weight


def _margins(cap: float, sample: HeldOut, shares: np.ndarray, weights: np.ndarray, miss: float) -> np.ndarray:
    low, high = sample.outputs[:, 1:3].T
    if (curves := sample.outputs[:, CURVE:]).size:
        knots = knots_for(cap)
        label, exact = np.minimum(sample.remaining, knots[-1]), sample.failed & (sample.remaining < knots[-1])
        unused = unused_tail(torch.from_numpy(curves[:, np.searchsorted(knots, cap)])).numpy()
    else:  # a point estimate says nothing past the cap
        label, exact = np.minimum(sample.remaining, cap), sample.failed | (sample.remaining >= cap)
        unused = np.zeros(len(label))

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
