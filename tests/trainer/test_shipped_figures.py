"""Holds the shipped bundle to the figures in docs/accuracy.md, on NASA's test engines.

Where that page marks a target as missed, the bound here is the measured figure, not the target.
"""

import numpy as np
import pytest

from benchmarks.accuracy.scoring import (
    SUBSETS,
    damaged,
    last_cycle,
    nasa_lives,
    pooled,
    screened_out,
    whole_lives,
)
from tests.support.tables import parse, run


@pytest.fixture(scope="module")
def lives(bundle, cmapss):
    return {subset: nasa_lives(bundle, cmapss, subset) for subset in SUBSETS}


def test_the_accuracy_page_is_of_this_bundle(bundle, pytestconfig):
    assert bundle.name in (pytestconfig.rootpath / "docs" / "accuracy.md").read_text()


def test_last_cycle_figures(bundle, lives):
    figures = [last_cycle(bundle, each) for each in lives.values()]
    assert max(each.rmse for each in figures) < 11
    assert np.mean([each.rmse for each in figures]) < 9.35
    assert sum(each.nasa_score for each in figures) < 1300
    assert 0.88 <= pooled(figures, "coverage") <= 0.94
    assert pooled(figures, "width") <= 21


def test_ruld_predict_gives_the_same_rmse(bundle, lives, cmapss):
    last = {row["engine"]: float(row["rul"]) for row in parse(run("predict", cmapss / "test_FD001.txt"))}
    errors = np.array(list(last.values())) - np.loadtxt(cmapss / "RUL_FD001.txt").clip(max=125)
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(last_cycle(bundle, lives["FD001"]).rmse, abs=0.01)


def test_damaged_input(bundle, lives):
    for case in damaged(bundle, lives["FD004"]):
        assert case.rmse <= (11.04 if case.case == "one sensor dead throughout" else case.target), case
        assert case.coverage >= (0.845 if "replaced" in case.case else 0.85), case
        assert not case.called_normal, case


def test_alerts_come_in_time_and_clean_lives_are_not_flagged(bundle, lives):
    card, estimates = whole_lives(bundle, [life for each in lives.values() for life in each])
    assert card.planning.failures_due > 50
    assert card.planning.missed == 0
    assert card.planning.false_alerts <= 4 and card.planning.repeated <= 1
    assert screened_out(estimates) < len(estimates) / 10_000
