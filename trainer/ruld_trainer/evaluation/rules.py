"""The choices that figures depend on."""

from dataclasses import dataclass

from ruld.domain.levels import AlertPolicy
from ruld.errors import UserError
from ruld.model.spec import ModelSpec
from ruld_trainer.evaluation.baseline import AgeBaseline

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
    replace_at: int  # the age of scheduled replacement, which alerts are compared with
    horizon_tolerance: float  # cycles
    alpha: float = 0.2
    seed: int = 0

    def __post_init__(self) -> None:
        if self.min_lead > self.max_lead:
            raise UserError(f"--min-lead ({self.min_lead:g}) is above --max-lead ({self.max_lead:g})")

    @classmethod
    def of(cls, spec: ModelSpec) -> "Rules":
        """The defaults that suit a bundle. Change any with `dataclasses.replace`."""
        return cls(
            rul_cap=spec.rul_cap,
            degrading_below=spec.degrading_below,
            critical_below=spec.critical_below,
            alerts=spec.alerts,
            min_lead=spec.critical_below / 2,
            max_lead=spec.degrading_below,
            replace_at=AgeBaseline.of(spec).age_when_failed(FAILED_BY_FIXED_AGE) - 1,
            horizon_tolerance=HORIZON_TOLERANCE * spec.rul_cap,
        )
