import numpy as np
import pytest

from ruld_trainer.evaluation.bootstrap import Bounded
from ruld_trainer.evaluation.costs import LifeSpans, best_fixed_age
from ruld_trainer.evaluation.judging import head_to_head
from ruld_trainer.evaluation.verdict import Margin, gain_by_chance, judge
from ruld_trainer.survival import SurvivalCurve
from tests.support.scoring import estimates, life, scorer_of

# Two failures, an overhaul, and a life that joined at 41 and still runs.
SPANS = LifeSpans(
    entry=np.array([1, 1, 1, 41]),
    end=np.array([100, 50, 80, 70]),
    failed=np.array([True, True, False, False]),
    overhauled=np.array([False, False, True, False]),
)
WIN, UNCLEAR, LOSS = Bounded(0.3, 0.2, 0.4), Bounded(0.05, -0.1, 0.2), Bounded(-0.3, -0.4, -0.2)


def margin(gain, measure="rmse"):
    return gain and Margin(measure, "age alone", 10 * (1 - gain.value), 10, gain)


def test_an_alert_prevents_a_failure_only_with_enough_notice():
    bill = SPANS.on_alerts(np.array([90, 41, np.nan, np.nan]), notice=10, failure_cost=7)

    assert bill.cost.tolist() == [1, 7, 1, 0]
    assert bill.cycles.tolist() == [99, 50, 80, 30]


def test_a_fixed_age_pulls_every_engine_that_reaches_it():
    bill = SPANS.at_fixed_age(50, failure_cost=7)

    assert (bill.cost.tolist(), bill.cycles.tolist()) == ([1, 7, 1, 1], [50, 50, 50, 10])
    assert SPANS.at_fixed_age(None, failure_cost=7).per_cycle == 15 / 260


def test_the_best_fixed_age_follows_the_cost_of_a_failure():
    curve = SurvivalCurve.of([20, *[100] * 9], [])

    assert [best_fixed_age(curve, cost) for cost in (1, 10, 1000)] == [None, 99, 19]


def test_rare_failures_at_any_age_are_best_left_to_happen():
    assert best_fixed_age(SurvivalCurve.of(range(10, 200, 10), [200] * 500), failure_cost=10) is None


@pytest.mark.parametrize(
    ("error", "saving", "failures", "decision"),
    [
        (WIN, WIN, 20, "deploy"),
        (WIN, UNCLEAR, 20, "deploy"),
        (None, WIN, 20, "deploy"),
        (WIN, WIN, 4, "undecided"),
        (UNCLEAR, WIN, 20, "undecided"),
        (Bounded(0.01, -0.01, 0.03), WIN, 20, "deploy"),
        (UNCLEAR, UNCLEAR, 20, "undecided"),
        (UNCLEAR, LOSS, 20, "do not deploy"),
        (LOSS, UNCLEAR, 20, "do not deploy"),
    ],
)
def test_only_a_clear_gain_on_enough_failures_says_deploy(error, saving, failures, decision):
    over_age = [margin(error)] if error else []

    assert judge(over_age, margin(saving, "cost"), None, failures, 10).decision == decision


@pytest.mark.parametrize("engines", [5, 8, 30])
def test_two_equal_models_seldom_differ_clearly_however_few_the_engines(engines):
    random = np.random.default_rng(0)
    errors = np.exp(0.5 * random.standard_normal((2000, 2, engines)))
    wins = [Margin.of_errors("rmse", "twin", np.arange(engines), *pair).clear_win for pair in errors]
    assert np.mean(wins) <= 0.05


@pytest.mark.parametrize(
    ("sensors", "engines", "decision"), [(12, 5, "undecided"), (200, 12, "undecided"), (12, 20, "deploy")]
)
def test_a_gain_that_some_sensor_would_give_by_chance_is_not_deployed(sensors, engines, decision):
    gain = margin(Bounded(0.35, 0.1, 0.47))
    verdict = judge([gain], None, None, engines, 10, by_chance=gain_by_chance(sensors, engines))
    assert verdict.decision == decision
    assert ("may be chance" in verdict.advice) == (decision == "undecided")


def test_the_words_carry_the_doubt():
    verdict = judge([margin(WIN)], margin(UNCLEAR, "cost"), Bounded(0.6, 0.5, 0.7), 20, 10)

    assert "too narrow" in verdict.advice
    assert verdict.reasons[0].endswith(
        "7 cycles, against 10 for age alone: 30% less (95% sure: 20% to 40% less)."
    )
    assert verdict.reasons[1].endswith("5% less (95% sure: 10% more to 20% less), so no clear difference.")


def test_bundles_with_different_caps_are_compared_at_the_lower():
    scorer = scorer_of([life([10, 8, 3, 0], str(number)) for number in range(5)])
    longer, shorter = (scorer.model("m", estimates(rul * 5)) for rul in ([10, 8, 3, 0], [6, 6, 3, 0]))

    assert head_to_head(scorer, shorter, longer, cap=10).worse
    assert not head_to_head(scorer, shorter, longer, cap=6).worse
