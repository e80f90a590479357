"""How a new bundle did on engines that it never saw, beside age and trees."""

from dataclasses import dataclass

import numpy as np

from ruld.alerts.scoring import interval_held
from ruld.model.estimates import calibrated
from ruld_trainer.calibration.validation import Validated
from ruld_trainer.evaluation.baseline import age_curve
from ruld_trainer.evaluation.bootstrap import Bounded, resampled_sums
from ruld_trainer.evaluation.costs import best_fixed_age
from ruld_trainer.evaluation.verdict import Margin, Verdict, judge
from ruld_trainer.fitting.sampling import RowSample
from ruld_trainer.fitting.stacking import OutOfFold
from ruld_trainer.survival import surviving

TREES = {"boosted-trees": "boosted trees", "extra-trees": "extra trees"}


@dataclass(frozen=True)
class Trial:
    """Errors are of every cycle, against labels capped as the estimates are."""

    failures: int
    rmse: float
    coverage: float
    width: float
    learners: dict[str, float]  # each one's share of the RUL
    missed: int
    survivors_alerted: float
    verdict: Verdict


def tried(validated: Validated, stacking: tuple[RowSample, OutOfFold] | None) -> Trial:
    spec, rows, spans, alerts = validated.spec, validated.recorded, validated.spans, validated.alerts
    weight = _standing_for(rows.remaining, rows.failed, rows.weight, spec.rul_cap)
    rul, low, high = calibrated(spec, rows.outputs, rows.evidence).T
    held = interval_held(low, high, rows.remaining, spec.rul_cap)
    coverage = Bounded.of(np.divide(*resampled_sums(rows.run, [weight * held, weight + 1e-12], 0)))
    errors = rul - np.minimum(rows.remaining, spec.rul_cap)

    ages = age_curve(spec)
    assert ages, "training needs failures"
    if stacking:
        over_age, *over_trees = _margins(*stacking, spec.rul_cap)
    else:
        by_age = ages.mean(rows.age, spec.rul_cap) - rul + errors
        over_age, over_trees = Margin.of_errors("rmse", "age alone", rows.run, errors, by_age, weight), []
    fixed_age = best_fixed_age(ages, spec.failure_cost)
    lives, failures = np.arange(len(spans.end)), int(spans.failed.sum())
    saving = Margin.of_costs(spans, lives, alerts.alert_ages, alerts.notice, fixed_age, spec.failure_cost)
    return Trial(
        failures=failures,
        rmse=round(float(np.sqrt(np.average(errors**2, weights=weight))), 2),
        coverage=round(coverage.value, 3),
        width=round(float(np.average(high - low, weights=weight)), 1),
        learners={name: round(share, 2) for name, share in stacking[1].shares.items() if share}
        if stacking
        else {},
        missed=int((spans.failed & ~(alerts.alert_ages + alerts.notice <= spans.end)).sum()),
        survivors_alerted=round(
            np.isfinite(alerts.alert_ages[~spans.failed]).sum().item() / max(len(lives) - failures, 1), 4
        ),
        verdict=judge([over_age], saving, coverage, failures, spec.failure_cost, over_trees),
    )


def _margins(sample: RowSample, out_of_fold: OutOfFold, cap: float) -> list[Margin]:
    """Over age, then over each kind of tree that took part."""
    weight, label = (
        _standing_for(sample.remaining, sample.failed, sample.weight, cap),
        sample.remaining.clip(max=cap),
    )
    return [
        Margin.of_errors(
            "rmse", words, sample.run, out_of_fold.blended - label, rival - label, weight + 1e-12
        )
        for name, words in ({"age": "age alone"} | TREES).items()
        if (rival := out_of_fold.estimates.get(name)) is not None
    ]


def _standing_for(remaining: np.ndarray, failed: np.ndarray, weight: np.ndarray, cap: float) -> np.ndarray:
    """Weights by which a known label also counts for like rows whose label was censored."""
    known = failed | (remaining >= cap)
    order = np.lexsort((~known, np.minimum(remaining, cap)))
    followed = np.empty(len(order))
    followed[order] = surviving(~known[order], weight[order])
    return weight * known / np.maximum(followed, 0.01)
