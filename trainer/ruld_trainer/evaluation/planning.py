"""What follows if each engine is replaced at its first alert, or else at a fixed age.

`ruld.alerts.scoring` defines a timely alert, a false one, and a failure that was due. Misses, lead and life
thrown away count only due failures, since counting the others would flatter the miss rate.
"""

from dataclasses import dataclass

import numpy as np

from ruld.alerts.scoring import AlertResults, LeadLimits, Spread, score_alerts
from ruld.domain.levels import LEVELS
from ruld_trainer.evaluation.costs import LifeSpans
from ruld_trainer.evaluation.rules import Rules
from ruld_trainer.evaluation.timeline import Timeline

WARNING, CRITICAL = LEVELS.index("warning"), LEVELS.index("critical")


@dataclass(frozen=True)
class Planning:
    failures_due: int
    missed: int
    never_alerted: int  # of those missed; the rest were alerted, but not in time
    lead: Spread | None  # of the due failures that were alerted at all
    thrown_away: float | None  # mean cycles, over due failures
    thrown_away_share: float | None  # of their whole lives
    alerted: int  # of all lives, as are the figures below
    false_alerts: int
    longest_lead: int | None
    repeated: int  # lives that reached the level more than once
    alerts_per_life: float  # rises to warning or critical


def failures_due(timeline: Timeline, rules: Rules) -> np.ndarray:
    return timeline.followed_to(rules.min_lead) | (timeline.failed_in_service & timeline.exact[timeline.last])


def life_spans(timeline: Timeline, rules: Rules) -> LifeSpans:
    due = failures_due(timeline, rules)
    overhauled = np.array([life.outcome == "preventive" for life in timeline.lives])
    end = np.where(due, timeline.length, timeline.age[timeline.last])
    return LifeSpans(timeline.age[timeline.first], end, due, overhauled)


def alert_results(timeline: Timeline, standing: np.ndarray, rules: Rules) -> AlertResults:
    limits = LeadLimits(rules.min_lead, rules.max_lead)
    return score_alerts(timeline.first, timeline.remaining, standing, failures_due(timeline, rules), limits)


def on_alerts(timeline: Timeline, levels: np.ndarray, rules: Rules, level: int = CRITICAL) -> Planning:
    """`levels` is the level after each row, and an engine is pulled once it reaches `level`."""
    before = np.roll(levels, 1)
    before[timeline.first] = 0
    reached = timeline.count_per_life((levels >= level) & (before < level))
    results = alert_results(timeline, levels >= level, rules)
    return _planning(timeline, results, int((levels > before).sum()), int((reached > 1).sum()))


def at_fixed_age(timeline: Timeline, rules: Rules, age: int) -> Planning:
    """A scheduled replacement needs no notice: it only has to come before the failure."""
    leads, due = timeline.length - age, failures_due(timeline, rules)
    replaced = (due | (timeline.age[timeline.last] >= age)) & (leads >= timeline.exact[timeline.last])
    leads = np.where(replaced, leads, np.nan)
    results = AlertResults(leads, due, due & replaced, leads > rules.max_lead)
    return _planning(timeline, results, int(replaced.sum()), 0)


def _planning(timeline: Timeline, results: AlertResults, alerts: int, repeated: int) -> Planning:
    due, leads = results.due, results.lead[results.due & results.alerted]
    count, thrown_away = int(due.sum()), float(leads.sum())
    return Planning(
        failures_due=count,
        missed=int(results.missed.sum()),
        never_alerted=int(results.never_warned.sum()),
        lead=Spread.of(leads),
        thrown_away=thrown_away / count if count else None,
        thrown_away_share=thrown_away / max(int(timeline.length[due].sum()), 1) if count else None,
        alerted=int(results.alerted.sum()),
        false_alerts=int(results.needless.sum()),
        longest_lead=int(np.nanmax(results.lead)) if results.alerted.any() else None,
        repeated=repeated,
        alerts_per_life=alerts / len(due),
    )
