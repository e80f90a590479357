"""The lives that an engineer should look at, the most serious first."""

from dataclasses import dataclass

import numpy as np

from ruld_trainer.evaluation.scorecard import Scored
from ruld_trainer.evaluation.timeline import Timeline

MOST_FINDINGS = 50


@dataclass(frozen=True)
class LifeFinding:
    engine: str
    life: int
    problem: str
    lead: int | None  # cycles left at its first critical alert
    censored: bool  # so the lead is at least that


def find(timeline: Timeline, scored: Scored) -> dict[int, LifeFinding]:
    """By index into the timeline's lives. A life is listed once, under its worst problem."""
    alerts, leads = scored.alerts, scored.alerts.lead
    problems = {
        "called normal near failure": scored.comparison.called_normal() if scored.comparison else [],
        "failed with no alert": alerts.never_warned,
        "no timely alert": alerts.late,
        "never had an estimate": timeline.count_per_life(scored.known) == 0,
        "false alert": alerts.needless,
    }
    found: dict[int, LifeFinding] = {}
    for problem, lives in problems.items():
        for at in np.flatnonzero(lives).tolist():
            if at not in found and len(found) < MOST_FINDINGS:
                life, lead = timeline.lives[at], None if np.isnan(leads[at]) else int(leads[at])
                found[at] = LifeFinding(life.engine, life.number, problem, lead, life.failure_cycle is None)
    return found
