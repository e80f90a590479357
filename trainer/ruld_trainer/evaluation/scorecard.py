"""Every figure for one source of estimates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ruld.alerts.scoring import Spread
from ruld.domain.levels import AlertPolicy
from ruld.model.estimates import Estimates
from ruld.model.spec import ModelSpec
from ruld.tables import Life
from ruld_trainer.evaluation.accuracy import Accuracy, Censored, Comparison
from ruld_trainer.evaluation.baseline import AgeBaseline
from ruld_trainer.evaluation.convergence import AlphaLambda, alpha_lambda, prognostic_horizon
from ruld_trainer.evaluation.planning import CRITICAL, Planning, alert_levels, at_fixed_age, on_alerts
from ruld_trainer.evaluation.rules import Rules
from ruld_trainer.evaluation.timeline import Forecast, Timeline


@dataclass(frozen=True)
class Scorecard:
    name: str
    unknown_share: float  # of all rows, censored lives' too
    accuracy: Accuracy | None  # None where no life has a known failure
    alpha_lambda: list[AlphaLambda]
    horizon: Spread | None
    censored: Censored | None  # None where every life has one
    planning: Planning


@dataclass(frozen=True, eq=False)
class Scored:
    """A scorecard, with the rows behind it."""

    card: Scorecard
    forecast: Forecast
    comparison: Comparison
    levels: np.ndarray


class Scorer:
    """Scores any number of models on the same lives, by the same rules."""

    def __init__(self, lives: Sequence[Life], spec: ModelSpec, rules: Rules | None = None) -> None:
        self.rules = rules or Rules.of(spec)
        self.timeline = Timeline.of(lives)
        self._by_age = AgeBaseline.of(spec).forecast(self.timeline.age, self.rules.rul_cap)

    def model(self, name: str, estimates: Estimates, alerts: AlertPolicy | None = None) -> Scored:
        """`estimates` has an entry for each row of each life, as `estimate_lives` gives them."""
        levels = alert_levels(self.timeline, estimates, alerts or self.rules.alerts)
        forecast = Forecast.of(estimates, self.timeline, self.rules.rul_cap)
        return self._score(name, forecast, on_alerts(self.timeline, levels, self.rules), levels)

    def age_only(self) -> Scored:
        levels = np.where(self.timeline.age >= self.rules.replace_at, CRITICAL, 0)
        return self._score("age only", self._by_age, at_fixed_age(self.timeline, self.rules), levels)

    def _score(self, name: str, forecast: Forecast, planning: Planning, levels: np.ndarray) -> Scored:
        comparison = Comparison(self.timeline, forecast, self._by_age, self.rules)
        card = Scorecard(
            name=name,
            unknown_share=float(np.mean(~forecast.known)),
            accuracy=comparison.accuracy(),
            alpha_lambda=alpha_lambda(self.timeline, forecast, self.rules),
            horizon=prognostic_horizon(self.timeline, forecast, self.rules),
            censored=comparison.censored(),
            planning=planning,
        )
        return Scored(card, forecast, comparison, levels)


def score(
    lives: Sequence[Life], estimates: Estimates, spec: ModelSpec, rules: Rules | None = None
) -> Scorecard:
    return Scorer(lives, spec, rules).model("model", estimates).card


def score_age_only(lives: Sequence[Life], spec: ModelSpec, rules: Rules | None = None) -> Scorecard:
    return Scorer(lives, spec, rules).age_only().card
