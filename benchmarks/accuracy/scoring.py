"""Figures for a bundle, through the reader and the estimator behind `ruld predict`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.accuracy.faults import cases
from ruld.model.backends.cpu import CpuBackend
from ruld.model.bundle import Bundle
from ruld.model.estimates import Estimates
from ruld.model.estimator import Estimator
from ruld.tables import Layout, Life, estimate_lives, read_history
from ruld_trainer.evaluation import Rules, Scorecard, score, with_truth
from ruld_trainer.evaluation.accuracy import nasa_score

SUBSETS = ("FD001", "FD002", "FD003", "FD004")
SCREENING = ("stuck", "outlier", "out_of_distribution", "unknown_regime")
EARLIEST_ALERT = 70


@dataclass(frozen=True)
class LastCycle:
    engines: int
    rmse: float
    rmse_uncapped: float
    nasa_score: float
    coverage: float
    width: float
    unknown: int
    called_normal: int


@dataclass(frozen=True)
class Damaged:
    """Each figure is that of the case's worst variant."""

    case: str
    target: float
    rmse: float
    coverage: float
    unknown: int
    called_normal: int


def estimator_of(bundle: Bundle) -> Estimator:
    return Estimator(bundle.spec, CpuBackend(bundle).infer)


def nasa_lives(bundle: Bundle, cmapss: Path, subset: str, file: Path | None = None) -> list[Life]:
    lives = read_history([file or cmapss / f"test_{subset}.txt"], Layout(), bundle.spec).lives
    return with_truth(lives, cmapss / f"RUL_{subset}.txt")


def last_cycle(bundle: Bundle, lives: Sequence[Life]) -> LastCycle:
    """An unknown estimate is scored as the cap, the worst that it could be taken for, and covers nothing."""
    estimator, spec = estimator_of(bundle), bundle.spec
    opened = [estimator.open(life.origin, life.replacements) for life in lives]
    slots = np.repeat(opened, [len(life.cycles) for life in lives])
    cycles, values = (
        np.concatenate([getattr(life, part) for life in lives]) for part in ("cycles", "values")
    )
    last = estimator.advance(slots, cycles, values, np.diff(slots, append=-1) != 0)
    remaining = np.array([life.failure_cycle - life.cycles[-1] for life in lives])
    label, rul = np.minimum(remaining, spec.rul_cap), np.nan_to_num(last.rul, nan=spec.rul_cap)
    return LastCycle(
        engines=len(lives),
        rmse=float(np.sqrt(np.mean((rul - label) ** 2))),
        rmse_uncapped=float(np.sqrt(np.mean((rul - remaining) ** 2))),
        nasa_score=nasa_score(rul - label),
        coverage=float(np.mean((last.low <= label) & (label <= last.high))),
        width=float(np.nanmean(last.high - last.low)),
        unknown=int(np.isnan(last.rul).sum()),
        called_normal=int(((last.rul > spec.degrading_below) & (remaining <= spec.critical_below)).sum()),
    )


def pooled(figures: Sequence[LastCycle], name: str) -> float:
    return float(
        np.average([getattr(each, name) for each in figures], weights=[each.engines for each in figures])
    )


def damaged(bundle: Bundle, lives: Sequence[Life]) -> list[Damaged]:
    random, rows = np.random.default_rng(0), []
    for case, (target, faults) in cases(bundle.spec).items():
        variants = [last_cycle(bundle, [fault(life, random) for life in lives]) for fault in faults]
        rows.append(
            Damaged(
                case,
                target,
                rmse=max(each.rmse for each in variants),
                coverage=min(each.coverage for each in variants),
                unknown=max(each.unknown for each in variants),
                called_normal=max(each.called_normal for each in variants),
            )
        )
    return rows


def whole_lives(bundle: Bundle, lives: Sequence[Life]) -> tuple[Scorecard, Estimates]:
    estimates = estimate_lives(lives, estimator_of(bundle))
    rules = Rules.of(bundle.spec)
    return score(lives, estimates, bundle.spec, replace(rules, max_lead=EARLIEST_ALERT)), estimates


def screened_out(estimates: Estimates) -> int:
    """Readings in which screening doubted something."""
    return sum(any(flag.startswith(SCREENING) for flag in flags) for flags in estimates.flags)
