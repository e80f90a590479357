"""How a new bundle did on engines that it never saw, beside age and trees."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ruld.alerts.scoring import interval_held
from ruld.model.estimates import calibrated
from ruld.model.spec import ModelSpec
from ruld_trainer.calibration.held_out import HeldOut
from ruld_trainer.calibration.validation import Validated
from ruld_trainer.data.runs import machine_numbers
from ruld_trainer.evaluation.baseline import age_curve
from ruld_trainer.evaluation.bootstrap import Bounded, resampled_sums
from ruld_trainer.evaluation.costs import best_fixed_age
from ruld_trainer.evaluation.verdict import Margin, Verdict, gain_by_chance, judge
from ruld_trainer.fitting.trainer import Trained
from ruld_trainer.survival import surviving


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


def tried(validated: Validated, trained: Trained) -> Trial:
    spec, rows, spans, alerts = validated.spec, validated.recorded, validated.spans, validated.alerts
    engine, weight = machine_numbers(validated.lives), _standing_for(rows, spec.rul_cap)
    _, low, high = calibrated(spec, rows.outputs, rows.evidence).T
    held = interval_held(low, high, rows.remaining, spec.rul_cap)
    coverage = Bounded.of(np.divide(*resampled_sums(engine[rows.run], [weight * held, weight + 1e-12], 0)))

    rivals = list(trained.fold_models[0].rivals)
    over_age, *over_trees = _margins(spec, rows, engine, rivals)
    later = _margins(spec, validated.later, engine, rivals[:1])[0] if validated.later else None
    ages = age_curve(spec)
    assert ages, "training needs failures"
    of_lives, failures = engine[rows.run[rows.starts]], int(spans.failed.sum())
    fixed_age = best_fixed_age(ages, spec.failure_cost)
    saving = Margin.of_costs(spans, of_lives, alerts.alert_ages, alerts.notice, fixed_age, spec.failure_cost)
    failed_engines = len(np.unique(of_lives[spans.failed]))
    by_chance = gain_by_chance(len(spec.sensors + spec.attributes), failed_engines)
    return Trial(
        failures=failures,
        rmse=round(over_age.value, 2),
        coverage=round(coverage.value, 3),
        width=round(float(np.average(high - low, weights=weight)), 1),
        learners={name: round(share, 2) for name, share in trained.shares.items()},
        missed=int((spans.failed & ~(alerts.alert_ages + alerts.notice <= spans.end)).sum()),
        survivors_alerted=round(
            np.isfinite(alerts.alert_ages[~spans.failed]).sum().item() / max(len(of_lives) - failures, 1), 4
        ),
        verdict=judge(
            [over_age], saving, coverage, failed_engines, spec.failure_cost, over_trees, later, by_chance
        ),
    )


def _margins(spec: ModelSpec, rows: HeldOut, engine: np.ndarray, rivals: Sequence[str]) -> list[Margin]:
    label, weight = np.minimum(rows.remaining, spec.rul_cap), _standing_for(rows, spec.rul_cap) + 1e-12
    errors = rows.outputs[:, 0].clip(0, spec.rul_cap) - label
    return [
        Margin.of_errors("rmse", name, engine[rows.run], errors, rul - label, weight)
        for name, rul in zip(rivals, rows.rivals.T, strict=False)
    ]


def _standing_for(rows: HeldOut, cap: float) -> np.ndarray:
    """Weights by which a known label also counts for like rows whose label was censored."""
    remaining, weight = rows.remaining, rows.weight
    known = rows.failed | (remaining >= cap)
    order = np.lexsort((~known, np.minimum(remaining, cap)))
    followed = np.empty(len(order))
    followed[order] = surviving(~known[order], weight[order])
    return weight * known / np.maximum(followed, 0.01)
