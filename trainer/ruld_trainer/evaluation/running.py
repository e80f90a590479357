"""From files to a summary: reads the table, runs each bundle over it, and scores them."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ruld.alerts.policy import AlertSettings
from ruld.domain.levels import AlertPolicy
from ruld.errors import UserError
from ruld.model.backends.base import verify
from ruld.model.backends.cpu import CpuBackend
from ruld.model.bundle import Bundle
from ruld.model.estimator import estimator_for
from ruld.model.spec import ModelSpec
from ruld.tables import History, Layout, Life, estimate_lives
from ruld_trainer.evaluation.parts import Part
from ruld_trainer.evaluation.rules import Rules
from ruld_trainer.evaluation.scorecard import Scored, Scorer
from ruld_trainer.evaluation.seen import lives_seen
from ruld_trainer.evaluation.sheets import bound_in_words
from ruld_trainer.evaluation.summary import Summary, summarise
from ruld_trainer.evaluation.timeline import Timeline
from ruld_trainer.evaluation.truth import with_truth


@dataclass(frozen=True)
class Options:
    truth: Path | None
    layout: Layout
    alerts: AlertSettings
    rules: Mapping[str, Any]  # the fields of Rules that the user set
    limits: Mapping[str, float]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A summary, with the rows that a report draws."""

    summary: Summary
    spec: ModelSpec
    timeline: Timeline
    model: Scored


def evaluate(part: Part, options: Options) -> Evaluation:
    bundle, other = part.bundle, part.against
    bundles = [each for each in (bundle, other) if each]
    with_rul = [each.spec for each in bundles if each.spec.gives_rul]
    # Read before any inference, so that a fault in either shows at once.
    histories = [_read(part, options, each.spec) for each in bundles]
    lives, other_lives = histories[0].lives, histories[-1].lives
    seen = [lives_seen(history, each.spec) for history, each in zip(histories, bundles, strict=True)]
    if [(each.engine, len(each.cycles)) for each in lives] != [
        (each.engine, len(each.cycles)) for each in other_lives
    ]:
        raise UserError(
            "the two bundles cut this table into different cycles, so they cannot be compared on it"
        )

    spec = (with_rul or [bundle.spec])[0]  # whose scale and ages both are scored by
    timeline = Timeline.of(lives, spec)
    rules = replace(Rules.of(spec, timeline), **options.rules)
    policies = [_policy(options.alerts, each.spec, rules, spec) for each in bundles]
    watched = {policy.horizon for policy in policies if policy.horizon}
    rules = replace(rules, alerts=policies[0], horizons=tuple(sorted({*rules.horizons, *watched})))
    scorer = Scorer(timeline, spec, rules)
    model = _score(scorer, bundle, lives, policies[0])
    summary = summarise(
        scorer,
        model,
        _score(scorer, other, other_lives, policies[-1]) if other else None,
        options.limits,
        truth=str(options.truth) if options.truth else None,
        notes=_notes(bundles, policies, seen),
        common_cap=min(each.rul_cap for each in with_rul or [spec]),
        seen_before=seen[0],
        schedule=options.rules.get("replace_at"),
    )
    return Evaluation(summary, bundle.spec, timeline, model)


def _policy(settings: AlertSettings, spec: ModelSpec, rules: Rules, leading: ModelSpec) -> AlertPolicy:
    """Where only one bundle gives RUL, the settings are meant for that one."""
    return (
        settings.policy(spec.alerts, rules.horizons) if spec.gives_rul == leading.gives_rul else spec.alerts
    )


def _read(part: Part, options: Options, spec: ModelSpec) -> History:
    history = part.read(spec, not options.truth)
    lives = history.lives
    if options.truth:
        return replace(history, lives=with_truth(lives, options.truth, options.layout))
    if all(life.outcome is None and life.failure_cycle is None for life in lives):
        raise UserError(
            f"{lives[0].source} does not say when its engines failed. Give their remaining lives with "
            "--truth FILE (such as NASA's RUL_FD001.txt); or add a column `outcome` (failed, preventive, "
            "running); or pass --failures, --fails-at, --outcome-column, --rul-column or --life-column; or "
            "--all-failed if every engine failed at its last cycle, or --none-failed if none did"
        )
    return history


def _score(scorer: Scorer, bundle: Bundle, lives: list[Life], policy: AlertPolicy) -> Scored:
    with closing(CpuBackend(bundle)) as backend:
        verify(backend, bundle)
        estimates = estimate_lives(lives, estimator_for(bundle, backend.infer, scorer.rules.horizons))
    return scorer.model(bundle.name, estimates, policy, bundle.spec.gives_rul)


def _notes(bundles: list[Bundle], policies: list[AlertPolicy], seen: list[int]) -> list[str]:
    notes = [
        f"{each.name} was trained on {count:,} of these lives, so its figures are too good."
        for each, count in zip(bundles, seen, strict=True)
        if count
    ]
    notes += [
        f"{each.name} gives no RUL, so only its alerts are scored."
        for each in bundles
        if not each.spec.gives_rul
    ]
    ours, other = bundles[0].spec, bundles[-1]
    if ours.gives_rul and other.spec.gives_rul and other.spec.rul_cap != ours.rul_cap:
        notes.append(
            f"{other.name} has a cap of {other.spec.rul_cap:g}, and the tables score it at {ours.rul_cap:g}. "
            "The verdict compares the two at the lower cap."
        )
    if policies[-1] != policies[0]:
        notes.append(f"{other.name} alerts by its own bounds: critical is {bound_in_words(policies[-1])}.")
    return notes
