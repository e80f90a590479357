"""The choices that figures depend on."""

from dataclasses import dataclass

import numpy as np

from ruld.alerts.scoring import ModelBounds
from ruld.domain.levels import AlertPolicy
from ruld.errors import UserError
from ruld.model.spec import ModelSpec
from ruld_trainer.evaluation.baseline import age_curve
from ruld_trainer.evaluation.costs import FAILURE_COST
from ruld_trainer.evaluation.timeline import Timeline

HORIZON_TOLERANCE = 0.1  # of the cap
FAILED_BY_FIXED_AGE = 0.1  # the B10 life


@dataclass(frozen=True)
class Rules:
    rul_cap: float
    degrading_below: float
    critical_below: float
    alerts: AlertPolicy
    min_lead: float  # an alert with fewer cycles left comes too late to plan for
    max_lead: float  # one with more left is false
    replace_at: int | None  # the age of scheduled replacement, which alerts are compared with
    horizon_tolerance: float  # cycles
    alpha: float = 0.2
    seed: int = 0
    horizons: tuple[int, ...] = ()  # of the risks
    failure_cost: float = FAILURE_COST

    def __post_init__(self) -> None:
        if not (1 <= self.failure_cost < np.inf and self.min_lead >= 0):
            raise UserError("a failure's cost must be 1 planned replacement or more, and a lead 0 or more")
        if self.min_lead > self.max_lead:
            raise UserError(f"--min-lead ({self.min_lead:g}) is above --max-lead ({self.max_lead:g})")

    @classmethod
    def of(cls, spec: ModelSpec, timeline: Timeline | None = None) -> "Rules":
        """The defaults that suit a bundle. Change any with `dataclasses.replace`."""
        curve = age_curve(spec)
        lengths = timeline.length[timeline.exact[timeline.last]] if timeline else ()
        usual_life = float(np.median(lengths)) if len(lengths) else None
        return cls(
            spec.rul_cap,
            spec.degrading_below,
            spec.critical_below,
            spec.alerts,
            *ModelBounds.of(spec, spec.alerts).leads(usual_life),
            replace_at=curve.age_when_failed(FAILED_BY_FIXED_AGE) - 1 if curve else None,
            horizon_tolerance=HORIZON_TOLERANCE * spec.rul_cap,
            horizons=spec.risk.horizons if spec.risk else (),
            failure_cost=spec.failure_cost,
        )
