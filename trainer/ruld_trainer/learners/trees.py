"""Tree ensembles, fitted by scikit-learn and written as gathers, since TensorRT has no tree operator.

A plain tree jumps at each threshold, so a back end that rounds the last bit another way can give another
answer. These do not jump. Close to a threshold, the answer goes back to that of the node which holds it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from torch import Tensor, nn

from ruld_trainer.learners.examples import Examples
from ruld_trainer.networks.encoding import Squash

RAMP = 2e-3  # on each side of a threshold. Squashed features have most of their values within 0.3 of zero.
DEEPEST = 16
MOST_TRIED = 50  # features at each split
WEAR_TREES = 24
HEAD_START, FAR = 0.1, 2  # caps
ROUNDS, STEP, LEAVES, BOOSTED_DEPTH = 70, 0.12, 24, 6
BOOSTED_BINS = 96
TREE_ROWS = 4000  # neighbouring rows are much alike, so each tree draws only so many
LEAF_ROWS = 2
UNEVEN = 5  # the ratio of the weights' quartiles


class Tree(NamedTuple):
    """By node, from the root. Thresholds are of squashed features, in ramps."""

    leaf: np.ndarray
    column: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    value: np.ndarray


class Forest(nn.Module):
    """The answers of all trees, (trees, n), walked a level at a time."""

    columns: Tensor
    thresholds: Tensor
    lefts: Tensor
    steps: Tensor

    def __init__(self, squash: Squash, trees: Sequence[Tree], depth: int) -> None:
        """Each right child is put after its left. Leaves lead to two last nodes, which add nothing."""
        super().__init__()
        self.squash, self.depth, size = squash, depth, max(len(tree.value) for tree in trees)
        shape = len(trees), size + 2
        columns, lefts = np.zeros(shape, int), np.full(shape, size)
        thresholds, steps = np.zeros((2, *shape), np.float32)
        for at, tree in enumerate(trees):
            splits, place = np.flatnonzero(~tree.leaf), np.zeros(len(tree.leaf), int)
            steps[at, 0] = tree.value[0]
            for side, children in enumerate((tree.left[splits], tree.right[splits])):
                place[children] = 2 * np.arange(len(splits)) + 1 + side
                steps[at, place[children]] = tree.value[children] - tree.value[splits]
            columns[at, place[splits]] = tree.column[splits]
            thresholds[at, place[splits]] = tree.threshold[splits]
            lefts[at, place[splits]] = place[tree.left[splits]]
        tables = {"columns": columns, "thresholds": thresholds, "lefts": lefts, "steps": steps}
        for name, table in tables.items():
            self.register_buffer(name, torch.from_numpy(table))

    def forward(self, features: Tensor) -> Tensor:
        by_column = (self.squash(features) * (1 / RAMP)).T
        past = by_column[self.columns[:, 0]] - self.thresholds[:, :1]
        clearance, answer = past.abs().clamp(max=1), self.steps[:, :1]
        node = self.lefts[:, :1] + (past > 0).long()
        for _ in range(self.depth - 1):
            answer = answer + clearance * self.steps.gather(1, node)
            past = by_column.gather(0, self.columns.gather(1, node)) - self.thresholds.gather(1, node)
            clearance = torch.minimum(clearance, past.abs())
            node = self.lefts.gather(1, node) + (past > 0).long()
        return answer + clearance * self.steps.gather(1, node)


def _in_ramps(features: np.ndarray) -> tuple[Squash, np.ndarray]:
    """The scale tames heavy tails. Even numbers leave room for a threshold between any two."""
    values = torch.from_numpy(features)
    squash = Squash(values)
    return squash, 2 * (squash(values) / (2 * RAMP)).round().numpy()


def grow_extra_trees(
    examples: Examples, target: np.ndarray, count: int, seed: int
) -> tuple[Forest, np.ndarray]:
    """The forest, and each feature's importance."""
    squash, features = _in_ramps(examples.features)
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
    ).fit(features, target, examples.weight)
    trees = [
        Tree(
            tree.children_left < 0,
            tree.feature,
            tree.threshold // 2 * 2 + 1,
            tree.children_left,
            tree.children_right,
            tree.value.ravel(),
        )
        for tree in (each.tree_ for each in fitted.estimators_)
    ]
    depth = max(each.get_depth() for each in fitted.estimators_)
    return Forest(squash, trees, depth), fitted.feature_importances_


class ExtraTrees(nn.Module):
    def __init__(self, examples: Examples, count: int, seed: int) -> None:
        super().__init__()
        self.forest, self.importances = grow_extra_trees(examples, examples.rul, count, seed)

    def forward(self, features: Tensor, age: Tensor) -> Tensor:
        return self.forest(features).mean(dim=0)[:, None]


class WearTrees(nn.Module):
    """Estimates the share of the life that is used, which reads alike in a fast wearer and a slow one."""

    def __init__(self, examples: Examples, cap: float, seed: int) -> None:
        super().__init__()
        self.cap, self.head_start = cap, HEAD_START * cap
        lived = examples.age + self.head_start
        used = lived / (lived + np.minimum(examples.remaining, FAR * cap))
        self.forest, _ = grow_extra_trees(examples, used, WEAR_TREES, seed)

    def forward(self, features: Tensor, age: Tensor) -> Tensor:
        left = (age.T + self.head_start) * (1 / self.forest(features) - 1)
        return left.clamp(0, self.cap).mean(dim=0)[:, None]


def _edges(column: np.ndarray) -> np.ndarray:
    """Quantiles that are closer in the tails, where the end of life and a rare count lie.

    Each is moved halfway to the next value, clear of one that many rows share.
    """
    levels = (1 - np.cos(np.linspace(0, np.pi, BOOSTED_BINS + 1)[1:-1])) / 2
    below, values = np.quantile(column, levels, method="lower"), np.unique(column)
    above = np.append(values, values[-1] + 2)[np.searchsorted(values, below, "right")]
    return (below + above) / 2


class BoostedTrees(nn.Module):
    def __init__(self, examples: Examples, cap: float, seed: int) -> None:
        super().__init__()
        squash, features = _in_ramps(examples.features)
        edges = np.stack([_edges(column) for column in features.T])
        binned = np.stack([np.searchsorted(*each) for each in zip(edges, features.T, strict=True)], 1)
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
        trees = []
        # scikit-learn has no public view of these trees. A test checks that the copy learns.
        for nodes in (tree.nodes for (tree,) in fitted._predictors):
            leaf, column = nodes["is_leaf"] > 0, nodes["feature_idx"]
            threshold = edges[column, nodes["num_threshold"].astype(int).clip(0, BOOSTED_BINS - 2)]
            value = nodes["value"] * np.where(leaf, 1, STEP)  # only the leaves have been shrunk
            trees.append(Tree(leaf, column, threshold, nodes["left"], nodes["right"], value))
        self.cap, self.start = cap, float(fitted._baseline_prediction.item())
        self.forest = Forest(squash, trees, BOOSTED_DEPTH)

    def forward(self, features: Tensor, age: Tensor) -> Tensor:
        return (self.start + self.forest(features).sum(dim=0)[:, None]).clamp(0, self.cap)
