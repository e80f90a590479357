from dataclasses import replace

import numpy as np
import pytest

from ruld.training.settings import TrainingSettings
from ruld_trainer import pipeline
from ruld_trainer.learners.wear_law import WearLaws
from ruld_trainer.networks.bands import knots_for
from tests.trainer.test_fleets import fleet, scored


def lawful(number, used, random):
    worn = np.expm1(3 * used**1.5) / np.expm1(3)
    return {
        name: random.normal(0, 0.1) + gain * worn + 0.3 * random.standard_normal(len(used))
        for name, gain in (("heat", 3), ("flow", -2))
    }


def wandering(number, used, random):
    return {"heat": random.standard_normal(len(used)).cumsum()}


def lives(count, columns, seed=0):
    lengths = 80 * np.exp(0.2 * np.random.default_rng(seed).standard_normal(count))
    return fleet(lengths.astype(int), columns, seed)


@pytest.fixture(scope="module")
def decided():
    return pipeline.plan(lives(160, lawful), TrainingSettings(rul_cap=50))


def test_its_chances_hold_on_engines_that_it_never_saw(decided):
    runs, knots = decided.runs, knots_for(50)
    life = np.repeat([at for at, run in enumerate(runs) if run.end > 55], 2)
    age = np.resize((35, 55), len(life))
    curves = WearLaws.of(decided.spec, runs).chances(runs, life, age).cumsum(axis=1)[:, :-1]
    left = np.array([runs[at].end for at in life]) - age
    low, median, high = (knots[(curves < level).sum(axis=1)] for level in (0.05, 0.5, 0.95))
    assert 0.85 < np.mean((low <= left) & (left <= high)) < 0.99
    by_age = np.median([runs[at].end for at in life]) - age
    assert np.abs(median - left).mean() < 0.7 * np.abs(by_age - left).mean()


def test_it_has_no_say_on_a_life_that_was_not_seen_from_new(decided):
    run = decided.runs[0]
    histories = [run, run.rows(slice(30, None)), replace(run, whole=False)]
    chances = WearLaws.of(decided.spec, decided.runs).chances(histories, np.arange(3), np.full(3, 40))
    assert chances.sum(axis=1) == pytest.approx([1, 0, 0])


@pytest.mark.parametrize(
    ("count", "columns", "cap"),
    [(60, lawful, 50), (160, wandering, 50), (160, lawful, 15)],
    ids=["few", "irregular", "longer than the bands"],
)
def test_there_is_none_where_it_would_mislead(count, columns, cap):
    decided = pipeline.plan(lives(count, columns), TrainingSettings(rul_cap=cap))
    assert WearLaws.of(decided.spec, decided.runs) is None


def test_it_teaches_the_exported_network(decided, tmp_path):
    unseen = lives(60, lawful, 1)

    def error(learners):
        settings = TrainingSettings(rul_cap=50, effort=0.15, learners=learners)
        return scored(pipeline.train(decided, settings, tmp_path)[0], unseen).rmse

    assert error("network,wear-law") < error("network")
