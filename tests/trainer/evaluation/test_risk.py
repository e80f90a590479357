import numpy as np
from pytest import approx
from sklearn.metrics import roc_auc_score

from ruld_trainer.evaluation.risk import RiskTruth


def truth_of(entry, end, failed, horizon):
    """Lives that are read at every age from their entry to their end."""
    life = np.repeat(np.arange(len(end)), np.subtract(end, entry) + 1)
    age = np.concatenate([np.arange(first, last + 1) for first, last in zip(entry, end, strict=True)])
    return RiskTruth.of(life, age, np.array(end)[life] - age, np.array(failed)[life], horizon)


def test_with_no_censoring_the_figures_are_the_plain_ones():
    truth = truth_of([1], [4], [True], horizon=1)
    score = truth.score(np.array([0.0, 0.55, 0.5, 1.0]))

    assert truth.failed.tolist() == [False, False, True, True]
    assert (score.brier, score.auc) == approx(((0.55**2 + 0.5**2) / 4, 3 / 4))
    assert score.calibration_gap == approx(0.025 / 2)
    assert [(each.at_least, each.rows, each.failed_share) for each in score.bins] == [
        (0, 1, 0),
        (0.5, 2, 0.5),
        (0.9, 1, 1),
    ]


def test_censoring_and_late_entry_do_not_bend_the_rate_of_failure():
    random, count = np.random.default_rng(0), 20_000
    entry = random.integers(1, 60, count)
    failure, lost = (entry + random.geometric(rate, count) - 1 for rate in (0.02, 0.04))
    truth = truth_of(entry, np.minimum(failure, lost), failure <= lost, horizon=20)
    right = 1 - 0.98**21

    assert truth.failed[truth.weight > 0].mean() > right + 0.08  # by just leaving out the censored
    assert truth.score(np.full(len(truth.failed), right)).calibration_gap < 0.01


def test_readings_too_near_a_fixed_overhaul_are_left_out_even_if_they_failed():
    truth = truth_of([1, 1, 1], [9, 10, 10], [True, False, False], horizon=5)

    assert (truth.weight > 0).tolist() == [age <= 5 for end in (9, 10, 10) for age in range(1, end + 1)]


def test_auc_agrees_with_scikit_learn_on_ties_and_weights():
    random = np.random.default_rng(0)
    truth = RiskTruth(5, random.random(500) < 0.3, random.random(500))
    risk = (random.random(500) + 0.3 * truth.failed).round(1)

    assert truth.auc(risk) == approx(roc_auc_score(truth.failed, risk, sample_weight=truth.weight))
    assert RiskTruth(5, np.zeros(500, bool), truth.weight).auc(risk) is None
