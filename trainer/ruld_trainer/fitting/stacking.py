"""Fits every learner once for each fold and once for good, and blends those that did best unseen."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from ruld.model.context import context_columns
from ruld.model.estimator import Infer
from ruld.model.spec import ModelSpec
from ruld_trainer.data.runs import FOLDS, Run, folds_of, is_held_out
from ruld_trainer.data.survival import smoothed_survival
from ruld_trainer.fitting import weighting
from ruld_trainer.fitting.loop import infer_with
from ruld_trainer.fitting.ranking import carrying_over, examples_of
from ruld_trainer.fitting.sampling import RowSample
from ruld_trainer.learners.age import AgeAlone, curves_by_age
from ruld_trainer.learners.failure_time import AcceleratedFailureTime, FixedFeatures
from ruld_trainer.learners.kernel import KernelRidge
from ruld_trainer.learners.time_to_limit import TimeToLimit
from ruld_trainer.learners.trees import BoostedTrees, ExtraTrees, WearTrees
from ruld_trainer.learners.wear_law import WearLaws
from ruld_trainer.networks.bands import Bands, knots_for
from ruld_trainer.networks.blend import Blend, Shares, belief
from ruld_trainer.networks.ensemble import FoldEnsemble
from ruld_trainer.networks.trends import WearTrends

TREES, FOLD_TREES = 64, 24
BELIEVED = 0.3  # a history is believed if the network gives it this chance of being whole
DOUBTED_SHARE = 0.01  # of the recorded rows, at most
LEAST_OPTIMISM, AMPLE_OPTIMISM = 0.1, 0.5  # of the cap
FEW_FAILURES = 20  # with this many, the next engine may well show twice the largest disagreement so far
MOST_LAW = 0.5  # the law is judged on lives as recorded, and knows nothing of damage
LAW_AGES = 3  # a law is judged at one age in so many
RIVALS = {"age": "age alone", "boosted-trees": "boosted trees", "extra-trees": "extra trees"}
Fold = int | None  # None is blind to no engine


class Stacking:
    """A fold's model is blind to that fold in everything that is fitted here, its shares included."""

    def __init__(
        self,
        spec: ModelSpec,
        runs: Sequence[Run],
        sample: RowSample,
        trends: WearTrends,
        ensemble: FoldEnsemble,
        candidates: Collection[str],
        seed: int,
        folds: Iterable[int],
    ) -> None:
        self._spec, self._sample, self._trends, self._seed = spec, sample, trends, seed
        self._bands, self._knots = Bands(spec.rul_cap), knots_for(spec.rul_cap)
        self._survival = {
            fold: smoothed_survival([run for run in runs if not is_held_out(run, fold)])
            for fold in (*folds_of(runs), None)
        }
        context = torch.from_numpy(sample.context)
        by_network = self._unseen(lambda fold, rows: torch.cat(ensemble(context[rows], fold), 1))
        self._network_curves = by_network[:, :-2].cumsum(axis=1)
        self._network_rul = self._bands.mean(torch.from_numpy(self._network_curves))[:, 0].numpy()
        self._outcomes = sample.outcomes(self._knots, self._network_curves)
        self._examples = examples_of(spec, trends, sample, self._outcomes)
        self._learners = {fold: self._fit(fold, candidates) for fold in folds}

        whole, known = by_network[:, -1], sample.context[:, context_columns(spec)["age_known"][0]]
        # Where sensors say little of age, any unseen engine seems suspect. Only rare doubt counts.
        rare = np.quantile(whole[known > 0], DOUBTED_SHARE) if known.any() else 1
        self._believed_from = float(np.clip(rare, 1e-4, BELIEVED))
        believed = belief(torch.from_numpy(whole), torch.from_numpy(known), self._believed_from).numpy()
        self._answers = {"network": self._network_rul} | {
            name: self._network_rul + believed * (self._unseen_by(name) - self._network_rul)
            for name in self._learners[0]
            if name in candidates
        }
        self.shares = self._rul_shares(None)
        self._blended = np.dot(list(self.shares.values()), [self._answers[name] for name in self.shares])
        self._curve_shares = self._shares_of_curves()
        optimism = float((self._blended - self._network_rul).max()) / spec.rul_cap
        unseen_optimism = min(optimism * (1 + FEW_FAILURES / sum(run.failed for run in runs)), AMPLE_OPTIMISM)
        self._most_optimism = max(optimism, unseen_optimism, LEAST_OPTIMISM) * spec.rul_cap

    def share_of(self, laws: WearLaws) -> float:
        """In teaching the exported network, beside the fold ensemble."""
        sample, age = self._sample, self._sample.age.round().astype(int)
        rows = np.flatnonzero(age % LAW_AGES == 0)
        chances = torch.from_numpy(laws.chances(sample.runs, sample.run[rows], age[rows]))
        by_law = self._bands.mean(self._bands.curve(chances))[:, 0].numpy()
        errors = np.stack((self._network_rul[rows], by_law)) - self._examples.rul[rows]
        weight = sample.weight[rows] * chances.sum(dim=1).numpy()
        return min(float(weighting.shares(errors[..., None], weight, sample.run[rows])[1]), MOST_LAW)

    def blend(self, network: nn.Module, fold: Fold) -> Blend:
        shares = self.shares if fold is None else self._rul_shares(fold)
        others = {name: share for name, share in shares.items() if name != "network"}
        learners = self._fit(None, others) if fold is None else self._learners[fold]
        limits = Shares(others, self._curve_shares, self._believed_from, self._most_optimism)
        return Blend(self._spec, network, self._trends, learners, self._curves(fold), limits).eval()

    def rivals(self, fold: int) -> dict[str, Infer]:
        """The simple models that the verdict names, each with a column of RUL."""
        age = int(context_columns(self._spec)["age"][0])

        def by(learner: nn.Module, window: Tensor, context: Tensor) -> Tensor:
            return learner(self._trends(context), context[:, age : age + 1] * self._spec.rul_cap)

        learners = self._learners[fold]
        return {
            words: infer_with(partial(by, learners[name]))
            for name, words in RIVALS.items()
            if name in learners
        }

    def _fit(self, fold: Fold, names: Collection[str]) -> dict[str, nn.Module]:
        seen, cap, seed = ~is_held_out(self._sample, fold), self._spec.rul_cap, self._seed
        examples = self._examples.where(seen)
        # Some trees see every trend, in case one matters only together with another.
        carried = carrying_over(self._trends, examples, self._sample.fold[seen])
        learners: dict[str, nn.Module] = {"age": AgeAlone(self._survival[fold], cap)}
        if "paced-age" in names:
            ends = np.unique(self._sample.last[seen])
            runs = [self._sample.runs[at] for at in self._sample.run[ends]]
            fixed = FixedFeatures.of(self._spec, self._trends)
            learners["paced-age"] = AcceleratedFailureTime(self._examples.where(ends), runs, fixed, cap)
        if {"extra-trees", "kernel"}.intersection(names):
            forest = ExtraTrees(examples, TREES if fold is None else FOLD_TREES, seed)
            learners["extra-trees"] = forest
        if "kernel" in names:
            learners["kernel"] = KernelRidge(examples, (forest.importances + 1e-9) * carried, cap, seed)
        if "time-to-limit" in names and self._spec.limit:
            learners["time-to-limit"] = TimeToLimit(self._spec, self._trends, examples)
        if "wear-trees" in names:
            learners["wear-trees"] = WearTrees(
                replace(examples, features=examples.features * carried), cap, seed
            )
        if "boosted-trees" in names:
            learners["boosted-trees"] = BoostedTrees(examples, cap, seed)
        return learners

    def _rul_shares(self, fold: Fold) -> dict[str, float]:
        """Of the learners that have any, by their errors on the engines outside this fold."""
        sample, seen = self._sample, ~is_held_out(self._sample, fold)
        errors = (np.stack(list(self._answers.values())) - self._examples.rul)[:, seen, None]
        fallbacks = [at for at, name in enumerate(self._answers) if name == "paced-age"]
        shares = weighting.shares(errors, sample.weight[seen], sample.run[seen], fallbacks)
        return {name: share for name, share in zip(self._answers, shares.tolist(), strict=True) if share}

    def _curves(self, fold: Fold) -> tuple[nn.Module, nn.Module]:
        seen = ~is_held_out(self._sample, fold)
        by_rul = weighting.curves_by_rul(
            self._blended[seen], self._outcomes[seen], self._sample.weight[seen], self._spec.rul_cap
        )
        return curves_by_age(self._survival[fold], self._knots), by_rul

    def _shares_of_curves(self) -> Tensor:
        """By Brier score, apart for within the cap and past it, where the RUL says little."""
        sample, shares = self._sample, np.zeros((3, len(self._knots)))
        if "paced-age" not in self._answers:
            shares[0] = 1
            return torch.from_numpy(shares).float()
        given = torch.tensor(np.stack((sample.age, self._blended))[..., None]).float()

        def looked_up(fold: int, rows: np.ndarray) -> Tensor:
            return torch.stack(
                [table(by[rows]) for table, by in zip(self._curves(fold), given, strict=True)], 1
            )

        errors = np.stack((self._network_curves, *self._unseen(looked_up).swapaxes(0, 1))) - self._outcomes
        for knots in (self._knots <= self._spec.rul_cap, self._knots > self._spec.rul_cap):
            shares[:, knots] = weighting.shares(errors[..., knots], sample.weight, sample.run)[:, None]
        return torch.from_numpy(shares).float()

    def _unseen_by(self, name: str) -> np.ndarray:
        features, age = torch.from_numpy(self._examples.features), torch.from_numpy(self._sample.age)[:, None]
        return self._unseen(lambda fold, rows: self._learners[fold][name](features[rows], age[rows])[:, 0])

    def _unseen(self, answer: Callable[[int, np.ndarray], Tensor]) -> np.ndarray:
        """For each of the sample's rows, the answer of its fold's learner."""
        rows = [np.flatnonzero(self._sample.fold == fold) for fold in range(FOLDS)]
        answers = torch.cat([answer(fold, each) for fold, each in enumerate(rows)])
        return answers.numpy()[np.argsort(np.concatenate(rows))]
