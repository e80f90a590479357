"""Critical is 4 or less and clears above 5. An alert is timely with 2 to 8 cycles left."""

import pytest
from pytest import approx

from ruld.domain.levels import AlertPolicy
from tests.support.scoring import card, censored, life, rules, scorer_of

WHOLE = [19, 9, 8, 2, 1, 0]


def alerting_at(left):
    return [4 if remaining <= left else 10 for remaining in WHOLE]


def test_misses_false_alerts_and_life_thrown_away():
    leads = (9, 8, 2, 1, -1)  # false, timely twice, late, never
    lives = [life(WHOLE, str(lead)) for lead in leads]
    plan = card(lives, [rul for lead in leads for rul in alerting_at(lead)]).planning

    assert (plan.failures_due, plan.missed, plan.never_alerted) == (5, 2, 1)
    assert (plan.alerted, plan.false_alerts, plan.longest_lead) == (4, 1, 9)
    assert (plan.lead.least, plan.lead.median, plan.lead.most) == (1, 5, 9)
    assert (plan.thrown_away, plan.thrown_away_share) == approx((20 / 5, 20 / 100))
    assert plan.alerts_per_life == approx(4 / 5)


def test_a_false_alert_catches_the_failure_only_if_it_still_stands():
    cleared = card([life(WHOLE)], [4, 10, 10, 10, 10, 10]).planning
    standing = card([life([19, 9, 0])], [4, 4, 4]).planning

    assert (cleared.false_alerts, cleared.missed, cleared.never_alerted) == (1, 1, 0)
    assert (standing.false_alerts, standing.missed) == (1, 0)


def test_a_record_that_stops_early_is_neither_caught_nor_missed():
    plan = card([life([9, 3]), life([9, 3], "2"), life([9, 2], "3")], [9, 9, 9, 3, 9, 9]).planning

    assert (plan.failures_due, plan.missed, plan.alerted, plan.lead) == (1, 1, 1, None)


def test_an_engine_that_failed_after_its_logger_did_is_missed():
    assert card([life([20, 12], outcome="failed")], [10, 10]).planning.missed == 1


def test_a_censored_life_proves_an_alert_false_only_by_lasting():
    plan = card([censored([1, 10]), censored([1, 9], "2")], [4, 4, 4, 4]).planning

    assert (plan.failures_due, plan.missed, plan.alerted, plan.false_alerts) == (0, 0, 2, 1)


@pytest.mark.parametrize(
    ("between", "flags", "repeated"),
    [(6, (), 1), (5, (), 0), (6, ("gap",), 0), (None, (), 0)],
    ids=["cleared", "hysteresis", "flagged", "unknown"],
)
def test_an_alert_clears_as_the_daemons_does(between, flags, repeated):
    plan = card([life([5, 4, 3])], [4, between, 4], flags=[(), flags, ()]).planning

    assert (plan.repeated, plan.alerts_per_life) == (repeated, 1 + repeated)


def test_a_warning_is_an_alert_and_each_life_starts_clear():
    plan = card([life([7, 3]), life([7, 3], "2")], [7, 3, 3, 3]).planning

    assert plan.alerts_per_life == 1.5


@pytest.mark.parametrize(("on", "lead"), [("rul_low", 5), ("rul", 4), ("rul_high", 3)])
def test_alerts_watch_the_figure_that_the_policy_names(on, lead):
    plan = card([life([6, 5, 4, 3, 0])], [6, 5, 4, 3, 0], alerts=AlertPolicy(on, 8, 4, 1)).planning

    assert plan.longest_lead == lead


def test_an_alert_after_the_failure_catches_nothing():
    assert card([life([1, 0, -1])], [9, 9, 0]).planning.never_alerted == 1


def test_replacement_at_a_fixed_age():
    lives = [life([length - 1, 0], str(length)) for length in (9, 10, 11, 30)]
    lives += [censored([1, 5], "young"), censored([1, 25], "old"), life([40, 38], "stopped")]
    plan = scorer_of(lives, replace_at=10).age_only.card.planning

    assert (plan.failures_due, plan.missed, plan.alerted, plan.false_alerts) == (4, 2, 3, 2)
    assert (plan.thrown_away, plan.thrown_away_share) == approx((21 / 4, 21 / 60))


def test_the_default_age_comes_just_before_the_training_failures():
    assert rules().replace_at == 20
