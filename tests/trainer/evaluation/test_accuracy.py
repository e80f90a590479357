from math import e, inf, sqrt

import numpy as np
import pytest
from pytest import approx

from ruld.errors import UserError
from ruld_trainer.evaluation.accuracy import nasa_score
from tests.support.scoring import card, censored, estimates, life, scorer_of


def test_errors_against_capped_and_uncapped_labels():
    accuracy = card([life([13, 12]), life([6, 5], "2")], [10, 8, 7, 9]).accuracy

    # Capped errors are 0, -2, 1, 4; uncapped -3, -4, 1, 4.
    assert accuracy.all_cycles.rmse.value == approx(sqrt(21 / 4))
    assert accuracy.all_cycles.rmse_uncapped.value == approx(sqrt(42 / 4))
    assert accuracy.all_cycles.bias.value == approx(3 / 4)
    assert accuracy.last_cycle.rows == 2
    assert accuracy.last_cycle.rmse.value == approx(sqrt(20 / 2))
    assert accuracy.last_cycle.rmse_uncapped.value == approx(4)
    assert accuracy.nasa_score == approx(e ** (2 / 13) + e ** (4 / 10) - 2)
    assert accuracy.nasa_score_uncapped == approx(e ** (4 / 13) + e ** (4 / 10) - 2)


def test_nasa_score_punishes_optimism_more_and_survives_overflow():
    assert nasa_score(np.array([10.0])) == approx(e - 1)
    assert nasa_score(np.array([-13.0])) == approx(e - 1)
    assert nasa_score(np.array([1e5])) == inf


def test_coverage_and_width_overall_and_by_band():
    accuracy = card([life([12, 9, 3, 2])], [9, 7, 3, 5], low=[8, 6, 3, 3], high=[10, 8, 4, 8]).accuracy

    assert accuracy.all_cycles.coverage.value == 0.5  # a bound that equals the label holds it
    assert accuracy.all_cycles.width == 2.5
    assert [(b.at_least, b.below, b.rows, b.coverage, b.width) for b in accuracy.by_truth] == [
        (2, 4, 2, 0.5, 3),
        (8, 10, 1, 0, 2),
        (10, None, 1, 1, 2),
    ]
    assert accuracy.by_truth[0].rmse == approx(sqrt(9 / 2))
    assert [(b.at_least, b.mean_rul, b.mean_truth, b.coverage) for b in accuracy.by_estimate] == [
        (2, 3, 3, 1),
        (4, 5, 2, 0),
        (6, 7, 9, 0),
        (8, 9, 10, 1),
    ]


def test_an_unknown_estimate_is_scored_as_age_only_and_covers_nothing():
    scored = card([life([5, 4])], [5, None])

    errors = scored.accuracy.all_cycles
    assert (scored.unknown_share, errors.unknown, errors.rmse_answered) == (0.5, 1, 0)
    assert errors.rmse.value == approx(sqrt(36 / 2))  # age 2 says 10
    assert (errors.coverage.value, errors.width) == (0.5, 2)
    last = scored.accuracy.last_cycle
    assert (last.rmse.value, last.rmse_answered, last.width) == (6, None, None)


def test_age_does_not_depend_on_where_the_counter_starts():
    late = card([life([20, 6], first_cycle=14_000)], [None, None]).accuracy

    assert late.all_cycles.rmse.value == 0


def test_rows_past_the_failure_are_not_scored():
    accuracy = card(
        [life([1, 0, -1, -2]), life([-3, -4], "2"), life([3], "3")], [1, 0, 9, 9, 9, 9, 3]
    ).accuracy

    assert (accuracy.all_cycles.rows, accuracy.last_cycle.rows) == (3, 2)
    assert accuracy.all_cycles.rmse.value == accuracy.last_cycle.rmse.value == 0


def test_a_file_with_only_rows_past_failure_is_refused():
    with pytest.raises(UserError, match="nothing to score"):
        card([life([-1, -2])], [0, 0])


def test_a_censored_life_is_never_a_failure_and_leaves_accuracy_alone():
    failed, rul = life([3, 2]), [4, 2]
    scored = card([failed, censored([1, 8, 13], "2")], [*rul, 7, 9, 10])

    assert scored.accuracy == card([failed], rul).accuracy
    # It had at least 12 (so exactly the cap), 5 and 0 left: only the first estimate is known to be wrong.
    apart = scored.censored
    assert (apart.rows, apart.rows_at_cap, apart.rmse_at_cap) == (3, 1, 3)
    assert (apart.outlived, apart.rmse_at_least) == approx((1 / 3, sqrt(9 / 3)))


def test_censored_lives_alone_have_no_accuracy():
    scored = card([censored([1, 2])], [10, 10])

    assert scored.accuracy is scored.horizon is None
    assert scored.planning.failures_due == 0


def test_failing_lives_that_were_called_normal_are_counted():
    lives = [life([5, 4, 3]), life([4, 3], "2"), censored([1], "3")]
    called = card(lives, [9, 9, 8.1, 8, None, 10]).accuracy.called_normal

    assert (called.rows, called.lives) == (2, 1)


def test_bounds_resample_engines_and_not_rows():
    remaining = [9, 8, 7, 6, 5, 4, 3, 2]
    rul = [*remaining, *(left - 2 for left in remaining)]

    two = card([life(remaining), life(remaining, "2")], rul).accuracy.all_cycles.rmse
    assert (two.low, two.value, two.high) == approx((0, sqrt(2), 2))
    one = card([life(remaining), life(remaining, number=2)], rul).accuracy.all_cycles.rmse
    assert one.low is one.high is None


def test_bounds_follow_the_seed_and_match_the_normal_approximation():
    lives = [life([5], str(number)) for number in range(400)]
    rul = 5 + np.random.default_rng(1).normal(size=400)
    bias = [card(lives, rul, seed=seed).accuracy.all_cycles.bias for seed in (0, 0, 1)]

    assert bias[0] == bias[1] != bias[2]
    assert bias[0].high - bias[0].low == approx(2 * 1.96 * rul.std() / 20, rel=0.1)


def test_two_models_are_compared_on_the_same_resamples():
    scorer = scorer_of([life([2], str(number)) for number in range(3)])
    ours, same, perfect = (
        scorer.model("", estimates(rul)).comparison for rul in ([2, 4, 9], [2, 4, 9], [2, 2, 2])
    )

    assert (ours.rmse_less(same).low, ours.rmse_less(same).high) == (0, 0)
    assert ours.rmse_less(perfect).value == approx(sqrt(53 / 3))


def test_alpha_lambda_reads_each_life_at_its_share_of_the_last_cap():
    # From a cap of 10, the lambdas fall at 7, 5, 2 and 1 cycles left. The second record stops before most.
    lives = [life([30, 8, 7, 5, 2, 1, 0]), life([12, 7], "2")]
    points = card(lives, [0, 0, 8.4, 6.1, None, 1, 9, 10, 5.5]).alpha_lambda

    assert [(p.at, p.lives, p.accuracy) for p in points] == [
        (0.25, 2, 0.5),
        (0.5, 1, 0),
        (0.75, 1, 0),
        (0.9, 1, 1),
    ]


@pytest.mark.parametrize(
    ("rul", "horizon"),
    [
        ([8, 6, 4, 2, 0], 8),
        ([8, 9, 5, 1, 0], 4),
        ([8, 6, None, 2, 0], 2),
        ([8, 6, 4, 2, 5], 0),
    ],
)
def test_the_horizon_starts_where_estimates_stay_within_tolerance(rul, horizon):
    stopped_early = life([9, 8], "2")
    spread = card([stopped_early, life([8, 6, 4, 2, 0])], [0, 0, *rul]).horizon

    assert (spread.lives, spread.median) == (1, horizon)
