"""The `[limits]` table of the daemon's configuration."""

from pydantic import BaseModel, ConfigDict, Field

from ruld.domain.lives import MAX_GAP


class Limits(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    max_payload_bytes: int = Field(default=2**20, ge=1024, le=2**28)
    max_engines: int = Field(default=20_000, ge=1)
    max_cycles: int = Field(default=1_000_000, ge=1)
    max_gap: int = Field(default=MAX_GAP, ge=3)
    max_lives: int = Field(default=1000, ge=2, le=1000)
    max_journal_mb: float = Field(default=4096, gt=0, allow_inf_nan=False)
