import numpy as np
import pytest
import torch

from ruld_trainer.fitting.stacking import shares
from ruld_trainer.learners.examples import Examples
from ruld_trainer.learners.kernel import KernelRidge
from ruld_trainer.learners.regressor import Regressor
from ruld_trainer.learners.trees import BoostedTrees, ExtraTrees, LifeTrees, WearTrees

LEARNERS = {
    "extra": lambda examples: ExtraTrees(examples, 20, 0),
    "life": lambda examples: LifeTrees(examples, 100, 0),
    "wear": lambda examples: WearTrees(examples, 100, 0),
    "regressor": lambda examples: Regressor(examples, np.ones(4), 100),
    "boosted": lambda examples: BoostedTrees(examples, 100, 0),
    "kernel": lambda examples: KernelRidge(examples, np.ones(4), 100, 0),
}


def examples(seed):
    """A trend, a counter that is nearly always zero and then of any size, a heavy tail and a constant."""
    random, count = np.random.default_rng(seed), 2000
    trend, counter = random.random(count), (random.random(count) < 0.1) * 10 ** random.uniform(-2, 3, count)
    figures = np.stack(
        (trend, counter, random.standard_cauchy(count), np.ones(count)), axis=1, dtype=np.float32
    )
    rul = 100 * trend * np.where(counter > 0, 0.2, 1)
    return Examples(figures, np.full(count, 50, np.float32), rul, rul, np.ones(count))


@pytest.mark.parametrize("name", LEARNERS)
def test_each_learner_finds_a_trend_and_a_rare_count_among_heavy_tails(name):
    torch.manual_seed(0)
    unseen = examples(1)
    rul = LEARNERS[name](examples(0))(torch.from_numpy(unseen.figures), torch.from_numpy(unseen.age)[:, None])
    errors, counted = rul[:, 0].numpy() - unseen.rul, unseen.figures[:, 1] > 0
    assert np.abs(errors[~counted]).mean() < 5  # 25 for one that ignored the trend
    assert np.abs(errors[counted]).mean() < 20  # 40 for one that ignored the count


def test_shares_go_to_the_learners_that_help():
    errors = np.random.default_rng(0).standard_normal((3, 5000, 1)) * np.array((1, 1, 10))[:, None, None]
    assert shares(errors, np.ones(5000), np.arange(5000) // 50) == pytest.approx([0.5, 0.5, 0], abs=0.03)
