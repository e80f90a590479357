"""Chooses the default alert bounds by what they would have cost on engines that were held out.

An engine is replaced at its first critical alert, at a cost of 1. A failure that no alert came in time for
costs `failure_cost`. The bound with the least cost for each cycle of service is chosen.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ruld.alerts.policy import only_wide
from ruld.alerts.scoring import LeadLimits
from ruld.domain.levels import AlertPolicy
from ruld.domain.lives import LATEST_START
from ruld.model.estimates import bounds, published
from ruld.model.risk import risk_within
from ruld.model.spec import ModelSpec
from ruld_trainer.calibration.held_out import HeldOut
from ruld_trainer.evaluation.costs import LifeSpans
from ruld_trainer.normalisation.defaults import WARNING, default_policy

RARE = 0.5  # of the lives; where fewer fail, alerts rest on a risk
SUDDEN = 0.25  # if the RUL of this share of the failures never became critical
CANDIDATES = 60
BLUR = 0.25  # of the timely lead
QUIET = 0.001  # where failures are rare: the share of survivors that may be critical, for each unit of cost


@dataclass(frozen=True)
class AlertChoice:
    policy: AlertPolicy
    alert_ages: np.ndarray  # of each life's first critical alert, or NaN, at a bound chosen without its fold
    notice: float  # that an alert must give to be of use


def choose_alerts(spec: ModelSpec, sample: HeldOut, spans: LifeSpans, fold: np.ndarray) -> AlertChoice:
    """`fold` is each life's."""
    rul, low, high = bounds(spec, sample.outputs, sample.evidence)
    unforeseen = np.isnan(sample.first(rul <= spec.critical_below)[spans.failed])
    if spec.risk and spans.failed.mean() < RARE and unforeseen.sum() > SUDDEN * len(unforeseen):
        risks = risk_within(spec.risk.knots, sample.outputs, low, high, np.array(spec.risk.horizons))
        choices = [
            _on_risk(spec, sample, spans, fold, *each)
            for each in zip(spec.risk.horizons, risks.T, strict=True)
        ]
        return min(
            choices, key=lambda choice: spans.on_alerts(choice.alert_ages, 0, spec.failure_cost).per_cycle
        )
    return _on_rul_low(spec, sample, spans, fold, published(spec, rul, low, high))


def _on_rul_low(
    spec: ModelSpec, sample: HeldOut, spans: LifeSpans, fold: np.ndarray, numbers: np.ndarray
) -> AlertChoice:
    """Costs are blurred over the bounds, which keeps the choice clear of the first miss."""
    limits, (rul, low, high) = LeadLimits.of(spec.degrading_below, spec.critical_below), numbers.T
    candidates = np.unique(np.linspace(0, limits.most, CANDIDATES).round(0 if limits.least >= 10 else 1))
    policies = [default_policy(spec.rul_cap, float(bound)) for bound in candidates]
    entry = spans.entry[np.searchsorted(sample.starts, np.arange(len(rul)), "right") - 1]
    warming_up, seems_new = sample.age - entry + 1 < spec.features.window, entry <= LATEST_START
    ages = np.array(
        [
            sample.first((low <= each.critical) & ~(warming_up & only_wide(each, rul, high, seems_new)))
            for each in policies
        ]
    )
    blur = np.exp(-0.5 * ((candidates - candidates[:, None]) / (BLUR * limits.least)) ** 2)
    bill = spans.on_alerts(ages, limits.least, spec.failure_cost)

    def cheapest(lives: np.ndarray) -> int:
        return int(np.argmin(blur @ bill.of(lives).per_cycle / blur.sum(axis=1)))

    return AlertChoice(policies[cheapest(fold >= 0)], _chosen_blind(ages, fold, cheapest), limits.least)


def _on_risk(
    spec: ModelSpec, sample: HeldOut, spans: LifeSpans, fold: np.ndarray, horizon: int, risk: np.ndarray
) -> AlertChoice:
    """Where failures are rare and sudden, the mean stays high to the end, and any notice counts."""
    tops = np.quantile(np.maximum.reduceat(risk, sample.starts), 1 - np.geomspace(0.001, 0.5, 2 * CANDIDATES))
    candidates = np.unique(np.append(tops, 1).clip(0.001).round(3))
    ages = np.array([sample.first(risk >= bound) for bound in candidates])

    def cheapest(lives: np.ndarray, failure_cost: float = spec.failure_cost) -> int:
        survivors = lives & ~spans.failed
        alerted = np.isfinite(ages[:, survivors]).sum(axis=1) / max(survivors.sum(), 1)
        quiet = alerted <= max(QUIET * failure_cost, alerted.min())
        return int(
            np.where(quiet, spans.on_alerts(ages, 0, failure_cost).of(lives).per_cycle, np.inf).argmin()
        )

    critical = float(candidates[cheapest(fold >= 0)])
    warning = round(
        min(float(candidates[cheapest(fold >= 0, WARNING * spec.failure_cost)]), 0.8 * critical), 4
    )
    policy = AlertPolicy(f"risk_{horizon}", warning, critical, warning / 2)
    return AlertChoice(policy, _chosen_blind(ages, fold, cheapest), 0)


def _chosen_blind(ages: np.ndarray, fold: np.ndarray, cheapest: Callable[[np.ndarray], int]) -> np.ndarray:
    """Of each life's alert ages at every bound, the one at the bound that suits the other folds best."""
    folds, place = np.unique(fold, return_inverse=True)
    chosen = np.array([cheapest((fold != each) | (len(folds) == 1)) for each in folds])
    return ages[chosen[place], np.arange(len(fold))]
