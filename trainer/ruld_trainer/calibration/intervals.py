"""Moves the network's 5% and 95% quantiles until they hold on engines that it never saw.

This is conformalised quantile regression, done apart for each size of estimate and each kind of evidence.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ruld.model.estimates import Evidence
from ruld.model.estimator import Infer
from ruld.model.features import FeatureStep
from ruld.model.spec import IntervalTable, ModelSpec
from ruld_trainer.data.runs import Run, groups, prepare
from ruld_trainer.data.survival import censored_quantile

KNOTS = np.array((0, 0.08, 0.2, 0.36, 0.55, 0.75, 0.9, 0.97, 1))  # of the cap
HORIZON = 1.4  # caps before failure; rows further off are easy, and would hide misses among the rest
FEWEST_ROWS = 20
ROUNDS = 5
NARROWING = 0.05  # of the cap: the most in one round
ROUNDING = 0.05  # cycles


@dataclass(frozen=True)
class HeldOut:
    """The usable rows of some lives, each estimated by a network that was blind to its engine."""

    run: np.ndarray
    outputs: np.ndarray  # (n, 3) before calibration
    evidence: np.ndarray
    remaining: np.ndarray
    failed: np.ndarray

    @classmethod
    def of(
        cls, spec: ModelSpec, runs: Sequence[Run], judges: Mapping[int, Infer], every: int = 1
    ) -> "HeldOut":
        """`judges` has the network for each fold that was held out. It judges one row in `every`."""
        step, parts, first = FeatureStep(spec), [], 0
        for fold, infer in judges.items():
            for group in groups([run for run in runs if run.fold == fold]):
                rows, prepared = prepare(step, group)
                if prepared.features is not None:
                    used = np.flatnonzero(prepared.place >= 0)[::every]
                    outputs = infer(prepared.features.inputs(prepared.place[used]))
                    labels = (prepared.evidence[used], rows.remaining[used], rows.failed[used])
                    parts.append((first + rows.run[used], outputs, *labels))
                first += len(group)
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def where(self, kept: np.ndarray) -> "HeldOut":
        return HeldOut(*(column[kept] for column in vars(self).values()))


def uncalibrated(cap: float) -> IntervalTable:
    return IntervalTable(KNOTS * cap, *np.zeros((2, len(Evidence), len(KNOTS))))


def calibrate(cap: float, samples: Mapping[Evidence, HeldOut], failures: int, miss: float) -> IntervalTable:
    """`failures` counts the held-out engines that failed: rows of one engine miss together."""
    miss = max(miss - (1 - miss) / (failures + 1), miss / 5)
    table = uncalibrated(cap)
    for evidence in Evidence:
        sample = samples[evidence]
        own = sample.evidence == evidence
        sample = sample.where(own) if (own & sample.failed).sum() >= FEWEST_ROWS else sample
        sample = sample.where(sample.remaining < HORIZON * cap)
        table.below[evidence], table.above[evidence] = _margins(cap, table.knots, sample, miss)
    return table


def _margins(cap: float, knots: np.ndarray, sample: HeldOut, miss: float) -> tuple[np.ndarray, np.ndarray]:
    """Censored lives can raise the upper end, and never the lower.

    Engines are often withdrawn because they seem worn. Their survival so far would then make the lower end
    too hopeful, and that is the end on which alerts rest.
    """
    rul, low, high = sample.outputs.T
    label, failed = np.minimum(sample.remaining, cap), sample.failed
    shares = np.array([np.interp(rul, knots, one) for one in np.eye(len(knots))])
    # Where a knot has few rows of its own, the nearest stand in.
    weights = shares + 1e-3 / (1 + (10 * (rul - knots[:, None]) / cap) ** 6)

    def fit(
        excess: np.ndarray, exact: np.ndarray, rows: np.ndarray | slice, misses: np.ndarray
    ) -> np.ndarray:
        """Neighbouring knots share rows, so their margins are settled in turns."""
        margins = np.zeros(len(knots))
        for _ in range(ROUNDS):
            left = (excess - margins @ shares)[rows]
            moves = [
                censored_quantile(left, exact[rows], *each)
                for each in zip(weights[:, rows], 1 - misses, strict=True)
            ]
            margins += np.maximum(moves, -NARROWING * cap)
        return margins

    above = fit(label - high, failed | (label == cap), slice(None), np.full(len(knots), miss / 2))
    # Nothing lies above the cap, so there the lower end may take all the misses.
    over = label > np.maximum(high + above @ shares, rul) + ROUNDING
    missed_above = np.minimum(weights[:, failed] @ over[failed] / weights[:, failed].sum(axis=1), miss / 2)
    # The lower end never passes the estimate, so it cannot miss a label above that.
    return fit(np.where(label < rul, low - label, -np.inf), failed, failed, miss - missed_above), above
