"""What age alone says about remaining life: the Kaplan-Meier curve of a bundle's training lives."""

import numpy as np

from ruld.errors import UserError
from ruld.model.spec import ModelSpec
from ruld_trainer.evaluation.timeline import Forecast
from ruld_trainer.survival import SurvivalCurve

COVERAGE = 0.9  # what every interval promises


def age_curve(spec: ModelSpec) -> SurvivalCurve | None:
    """None for a bundle that saw no failure."""
    if not (spec.gives_rul and spec.failure_ages):
        if spec.asks_graph and spec.features.oldest_age is None:
            raise UserError("this bundle does not record how long its training lives were: train it again")
        return None
    return SurvivalCurve.of(
        spec.failure_ages, spec.censored_ages, spec.failure_entries + spec.censored_entries
    )


def forecast_by_age(curve: SurvivalCurve, ages: np.ndarray, cap: float) -> Forecast:
    tail = (1 - COVERAGE) / 2
    return Forecast(
        curve.mean(ages, cap), curve.quantile(ages, tail, cap), curve.quantile(ages, 1 - tail, cap)
    )
