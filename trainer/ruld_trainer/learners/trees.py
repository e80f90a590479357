"""Tree ensembles, fitted by scikit-learn and written as gathers, since TensorRT has no tree operator."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from torch import Tensor, nn

from ruld_trainer.learners.examples import Examples
from ruld_trainer.networks.encoding import ROUNDING, Squash

DEEPEST = 16
MOST_TRIED = 50  # features at each split
LIFE_TREES = 24
HEAD_START, FAR = 0.1, 2  # caps
ROUNDS, STEP, LEAVES, BOOSTED_DEPTH = 70, 0.12, 24, 6
BOOSTED_BINS = 96
TREE_ROWS = 4000  # neighbouring rows are much alike, so each tree draws only so many
LEAF_ROWS = 2
UNEVEN = 5  # the ratio of the weights' quartiles


class Tree(NamedTuple):
    """By node. A leaf leads to itself."""

    column: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    value: np.ndarray


class Forest(nn.Module):
    """The leaf values of all trees, (trees, n), walked a level at a time."""

    columns: Tensor
    thresholds: Tensor
    branches: Tensor
    values: Tensor

    def __init__(self, trees: Sequence[Tree], depth: int) -> None:
        super().__init__()
        self.depth, self.size = depth, max(len(tree.value) for tree in trees)
        column, threshold, left, right, value = (
            torch.from_numpy(np.stack([np.pad(each, (0, self.size - len(each))) for each in part]))
            for part in zip(*trees, strict=True)
        )
        self.register_buffer("columns", column.long())
        self.register_buffer("thresholds", threshold.float())
        self.register_buffer("branches", torch.cat((left, right), dim=1).long())
        self.register_buffer("values", value.float())

    def forward(self, features: Tensor) -> Tensor:
        by_column = features.T
        goes_right = by_column[self.columns[:, 0]] > self.thresholds[:, :1]
        node = self.branches.gather(1, goes_right.long() * self.size)
        for _ in range(self.depth - 1):
            goes_right = by_column.gather(0, self.columns.gather(1, node)) > self.thresholds.gather(1, node)
            node = self.branches.gather(1, node + goes_right.long() * self.size)
        return self.values.gather(1, node)


def grow_extra_trees(
    examples: Examples, target: np.ndarray, count: int, seed: int
) -> tuple[Forest, np.ndarray]:
    """The forest, and each feature's importance. Thresholds are drawn on a scale that tames heavy tails."""
    features = torch.from_numpy(examples.features)
    squash = Squash(features)
    # Without this, a tree would split on the rounding in the mean of a counter at zero.
    squashed = squash(features) * ((features - squash.centres).abs() > ROUNDING)
    # Rows are drawn by weight, which would leave out most rare failures. Larger leaves then keep trees small.
    surplus, weight = max(1, len(target) / TREE_ROWS), examples.weight
    drawn = surplus > 1 and np.quantile(weight, 0.75) < UNEVEN * np.quantile(weight, 0.25)
    fitted = ExtraTreesRegressor(
        count,
        max_depth=DEEPEST,
        min_samples_leaf=LEAF_ROWS if drawn else round(LEAF_ROWS * surplus),
        bootstrap=drawn,
        max_samples=TREE_ROWS if drawn else None,
        max_features=min(MOST_TRIED, -(-features.shape[1] // 3)),
        random_state=seed,
    ).fit(squashed.numpy(), target, examples.weight)
    trees = []
    for tree in (each.tree_ for each in fitted.estimators_):
        leaf, column = tree.children_left < 0, tree.feature.clip(0)
        threshold = squash.undo(tree.threshold, column)
        trees.append(
            _tree(leaf, column, threshold, tree.children_left, tree.children_right, tree.value.ravel())
        )
    depth = max(each.get_depth() for each in fitted.estimators_)
    return Forest(trees, depth), fitted.feature_importances_


def _tree(
    leaf: np.ndarray,
    column: np.ndarray,
    threshold: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    value: np.ndarray,
) -> Tree:
    own = np.arange(len(leaf))
    return Tree(column.astype(int), threshold, np.where(leaf, own, left), np.where(leaf, own, right), value)


class ExtraTrees(nn.Module):
    def __init__(self, examples: Examples, count: int, seed: int) -> None:
        super().__init__()
        self.forest, self.importances = grow_extra_trees(examples, examples.rul, count, seed)

    def forward(self, features: Tensor, age: Tensor) -> Tensor:
        return self.forest(features).mean(dim=0)[:, None]


class LifeTrees(nn.Module):
    """Estimates the length of the whole life, and counts down to it: exact where lives are much alike."""

    def __init__(self, examples: Examples, cap: float, seed: int) -> None:
        super().__init__()
        self.cap, (self.forest, _) = cap, grow_extra_trees(examples, examples.log_lengths, LIFE_TREES, seed)
        self.forest.values.expm1_()

    def forward(self, features: Tensor, age: Tensor) -> Tensor:
        return (self.forest(features) - age.T).clamp(0, self.cap).mean(dim=0)[:, None]


class WearTrees(nn.Module):
    """Estimates the share of the life that is used, which reads alike in a fast wearer and a slow one."""

    def __init__(self, examples: Examples, cap: float, seed: int) -> None:
        super().__init__()
        self.cap, self.head_start = cap, HEAD_START * cap
        lived = examples.age + self.head_start
        used = lived / (lived + np.minimum(examples.remaining, FAR * cap))
        self.forest, _ = grow_extra_trees(examples, used, LIFE_TREES, seed)

    def forward(self, features: Tensor, age: Tensor) -> Tensor:
        left = (age.T + self.head_start) * (1 / self.forest(features) - 1)
        return left.clamp(0, self.cap).mean(dim=0)[:, None]


def _edges(column: np.ndarray) -> np.ndarray:
    """Quantiles that are closer in the tails, where the end of life and a rare count lie."""
    levels = (1 - np.cos(np.linspace(0, np.pi, BOOSTED_BINS + 1)[1:-1])) / 2
    return ((np.quantile(column, levels) / ROUNDING).round() * ROUNDING + ROUNDING).astype(np.float32)


class BoostedTrees(nn.Module):
    def __init__(self, examples: Examples, cap: float, seed: int) -> None:
        super().__init__()
        edges = [_edges(column) for column in examples.features.T]
        binned = np.stack(
            [np.searchsorted(*each) for each in zip(edges, examples.features.T, strict=True)], 1
        )
        fitted = HistGradientBoostingRegressor(
            max_iter=ROUNDS,
            learning_rate=STEP,
            max_leaf_nodes=LEAVES,
            max_depth=BOOSTED_DEPTH,
            min_samples_leaf=min(20, len(examples.rul) // 20 + 1),
            max_features=0.3,
            early_stopping=False,
            random_state=seed,
        ).fit(binned, examples.rul, examples.weight)
        trees, table = [], np.stack(edges)
        # scikit-learn has no public view of these trees. A test checks that the copy learns.
        for nodes in (tree.nodes for (tree,) in fitted._predictors):
            column = nodes["feature_idx"]
            threshold = table[column, nodes["num_threshold"].astype(int).clip(0, BOOSTED_BINS - 2)]
            trees.append(
                _tree(nodes["is_leaf"], column, threshold, nodes["left"], nodes["right"], nodes["value"])
            )
        self.cap, self.start = cap, float(fitted._baseline_prediction.item())
        self.forest = Forest(trees, BOOSTED_DEPTH)

    def forward(self, features: Tensor, age: Tensor) -> Tensor:
        return (self.start + self.forest(features).sum(dim=0)[:, None]).clamp(0, self.cap)
