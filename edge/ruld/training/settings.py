"""Training's settings: flags, then RULD_* variables, then a TOML file."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from ruld.config_sources import ENV_PREFIX
from ruld.tables import Layout
from ruld.watching.learn import FALSE_ALARMS

LARGEST_CAP = 100_000


def _split(names: object) -> object:
    return [name.strip() for name in names.split(",") if name.strip()] if isinstance(names, str) else names


Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)]
Moment = Annotated[str, BeforeValidator(str)]  # TOML has dates of its own
Horizon = Annotated[int, Field(ge=1, le=10**6)]
Learner = Literal[
    "network",
    "wear-law",
    "paced-age",
    "extra-trees",
    "wear-trees",
    "boosted-trees",
    "kernel",
    "time-to-limit",
]
SUCCESSORS = {  # of the learners that 0.2.0 had
    "age": "paced-age",
    "plain-network": "network",
    "regressor": "network",
    "linear": "kernel",
    "life-trees": "wear-trees",
}
Competitor = Annotated[Learner, BeforeValidator(lambda name: SUCCESSORS.get(str(name), name))]


class TrainingSettings(BaseSettings, Layout):  # type: ignore[misc]
    """Every field of Layout is a setting too. What is left as None is decided from the data."""

    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX, env_ignore_empty=True, extra="forbid", frozen=True, allow_inf_nan=False
    )

    name: str | None = Field(default=None, pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,39}$")
    preset: Literal["default", "reference"] = "default"
    seed: int = Field(default=0, ge=0, lt=2**63)
    effort: float = Field(default=1, gt=0, le=1000)

    learners: Annotated[tuple[Competitor, ...], NoDecode, BeforeValidator(_split)] = get_args(Learner)
    horizons: Annotated[tuple[Horizon, ...], NoDecode, BeforeValidator(_split)] = Field((), max_length=16)
    failure_cost: float = Field(default=10, ge=1, le=10**6)

    false_alarms: float = Field(default=FALSE_ALARMS, ge=0.01, le=365)
    watch_only: bool = False
    since: Moment | None = None  # `from` is Python's word
    until: Moment | None = None
    unhealthy: Path | None = None
    by_component: bool = False

    settings: Names | None = None  # type: ignore[assignment]
    sensors: Names = ()
    attributes: Names = ()
    ignore: Names = ()
    rename: dict[str, str] = Field(default_factory=dict)
    trust: Names = ()
    rul_cap: float | None = Field(default=None, ge=5, le=LARGEST_CAP)
    degrading_below: float | None = Field(default=None, gt=0)
    critical_below: float | None = Field(default=None, gt=0)

    def layout(self) -> Layout:
        given: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(Layout)}
        given["renames"] = (*self.renames, *self.rename.items())
        if self.unhealthy or self.since or self.until:  # the tables need have no use for what only these need
            given["standing"] = (*self.standing, "date_order", "encoding", "timezone")
        return Layout(**{name: value for name, value in given.items() if value is not None})
