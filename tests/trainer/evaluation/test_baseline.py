import numpy as np
from pytest import approx

from ruld_trainer.evaluation import score_age_only
from ruld_trainer.evaluation.baseline import AgeBaseline
from tests.support.scoring import SPEC, life


def test_without_censoring_it_is_the_mean_over_the_lives_that_got_so_far():
    means = AgeBaseline([10, 20, 40], []).mean(np.array([1, 10, 11, 40, 41]), cap=25)

    assert means == approx([(9 + 19 + 25) / 3, (0 + 10 + 25) / 3, (9 + 25) / 2, 0, 0])


def test_a_censored_life_hands_its_weight_to_those_that_outlast_it():
    # A quarter fail at 10, and three eighths each at 20 and 40.
    means = AgeBaseline([10, 20, 40], [15]).mean(np.array([10, 11]), cap=100)

    assert means == approx([10 * 3 / 8 + 30 * 3 / 8, (9 + 29) / 2])


def test_a_life_censored_at_a_failure_age_was_at_risk_there():
    assert AgeBaseline([10, 20], [10]).mean(np.array([10]), cap=100) == approx([10 * 2 / 3])


def test_nothing_is_promised_past_the_oldest_life():
    assert AgeBaseline([10], [30]).mean(np.array([20, 35]), cap=100) == approx([10, 0])


def test_quantiles_of_remaining_life_and_of_age():
    baseline = AgeBaseline(range(1, 101), [])
    forecast = baseline.forecast(np.array([1, 81, 200]), cap=50)

    assert forecast.low.tolist() == [4, 0, 0]
    assert forecast.high.tolist() == [50, 18, 0]
    assert baseline.age_when_failed(0.1) == 10


def test_it_is_not_fitted_on_the_lives_that_it_scores():
    accuracy = score_age_only([life([2, 1, 0])], SPEC).accuracy

    assert accuracy.all_cycles.bias.value == 9
