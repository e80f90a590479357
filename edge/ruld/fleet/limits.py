"""The `[limits]` table of the daemon's configuration."""

from pydantic import BaseModel, ConfigDict, Field

from ruld.domain.lives import MAX_GAP
from ruld.domain.readings import Reading
from ruld.lives import Derivation


class Limits(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    max_payload_bytes: int = Field(default=2**20, ge=1024, le=2**28)
    max_engines: int = Field(default=20_000, ge=1)
    max_cycles: int = Field(default=100_000, ge=1)
    max_gap: int = Field(default=MAX_GAP, ge=3)
    max_lives: int = Field(default=1000, ge=2, le=1000)
    max_journal_mb: float = Field(default=4096, gt=0, allow_inf_nan=False)


def within_limit(
    derivation: Derivation, fresh: list[Reading], limit: int
) -> tuple[list[Reading], list[Reading]]:
    """Those to log, and those to refuse. A full life still takes what may be the start of the next."""
    life = derivation.lives[-1]
    end = min((event.cycle for event in life.endings), default=None)
    room = {False: limit - len(life.rows), True: limit - len(derivation.strays) - len(derivation.repeats)}
    taken: list[Reading] = []
    refused: list[Reading] = []
    for reading in fresh:
        may_begin = bool((reading.cycle < life.counters[-1:]).any()) or (
            end is not None and reading.cycle > end
        )
        room[may_begin] -= 1
        (taken if room[may_begin] >= 0 else refused).append(reading)
    return taken, refused
