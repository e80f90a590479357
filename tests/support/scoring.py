"""Lives and estimates written by hand, for figures that can be worked out on paper."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from ruld.domain.levels import AlertPolicy
from ruld.model.estimates import Estimates, health_of
from ruld.tables import Life
from ruld_trainer.evaluation.rules import Rules
from ruld_trainer.evaluation.scorecard import Scorer
from ruld_trainer.evaluation.timeline import Timeline

# One training life that failed at 21, so the age-only estimate is min(21 - age, 10).
SPEC = SimpleNamespace(
    rul_cap=10.0,
    degrading_below=8.0,
    critical_below=4.0,
    alerts=AlertPolicy("rul", warning=8.0, critical=4.0, hysteresis=1.0),
    failure_ages=(21,),
    censored_ages=(),
    failure_entries=(),
    censored_entries=(),
    failure_cost=10,
    gives_rul=True,
    risk=None,
    features=SimpleNamespace(latest_join=0, oldest_age=None),
)


def life(remaining, engine="1", outcome=None, number=1, first_cycle=1):
    """A life whose readings have these true remaining lives."""
    cycles = first_cycle + remaining[0] - np.array(remaining)
    outcome = outcome or ("failed" if remaining[-1] <= 0 else "running")
    failure = first_cycle + remaining[0]
    return Life(
        "fleet.csv",
        engine,
        cycles,
        np.zeros((len(cycles), 0)),
        number,
        outcome=outcome,
        failure_cycle=failure,
    )


def censored(cycles, engine="1"):
    return Life("fleet.csv", engine, np.array(cycles), np.zeros((len(cycles), 0)), outcome="preventive")


def estimates(rul, low=None, high=None, flags=None):
    """None is unknown. Intervals reach one cycle either way unless given."""
    rul = np.array(rul, float)
    return Estimates(
        rul=rul,
        low=rul - 1 if low is None else np.array(low, float),
        high=rul + 1 if high is None else np.array(high, float),
        capped=rul >= SPEC.rul_cap,
        health=health_of(SPEC, rul),
        regime=np.zeros(len(rul), int),
        flags=flags or [()] * len(rul),
        drift=np.zeros((len(rul), 0)),
        young_distance=np.full(len(rul), np.nan),
        risk=np.zeros((len(rul), 0)),
        days=np.full((len(rul), 3), np.nan),
        anomaly=np.full(len(rul), np.nan),
        suspect=np.full(len(rul), -1),
        suspect_reads=np.full(len(rul), np.nan),
        suspect_expected=np.full(len(rul), np.nan),
        expected=np.zeros((len(rul), 0)),
    )


def rules(**changes):
    return replace(Rules.of(SPEC), **changes)


def scorer_of(lives, **changes):
    return Scorer(Timeline.of(lives, SPEC), SPEC, rules(**changes))


def card(lives, rul, low=None, high=None, flags=None, **changes):
    return scorer_of(lives, **changes).model("model", estimates(rul, low, high, flags)).card
