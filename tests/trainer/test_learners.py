from types import SimpleNamespace

import numpy as np
import pytest
import torch

from ruld.training.settings import TrainingSettings
from ruld_trainer.fitting.ranking import carrying_over
from ruld_trainer.fitting.weighting import shares
from ruld_trainer.learners.examples import Examples
from ruld_trainer.learners.kernel import KernelRidge
from ruld_trainer.learners.trees import BoostedTrees, ExtraTrees, WearTrees
from ruld_trainer.networks.trends import Feature

LEARNERS = {
    "extra": lambda examples: ExtraTrees(examples, 20, 0),
    "wear": lambda examples: WearTrees(examples, 100, 0),
    "boosted": lambda examples: BoostedTrees(examples, 100, 0),
    "kernel": lambda examples: KernelRidge(examples, np.ones(4), 100, 0),
}


def examples(seed):
    """A trend, a counter that is nearly always zero and then of any size, a heavy tail and a constant."""
    random, count = np.random.default_rng(seed), 2000
    trend, counter = random.random(count), (random.random(count) < 0.1) * 10 ** random.uniform(-2, 3, count)
    features = np.stack(
        (trend, counter, random.standard_cauchy(count), np.ones(count)), axis=1, dtype=np.float32
    )
    rul = 100 * trend * np.where(counter > 0, 0.2, 1)
    return Examples(features, np.full(count, 50, np.float32), rul, rul, np.ones(count))


@pytest.mark.parametrize("name", LEARNERS)
def test_each_learner_finds_a_trend_and_a_rare_count_among_heavy_tails(name):
    torch.manual_seed(0)
    unseen = examples(1)
    rul = LEARNERS[name](examples(0))(
        torch.from_numpy(unseen.features), torch.from_numpy(unseen.age)[:, None]
    )
    errors, counted = rul[:, 0].numpy() - unseen.rul, unseen.features[:, 1] > 0
    assert np.abs(errors[~counted]).mean() < 9  # 25 for one that ignored the trend
    assert np.abs(errors[counted]).mean() < 20  # 40 for one that ignored the count


@pytest.mark.parametrize("name", ["extra", "wear", "boosted"])
def test_no_tree_jumps_at_a_threshold(name):
    learner, features = LEARNERS[name](examples(0)).double(), torch.zeros(10_000, 4, dtype=torch.double)
    features[:, 0] = torch.linspace(0.4, 0.42, len(features))
    rul = learner(features, torch.full((len(features), 1), 50))[:, 0]
    assert rul.diff().abs().max() < 0.02 and rul.max() - rul.min() > 0.5  # plain trees: 0.1 or more


def test_a_trend_that_only_tells_engines_apart_does_not_carry_over():
    random = np.random.default_rng(0)
    lengths = random.integers(50, 300, 30)
    life, rul = np.repeat(np.arange(30), lengths), np.concatenate([np.arange(n)[::-1] for n in lengths])
    quirks = random.standard_normal((30, 41))[life]
    features = np.column_stack((rul + 30 * random.standard_normal(len(rul)), quirks))
    trends = SimpleNamespace(features=[Feature(sensor, {}) for sensor in (*range(41), None)])
    wear, *baselines, attribute = carrying_over(
        trends, Examples(features, rul, rul, rul, np.ones(len(rul))), life % 5
    )
    assert wear and attribute and np.mean(baselines) < 0.4  # some go with the length by chance


def test_shares_go_to_the_learners_that_help():
    errors = np.random.default_rng(0).standard_normal((3, 5000, 1)) * np.array((1, 1, 10))[:, None, None]
    assert shares(errors, np.ones(5000), np.arange(5000) // 50) == pytest.approx([0.5, 0.5, 0], abs=0.03)


def test_a_deleted_learners_name_gives_the_nearest_that_is_left():
    assert TrainingSettings(learners="age, linear,extra-trees").learners == (
        "paced-age",
        "kernel",
        "extra-trees",
    )
