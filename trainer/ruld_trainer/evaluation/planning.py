"""What follows if each engine is replaced at its first critical alert, or else at a fixed age.

Misses, lead and life thrown away count only failures that were due: lives read until the alert had to have
come, or that failed in service. A record that stops sooner can show an early alert but never a late one,
so counting it would flatter the miss rate. A false alert needs no failure: lasting too long proves it.
"""

from dataclasses import dataclass

import numpy as np

from ruld.alerts.scoring import Spread
from ruld.domain.levels import LEVELS, AlertPolicy, Level, next_level
from ruld.model.estimates import Estimates
from ruld_trainer.evaluation.rules import Rules
from ruld_trainer.evaluation.timeline import Timeline

CRITICAL = LEVELS.index("critical")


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
    repeated: int  # lives that became critical more than once
    alerts_per_life: float  # rises to warning or critical


def alert_levels(timeline: Timeline, estimates: Estimates, policy: AlertPolicy) -> np.ndarray:
    """The daemon's alert level after each row, as an index into LEVELS."""
    values = {"rul": estimates.rul, "rul_low": estimates.low, "rul_high": estimates.high}[policy.on]
    rows = np.flatnonzero(timeline.kept)
    levels = []
    for first, last in zip(timeline.first, timeline.last, strict=True):
        level: Level = "ok"
        life = rows[first : last + 1]
        for row, value in zip(life.tolist(), values[life].tolist(), strict=True):
            level = next_level(policy, level, value, estimates.rul[row], estimates.flags[row])
            levels.append(LEVELS.index(level))
    return np.array(levels, np.int8)


def alert_leads(timeline: Timeline, levels: np.ndarray) -> np.ndarray:
    """For each life, the cycles left at its first critical alert (at least, if censored), or NaN."""
    rows = timeline.first_row_where(levels == CRITICAL)
    return np.where(rows >= 0, timeline.remaining[rows], np.nan)


def failures_due(timeline: Timeline, rules: Rules) -> np.ndarray:
    return timeline.followed_to(rules.min_lead) | (timeline.failed_in_service & timeline.exact[timeline.last])


def warned_in_time(timeline: Timeline, levels: np.ndarray, rules: Rules) -> np.ndarray:
    """For each life: did a critical alert stand while it was timely? A false one that cleared is no catch."""
    in_time = timeline.remaining >= rules.min_lead
    followed = np.roll(in_time, -1)
    followed[timeline.last] = False
    timely = in_time & ((timeline.remaining <= rules.max_lead) | ~followed)
    return timeline.count_per_life(timely & (levels == CRITICAL)) > 0


def on_alerts(timeline: Timeline, levels: np.ndarray, rules: Rules) -> Planning:
    before = np.roll(levels, 1)
    before[timeline.first] = 0
    rises = levels > before
    criticals = timeline.count_per_life(rises & (levels == CRITICAL))
    leads, caught = alert_leads(timeline, levels), warned_in_time(timeline, levels, rules)
    return _planning(timeline, rules, leads, caught, int(rises.sum()), int((criticals > 1).sum()))


def at_fixed_age(timeline: Timeline, rules: Rules) -> Planning:
    """A scheduled replacement needs no notice: it only has to come before the failure."""
    leads = _lengths(timeline) - rules.replace_at
    reached = failures_due(timeline, rules) | (timeline.age[timeline.last] >= rules.replace_at)
    replaced = reached & (leads >= timeline.exact[timeline.last])
    return _planning(timeline, rules, np.where(replaced, leads, np.nan), replaced, int(replaced.sum()), 0)


def _lengths(timeline: Timeline) -> np.ndarray:
    return timeline.remaining[timeline.first] + 1


def _planning(
    timeline: Timeline, rules: Rules, leads: np.ndarray, caught: np.ndarray, alerts: int, repeated: int
) -> Planning:
    due, alerted = failures_due(timeline, rules), ~np.isnan(leads)
    count, thrown_away = int(due.sum()), float(leads[due & alerted].sum())
    return Planning(
        failures_due=count,
        missed=int((due & ~caught).sum()),
        never_alerted=int((due & ~alerted).sum()),
        lead=Spread.of(leads[due & alerted]),
        thrown_away=thrown_away / count if count else None,
        thrown_away_share=thrown_away / int(_lengths(timeline)[due].sum()) if count else None,
        alerted=int(alerted.sum()),
        false_alerts=int((leads > rules.max_lead).sum()),
        longest_lead=int(leads[alerted].max()) if alerted.any() else None,
        repeated=repeated,
        alerts_per_life=alerts / len(leads),
    )
