"""One bundle on one table: everything that `ruld evaluate` says. `Summary` is the JSON, key for key."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ruld_trainer.evaluation.baseline import COVERAGE
from ruld_trainer.evaluation.bootstrap import Bounded
from ruld_trainer.evaluation.checks import FAIL_IF_WORSE, LimitCheck, check, not_worse
from ruld_trainer.evaluation.findings import LifeFinding, find
from ruld_trainer.evaluation.judging import HeadToHead, head_to_head, verdict_on
from ruld_trainer.evaluation.rules import Rules
from ruld_trainer.evaluation.scorecard import Scorecard, Scored, Scorer
from ruld_trainer.evaluation.timeline import Timeline
from ruld_trainer.evaluation.verdict import Verdict

FEW_ENGINES = 20


@dataclass(frozen=True)
class FleetCounts:
    engines: int
    lives: int
    run_to_failure: int
    stopped_early: int  # the failure is known, and lies after the last reading
    censored: int
    rows: int  # scored
    rows_past_failure: int

    @classmethod
    def of(cls, timeline: Timeline) -> "FleetCounts":
        known, whole = int(timeline.exact[timeline.last].sum()), int(timeline.followed_to(0).sum())
        return cls(
            engines=int(timeline.engine.max()) + 1,
            lives=len(timeline.lives),
            run_to_failure=whole,
            stopped_early=known - whole,
            censored=len(timeline.lives) - known,
            rows=len(timeline.life),
            rows_past_failure=len(timeline.kept) - len(timeline.life),
        )


@dataclass(frozen=True)
class Summary:
    file: str
    truth: str | None
    fleet: FleetCounts
    rules: Rules
    model: Scorecard
    against: Scorecard | None
    age_only: Scorecard | None  # None where no bundle has seen failures
    rmse_less_against: Bounded | None
    rmse_less_age_only: Bounded | None
    verdict: Verdict
    head_to_head: HeadToHead | None
    findings: list[LifeFinding]
    notes: list[str]
    checks: list[LimitCheck]
    passed: bool

    @property
    def cards(self) -> list[Scorecard]:
        return [card for card in (self.model, self.against, self.age_only) if card]


def summarise(
    scorer: Scorer,
    model: Scored,
    against: Scored | None,
    limits: Mapping[str, float],
    truth: str | None = None,
    notes: Sequence[str] = (),
    common_cap: float = np.inf,
    seen_before: int = 0,
    schedule: int | None = None,
) -> Summary:
    """`seen_before` counts the lives that trained the model. `schedule` is the user's age of replacement."""
    timeline, age_only, checks = scorer.timeline, scorer.age_only, check(model.card, limits)
    fleet, less_age_only = FleetCounts.of(timeline), _rmse_less(model, age_only)
    first, *others = dict.fromkeys(life.source for life in timeline.lives)
    rivalry = head_to_head(scorer, model, against, common_cap) if against else None
    if FAIL_IF_WORSE in limits:
        checks.append(not_worse(rivalry.worse if rivalry else None))
    return Summary(
        file=first + f" and {len(others):,} more" * bool(others),
        truth=truth,
        fleet=fleet,
        rules=scorer.rules,
        model=model.card,
        against=against.card if against else None,
        age_only=age_only.card if age_only else None,
        rmse_less_against=_rmse_less(model, against),
        rmse_less_age_only=less_age_only,
        verdict=verdict_on(scorer, model, rivalry, seen_before, schedule),
        head_to_head=rivalry,
        findings=list(find(timeline, model).values()),
        notes=[
            *_shortcomings(model.card, less_age_only, timeline.mostly_censored),
            *notes,
            *(_cautions(fleet, model.card, scorer.rules) if model.comparison else ()),
        ],
        checks=checks,
        passed=all(result.passed for result in checks),
    )


def _rmse_less(model: Scored, other: Scored | None) -> Bounded | None:
    if model.comparison and other and other.comparison:
        return model.comparison.rmse_less(other.comparison)
    return None


def _shortcomings(card: Scorecard, less_age_only: Bounded | None, mostly_censored: bool) -> Iterator[str]:
    """What is wrong with the model whatever limits the user sets."""
    if not card.accuracy or not less_age_only:
        return
    coverage = card.accuracy.all_cycles.coverage
    if called := card.accuracy.called_normal.lives:
        yield f"Lives were called normal shortly before they failed: {called:,}."
    if mostly_censored:
        return
    if coverage.high is not None and coverage.high < COVERAGE:
        yield f"The {COVERAGE:.0%} interval does not hold on this fleet: it covers {coverage.value:.1%}."
    if less_age_only.high is not None and less_age_only.high >= 0:
        yield "This fleet does not show the model to be better than age alone."


def _cautions(fleet: FleetCounts, card: Scorecard, rules: Rules) -> Iterator[str]:
    failures, due = fleet.lives - fleet.censored, card.planning.failures_due
    if card.unknown_share:
        yield (
            f"Estimates are unknown for {round(card.unknown_share * fleet.rows):,} of {fleet.rows:,} "
            "readings. They are scored as the age-only estimate, and as outside their interval."
        )
    if not failures:
        yield (
            "No life has a known failure, so accuracy cannot be measured: only estimates that were too low, "
            "and alerts that came too early."
        )
    elif fleet.censored:
        yield (
            f"Accuracy rests on the lives with a known failure ({failures:,}), and censored ones "
            f"({fleet.censored:,}) are scored apart. Those that fail before an overhaul tend to be short."
        )
    if 0 < failures < FEW_ENGINES:
        yield f"Lives with a known failure are few ({failures}), so the bounds themselves are rough."
    if fleet.run_to_failure > fleet.stopped_early:
        yield "These lives end at failure, so their last cycle says little. Judge by all cycles."
    if due < failures:
        yield (
            f"Misses, lead and life thrown away count {due:,} of the {failures:,} failures. The other "
            f"records stop with over {rules.min_lead:g} cycles left, when a timely alert could still come."
        )
    if fleet.rows_past_failure:
        yield f"Readings after their engine's failure are not scored: {fleet.rows_past_failure:,}."
