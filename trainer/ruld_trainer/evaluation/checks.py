"""Limits that a user sets on the figures. A figure that cannot be measured fails its limit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the command builds its options from this module, before numpy is needed
    from ruld_trainer.evaluation.scorecard import Scorecard

FAIL_IF_WORSE = "--fail-if-worse"

Figure = Callable[["Scorecard"], float | None]


@dataclass(frozen=True)
class Limit:
    option: str
    what: str
    figure: Figure
    is_share: bool = False

    @property
    def is_floor(self) -> bool:
        return self.option.startswith("--min")


@dataclass(frozen=True)
class LimitCheck:
    option: str
    what: str
    limit: float
    value: float | None
    passed: bool

    @property
    def as_given(self) -> str:
        return self.option if self.option == FAIL_IF_WORSE else f"{self.option} {self.limit:g}"


def at(path: str) -> Figure:
    """The figure at a dotted path of a scorecard, or None where its section is absent."""
    part = path.partition(".")[0]
    return lambda card: None if getattr(card, part) is None else attrgetter(path)(card)


def not_worse(worse: bool | None) -> LimitCheck:
    value = None if worse is None else int(worse)
    return LimitCheck(FAIL_IF_WORSE, "worse than the other bundle", 0, value, worse is False)


def _missed(card: "Scorecard") -> int | None:
    return card.planning.missed if card.planning.failures_due else None


LIMITS = (
    Limit("--max-rmse", "RMSE over all cycles", at("accuracy.all_cycles.rmse.value")),
    Limit("--max-last-rmse", "RMSE at the last cycle", at("accuracy.last_cycle.rmse.value")),
    Limit("--max-nasa-score", "NASA score", at("accuracy.nasa_score")),
    Limit("--min-coverage", "coverage over all cycles", at("accuracy.all_cycles.coverage.value"), True),
    Limit("--max-width", "mean interval width", at("accuracy.all_cycles.width")),
    Limit("--max-unknown", "share of unknown estimates", at("unknown_share"), True),
    Limit("--max-called-normal", "failing lives called normal", at("accuracy.called_normal.lives")),
    Limit("--max-missed", "failures missed", _missed),
    Limit("--max-false-alerts", "false alerts", at("planning.false_alerts")),
)


def check(card: "Scorecard", bounds: Mapping[str, float]) -> list[LimitCheck]:
    """`bounds` maps options of LIMITS to their values."""
    checks = []
    for limit in LIMITS:
        if (bound := bounds.get(limit.option)) is not None:
            value = limit.figure(card)
            passed = value is not None and (value >= bound if limit.is_floor else value <= bound)
            checks.append(LimitCheck(limit.option, limit.what, bound, value, passed))
    return checks
