"""Every figure for one source of estimates."""

from dataclasses import dataclass, field, replace

import numpy as np

from ruld.alerts.policy import levels_along
from ruld.alerts.scoring import AlertResults, Spread
from ruld.domain.levels import AlertPolicy
from ruld.model.estimates import UNKNOWN, Estimates
from ruld.model.spec import ModelSpec
from ruld_trainer.evaluation.accuracy import Accuracy, Censored, Comparison
from ruld_trainer.evaluation.baseline import age_curve, forecast_by_age
from ruld_trainer.evaluation.convergence import AlphaLambda, alpha_lambda, prognostic_horizon
from ruld_trainer.evaluation.planning import (
    CRITICAL,
    WARNING,
    Planning,
    alert_results,
    at_fixed_age,
    on_alerts,
)
from ruld_trainer.evaluation.risk import RiskScore, RiskTruth
from ruld_trainer.evaluation.rules import Rules
from ruld_trainer.evaluation.timeline import Forecast, Timeline
from ruld_trainer.survival import SurvivalCurve


@dataclass(frozen=True)
class Scorecard:
    """A bundle with no RUL has only its alerts."""

    name: str
    unknown_share: float  # of all rows, censored lives' too
    planning: Planning
    warnings: Planning | None = None  # as `planning`, if engines were pulled at a warning
    accuracy: Accuracy | None = None  # None where no life has a known failure
    alpha_lambda: list[AlphaLambda] = field(default_factory=list)
    horizon: Spread | None = None
    censored: Censored | None = None  # None where every life has one
    risk: list[RiskScore] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Scored:
    """A scorecard, with the rows behind it."""

    card: Scorecard
    known: np.ndarray
    levels: np.ndarray
    alerts: AlertResults
    anomaly: np.ndarray | None = None
    comparison: Comparison | None = None
    risk: dict[int, np.ndarray] = field(default_factory=dict)  # by horizon; age's where it was unknown


class Scorer:
    """Scores any number of models on the same lives, by the same rules."""

    def __init__(self, timeline: Timeline, spec: ModelSpec, rules: Rules) -> None:
        self.timeline, self.rules = timeline, rules
        self.curve, self._gives_rul = age_curve(spec), spec.gives_rul
        self.truths = {
            horizon: truth
            for horizon in self.rules.horizons
            if (
                truth := RiskTruth.of(
                    timeline.life, timeline.age, timeline.remaining, timeline.exact, horizon
                )
            )
            and truth.weight.any()
        }
        self.age_only = self._by_age(self.curve) if self.curve else None

    def model(
        self, name: str, estimates: Estimates, alerts: AlertPolicy | None = None, gives_rul: bool = True
    ) -> Scored:
        """`estimates` has an entry for each row of each life, and a risk for each of the rules' horizons."""
        timeline, rules, kept = self.timeline, self.rules, self.timeline.kept
        levels = levels_along(alerts or rules.alerts, estimates, rules.horizons, timeline.given_life)[kept]
        known = estimates.health[kept] != UNKNOWN
        planning, warnings = (on_alerts(timeline, levels, rules, level) for level in (CRITICAL, WARNING))
        card = Scorecard(name, float(np.mean(~known)), planning, warnings)
        results = alert_results(timeline, levels == CRITICAL, rules)
        scored = Scored(card, known, levels, results, estimates.anomaly[kept])
        if not (gives_rul and self._gives_rul):
            return scored
        # An unknown estimate is scored as age's. With no failures to learn age from, it promises the cap.
        by_age, cap = self.age_only, np.full(len(known), rules.rul_cap)
        risk = {
            horizon: np.where(np.isnan(given), by_age.risk[horizon] if by_age else 0, given)
            for horizon, given in zip(rules.horizons, estimates.risk[kept].T, strict=False)
            if horizon in self.truths and not np.isnan(given).all()
        }
        fallback = by_age.comparison.forecast if by_age and by_age.comparison else Forecast(cap, cap, cap)
        return self._with_forecast(scored, Forecast.of(estimates, timeline, rules.rul_cap), fallback, risk)

    def _by_age(self, curve: SurvivalCurve) -> Scored:
        timeline, rules, age = self.timeline, self.rules, self.rules.replace_at or 0
        card, due = Scorecard("age only", 0.0, at_fixed_age(timeline, rules, age)), timeline.age >= age
        scored = Scored(card, np.ones_like(due), CRITICAL * due, alert_results(timeline, due, rules))
        forecast = forecast_by_age(curve, timeline.age, rules.rul_cap)
        risk = {horizon: curve.risk(timeline.age, horizon) for horizon in self.truths}
        return self._with_forecast(scored, forecast, forecast, risk)

    def _with_forecast(
        self, scored: Scored, forecast: Forecast, fallback: Forecast, risk: dict[int, np.ndarray]
    ) -> Scored:
        timeline, rules = self.timeline, self.rules
        comparison = Comparison(timeline, forecast, fallback, rules)
        card = replace(
            scored.card,
            accuracy=comparison.accuracy(),
            alpha_lambda=alpha_lambda(timeline, forecast, rules),
            horizon=prognostic_horizon(timeline, forecast, rules),
            censored=comparison.censored(),
            risk=[self.truths[horizon].score(chances) for horizon, chances in risk.items()],
        )
        return replace(scored, card=card, comparison=comparison, risk=risk)
