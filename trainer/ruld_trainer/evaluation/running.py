"""From files to a summary: reads the table, runs each bundle over it, and scores them."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ruld.errors import UserError
from ruld.fleet.limits import AlertSettings
from ruld.model.backends.base import verify
from ruld.model.backends.cpu import CpuBackend
from ruld.model.bundle import Bundle
from ruld.model.estimates import Estimates
from ruld.model.estimator import Estimator
from ruld.model.spec import ModelSpec
from ruld.tables import Layout, Life, estimate_lives, read_history
from ruld_trainer.evaluation.rules import Rules
from ruld_trainer.evaluation.scorecard import Scored, Scorer
from ruld_trainer.evaluation.summary import Summary, seem_trained_on, summarise
from ruld_trainer.evaluation.timeline import Timeline
from ruld_trainer.evaluation.truth import with_truth


@dataclass(frozen=True)
class Request:
    file: Path
    bundle: Bundle
    truth: Path | None = None
    against: Bundle | None = None
    layout: Layout = field(default_factory=Layout)
    alerts: AlertSettings = field(default_factory=AlertSettings)
    rules: Mapping[str, Any] = field(default_factory=dict)  # the fields of Rules that the user set
    limits: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A summary, with the rows that a report draws."""

    summary: Summary
    spec: ModelSpec
    timeline: Timeline
    model: Scored


def evaluate(request: Request) -> Evaluation:
    bundle, other, spec = request.bundle, request.against, request.bundle.spec
    rules = replace(Rules.of(spec), alerts=request.alerts.policy(spec.alerts), **request.rules)
    lives = _read_lives(request, spec)
    # Read before any inference, so that a fault in either shows at once.
    other_lives = (
        _read_lives(request, other.spec) if other and other.spec.channels != spec.channels else lives
    )
    scorer = Scorer(lives, spec, rules)
    model, against = scorer.model(bundle.name, _estimate(lives, bundle)), None
    if other:
        against = scorer.model(
            other.name, _estimate(other_lives, other), request.alerts.policy(other.spec.alerts)
        )
    truth = str(request.truth) if request.truth else None
    summary = summarise(scorer, model, against, request.limits, truth, _notes(request, lives))
    return Evaluation(summary, spec, scorer.timeline, model)


def _read_lives(request: Request, spec: ModelSpec) -> list[Life]:
    lives = read_history([request.file], request.layout, spec).lives
    if request.truth:
        return with_truth(lives, request.truth, request.layout)
    if all(life.outcome is None and life.failure_cycle is None for life in lives):
        raise UserError(
            f"{request.file} does not say when its engines failed. Give their remaining lives with --truth "
            "FILE (such as NASA's RUL_FD001.txt); or add a column `outcome` (failed, preventive, running); "
            "or name one with --outcome-column, --rul-column or --life-column; or pass --all-failed if "
            "every engine failed at its last cycle"
        )
    return lives


def _estimate(lives: list[Life], bundle: Bundle) -> Estimates:
    with closing(CpuBackend(bundle)) as backend:
        verify(backend, bundle)
        return estimate_lives(lives, Estimator(bundle.spec, backend.infer))


def _notes(request: Request, lives: list[Life]) -> list[str]:
    bundle, other = request.bundle, request.against
    notes = [
        f"Each life here is exactly as long as one that {each.name} was trained on. If they are the same "
        "lives, its figures are too good."
        for each in (bundle, other)
        if each and seem_trained_on(lives, each.spec)
    ]
    if other and other.spec.rul_cap != bundle.spec.rul_cap:
        notes.append(
            f"{other.name} has a cap of {other.spec.rul_cap:g}, and is scored at {bundle.spec.rul_cap:g}. "
            "Compare the two by their planning figures."
        )
    if other and request.alerts.policy(other.spec.alerts) != request.alerts.policy(bundle.spec.alerts):
        policy = request.alerts.policy(other.spec.alerts)
        notes.append(
            f"{other.name} alerts by its own bounds: critical is {policy.on} at or under {policy.critical:g}."
        )
    return notes
