"""The margins by which a scored bundle beats age or another bundle, and the verdict that they lead to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ruld_trainer.evaluation.costs import best_fixed_age
from ruld_trainer.evaluation.planning import life_spans
from ruld_trainer.evaluation.scorecard import Scored, Scorer
from ruld_trainer.evaluation.verdict import Margin, Verdict, judge


@dataclass(frozen=True)
class HeadToHead:
    """The bundle beside a second one. The first margin counts most."""

    margins: list[Margin]
    worse: bool | None  # None where these lives cannot tell

    def in_words(self) -> list[str]:
        return [margin.in_words() for margin in self.margins]


def head_to_head(scorer: Scorer, model: Scored, other: Scored, cap: float) -> HeadToHead:
    """`cap` is the lower of the two bundles' caps, since one of them can say nothing past it."""
    timeline, rules, name = scorer.timeline, scorer.rules, other.card.name
    margins = _error_margins(scorer, model, other, name, cap)
    if model.alerts.due.any():
        spans, engine = life_spans(timeline, rules), timeline.engine[timeline.first]
        ours, theirs = (
            spans.on_alerts(timeline.length - each.alerts.lead, rules.min_lead, rules.failure_cost)
            for each in (model, other)
        )
        margins.append(Margin.of_bills(name, engine, ours, theirs, rules.seed))
    if not margins:
        return HeadToHead([], None)
    first, *rest = margins
    worse = first.clear_loss or first.large_loss or any(each.clear_loss and each.large_loss for each in rest)
    return HeadToHead(margins, worse)


def verdict_on(
    scorer: Scorer, model: Scored, rivalry: HeadToHead | None, seen_before: int, schedule: int | None
) -> Verdict:
    timeline, rules, by_age = scorer.timeline, scorer.rules, scorer.age_only
    accuracy = model.card.accuracy
    verdict = judge(
        _error_margins(scorer, model, by_age, "age alone", rules.rul_cap) if by_age else (),
        _saving(scorer, model, schedule),
        accuracy.all_cycles.coverage if accuracy and not timeline.mostly_censored else None,
        len(np.unique(timeline.engine[timeline.exact])),
        rules.failure_cost,
    )
    reasons = [*verdict.reasons, _alerts_in_words(model), *(rivalry.in_words() if rivalry else ())]
    if rivalry and rivalry.worse:
        advice = f"Do not deploy it: it is worse than {rivalry.margins[0].rival}."
        return Verdict("do not deploy", advice, reasons, verdict.margins)
    if seen_before and verdict.decision == "deploy":
        advice = f"It was trained on {seen_before:,} of these lives. Judge it on others before you deploy it."
        return Verdict("undecided", advice, reasons, verdict.margins)
    return replace(verdict, reasons=reasons)


def _saving(scorer: Scorer, model: Scored, schedule: int | None) -> Margin | None:
    timeline, rules = scorer.timeline, scorer.rules
    if not model.alerts.due.any():
        return None
    saving = Margin.of_costs(
        life_spans(timeline, rules),
        timeline.engine[timeline.first],
        timeline.length - model.alerts.lead,
        rules.min_lead,
        schedule or (best_fixed_age(scorer.curve, rules.failure_cost) if scorer.curve else None),
        rules.failure_cost,
        rules.seed,
    )
    if schedule:
        return replace(saving, rival=f"replacing at age {schedule:,}")
    return saving if scorer.curve else replace(saving, rival="running to failure")


def _error_margins(scorer: Scorer, ours: Scored, theirs: Scored, rival: str, cap: float) -> list[Margin]:
    """RMSE sees only the lives that failed, so where most did not, the Brier score stands alone."""
    timeline, seed = scorer.timeline, scorer.rules.seed
    if not (ours.comparison and theirs.comparison and timeline.exact.any()):
        return []
    horizons = [horizon for horizon in ours.risk if horizon in theirs.risk]
    brier = [_brier_margin(scorer, ours, theirs, rival, horizons)] if horizons else []
    if brier and timeline.mostly_censored:
        return brier
    errors, rival_errors = (each.errors_at(cap) for each in (ours.comparison, theirs.comparison))
    engine = timeline.engine[timeline.exact]
    return [Margin.of_errors("rmse", rival, engine, errors, rival_errors, seed=seed), *brier]


def _brier_margin(
    scorer: Scorer, ours: Scored, theirs: Scored, rival: str, horizons: Sequence[int]
) -> Margin:
    """Over all the horizons together."""
    errors, rival_errors = (
        np.concatenate([each.risk[horizon] - scorer.truths[horizon].failed for horizon in horizons])
        for each in (ours, theirs)
    )
    weights = np.concatenate([scorer.truths[horizon].weight for horizon in horizons])
    engine = np.tile(scorer.timeline.engine, len(horizons))
    return Margin.of_errors("brier", rival, engine, errors, rival_errors, weights, scorer.rules.seed)


def _alerts_in_words(model: Scored) -> str:
    alerts = model.alerts
    return (
        f"Critical alerts came in time for {alerts.in_time.sum():,} of {alerts.due.sum():,} failures, and "
        f"too early in {alerts.needless.sum():,} of {len(alerts.due):,} lives."
    )
