"""Moves the network's 5% and 95% quantiles until they hold on engines that it never saw.

This is conformalised quantile regression, done apart for each size of estimate and each kind of evidence.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ruld.core.estimates import Evidence
from ruld.core.estimator import Infer
from ruld.core.features import FeatureStep
from ruld.core.spec import IntervalTable, ModelSpec
from ruld_trainer.runs import Run, groups, prepare
from ruld_trainer.survival import censored_quantile

MISS = 0.1
KNOTS = np.array((0, 0.08, 0.2, 0.36, 0.55, 0.75, 0.9, 1))  # of the cap
HORIZON = 1.4  # caps before failure; rows further off are easy, and would hide misses among the rest
FEWEST_ROWS = 20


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


def calibrate(cap: float, samples: Mapping[Evidence, HeldOut], failures: int) -> IntervalTable:
    """`failures` counts the held-out engines that failed: rows of one engine miss together."""
    miss = max(MISS - (1 - MISS) / (failures + 1), MISS / 5)
    table = uncalibrated(cap)
    for evidence in Evidence:
        sample = samples[evidence]
        own = sample.evidence == evidence
        sample = sample.where(own) if (own & sample.failed).sum() >= FEWEST_ROWS else sample
        sample = sample.where(sample.remaining < HORIZON * cap)
        for at, knot in enumerate(table.knots):
            weights = np.interp(sample.outputs[:, 0], table.knots, np.eye(len(KNOTS))[at])
            # Where a knot has few rows of its own, the nearest stand in.
            weights += 1e-3 / (1 + (10 * (sample.outputs[:, 0] - knot) / cap) ** 6)
            table.below[evidence, at], table.above[evidence, at] = _margins(cap, sample, weights, miss)
    return table


def _margins(cap: float, sample: HeldOut, weights: np.ndarray, miss: float) -> tuple[float, float]:
    """Censored lives can raise the upper end, and never the lower.

    Engines are often withdrawn because they seem worn. Their survival so far would then make the lower end
    too hopeful, and that is the end on which alerts rest.
    """
    _, low, high = sample.outputs.T
    label = np.minimum(sample.remaining, cap)
    above = censored_quantile(label - high, sample.failed | (label == cap), weights, 1 - miss / 2)
    label, low, high, weights = (column[sample.failed] for column in (label, low, high, weights))
    # Nothing lies above the cap, so there the lower end may take all the misses.
    missed_above = min(np.average(label > high + above, weights=weights), miss / 2)
    return censored_quantile(low - label, np.ones(len(label), bool), weights, 1 - miss + missed_above), above
