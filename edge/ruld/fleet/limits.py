"""The `[limits]` and `[alerts]` tables of the daemon's configuration."""

from typing import Literal

from msgspec.structs import replace
from pydantic import BaseModel, ConfigDict, Field

from ruld.domain.levels import AlertPolicy
from ruld.domain.lives import MAX_GAP
from ruld.errors import UserError
from ruld.lives.records import MAX_CYCLES


class Limits(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    max_payload_bytes: int = Field(default=2**20, ge=1024, le=2**28)
    max_engines: int = Field(default=20_000, ge=1)
    max_cycles: int = Field(default=MAX_CYCLES, ge=1)
    max_gap: int = Field(default=MAX_GAP, ge=3)
    max_lives: int = Field(default=20, ge=2, le=1000)
    max_journal_mb: float = Field(default=4096, gt=0, allow_inf_nan=False)


class AlertSettings(BaseModel):
    """What is not set comes from the bundle, whose bounds fit its equipment."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    on: Literal["rul_low", "rul", "rul_high"] | None = None
    warning: float | None = Field(default=None, ge=0)
    critical: float | None = Field(default=None, ge=0)
    hysteresis: float | None = Field(default=None, ge=0)
    stale_after_seconds: float = Field(default=24 * 3600, gt=0)
    sensor_failed_after: int = Field(default=5, ge=1)

    def policy(self, of_bundle: AlertPolicy) -> AlertPolicy:
        chosen = self.model_dump(include=set(AlertPolicy.__struct_fields__), exclude_none=True)
        policy = replace(of_bundle, **chosen)
        if policy.critical > policy.warning:
            raise UserError(
                f"alerts.critical ({policy.critical:g}) is above alerts.warning ({policy.warning:g}): "
                "set both, with critical the lower"
            )
        return policy
