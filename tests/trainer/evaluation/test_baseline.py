import numpy as np
from pytest import approx

from ruld_trainer.evaluation.baseline import forecast_by_age
from ruld_trainer.survival import SurvivalCurve
from tests.support.scoring import life, scorer_of


def test_without_censoring_it_is_the_mean_over_the_lives_that_got_so_far():
    means = SurvivalCurve.of([10, 20, 40], []).mean(np.array([1, 10, 11, 40, 41]), cap=25)

    assert means == approx([(9 + 19 + 25) / 3, (0 + 10 + 25) / 3, (9 + 25) / 2, 0, 0])


def test_a_censored_life_hands_its_weight_to_those_that_outlast_it():
    # A quarter fail at 10, and three eighths each at 20 and 40.
    means = SurvivalCurve.of([10, 20, 40], [15]).mean(np.array([10, 11]), cap=100)

    assert means == approx([10 * 3 / 8 + 30 * 3 / 8, (9 + 29) / 2])


def test_a_life_censored_at_a_failure_age_was_at_risk_there():
    assert SurvivalCurve.of([10, 20], [10]).mean(np.array([10]), cap=100) == approx([10 * 2 / 3])


def test_past_the_oldest_survivor_lives_go_on_failing_at_the_rate_so_far():
    baseline = SurvivalCurve.of([10], [30])  # half fail in 30 cycles

    assert baseline.risk(np.array([31, 500]), horizon=29) == approx([0.5, 0.5])
    assert baseline.age_when_failed(0.74) == 59


def test_a_life_that_joins_late_is_at_risk_only_from_then_on():
    assert SurvivalCurve.of([10, 20, 40], [], [15]).survival(np.array([10, 20, 40])) == approx(
        [1 / 2, 1 / 4, 0]
    )


def test_an_early_failure_does_not_end_the_curve_for_lives_yet_to_join():
    assert SurvivalCurve.of([10, 40], [], [15]).mean(np.array([20]), cap=100) == approx([20])


def test_quantiles_of_remaining_life_and_of_age():
    baseline = SurvivalCurve.of(range(1, 101), [])
    forecast = forecast_by_age(baseline, np.array([1, 81, 200]), cap=50)

    assert forecast.low.tolist() == [4, 0, 0]
    assert forecast.high.tolist() == [50, 18, 0]
    assert baseline.age_when_failed(0.1) == 10


def test_it_is_not_fitted_on_the_lives_that_it_scores():
    accuracy = scorer_of([life([2, 1, 0])]).age_only.card.accuracy

    assert accuracy.all_cycles.bias.value == 9
