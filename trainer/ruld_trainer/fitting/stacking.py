"""Fits every learner once for each fold and once for good, and blends those that did best unseen."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from ruld.model.context import context_columns
from ruld.model.spec import ModelSpec
from ruld_trainer.data.runs import FOLDS, Run
from ruld_trainer.data.survival import smoothed_survival
from ruld_trainer.fitting import weighting
from ruld_trainer.fitting.ranking import carrying_over, examples_of
from ruld_trainer.fitting.sampling import RowSample
from ruld_trainer.learners.age import AgeAlone, curves_by_age
from ruld_trainer.learners.failure_time import AcceleratedFailureTime, FixedFeatures
from ruld_trainer.learners.kernel import KernelRidge
from ruld_trainer.learners.linear import LogLinear
from ruld_trainer.learners.regressor import Regressor
from ruld_trainer.learners.trees import BoostedTrees, ExtraTrees, LifeTrees, WearTrees
from ruld_trainer.learners.wear_law import WearLaws
from ruld_trainer.networks.bands import Bands, knots_for
from ruld_trainer.networks.blend import Blend, Shares, belief
from ruld_trainer.networks.ensemble import FoldEnsemble, Teacher
from ruld_trainer.networks.trends import WearTrends
from ruld_trainer.survival import SurvivalCurve

TREES, FOLD_TREES = 64, 24
BELIEVED = 0.3  # a history is believed if the network gives it this chance of being whole
DOUBTED_SHARE = 0.01  # of the recorded rows, at most
LEAST_OPTIMISM, AMPLE_OPTIMISM = 0.1, 0.5  # of the cap
FEW_FAILURES = 20  # with this many, the next engine may well show twice the largest disagreement so far
MOST_LAW = 0.45  # the law is judged on lives as recorded, and knows nothing of damage
LAW_AGES = 3  # a law is judged at one age in so many
Fold = int | None  # None is blind to no engine


@dataclass(frozen=True)
class OutOfFold:
    """Each learner's share of the RUL, and its estimates for the sample's rows while blind to them."""

    shares: dict[str, float]
    estimates: dict[str, np.ndarray]
    blended: np.ndarray


class Stacking:
    def __init__(
        self,
        spec: ModelSpec,
        runs: Sequence[Run],
        sample: RowSample,
        trends: WearTrends,
        ensembles: Mapping[str, FoldEnsemble],
        candidates: Collection[str],
        seed: int,
        folds: Iterable[int],
    ) -> None:
        self._spec, self._sample, self._trends, self._seed = spec, sample, trends, seed
        self._bands, self._knots = Bands(spec.rul_cap), knots_for(spec.rul_cap)
        self._ensembles, self._candidates = list(ensembles.values()), candidates
        self._survival: dict[Fold, SurvivalCurve] = {
            fold: smoothed_survival([run for run in runs if run.fold != fold])
            for fold in (*range(FOLDS), None)
        }
        chances, whole = np.split(
            np.stack([self._predictions(each) for each in self._ensembles]), [-1], axis=2
        )
        curves = chances.cumsum(axis=2)[..., :-1]
        self._outcomes = sample.outcomes(self._knots, curves.mean(axis=0))
        self._examples = examples_of(spec, trends, sample, self._outcomes)
        self._learners = {fold: self._fit(fold, candidates) for fold in folds}

        means = self._bands.mean(torch.from_numpy(curves))[..., 0].numpy()
        whole, known = whole.mean(axis=0)[:, 0], sample.context[:, context_columns(spec)["age_known"][0]]
        # Where sensors say little of age, any unseen engine seems suspect. Only rare doubt counts.
        believed_from = float(
            np.clip(np.quantile(whole[known > 0], DOUBTED_SHARE) if known.any() else 1, 1e-4, BELIEVED)
        )
        believed = belief(torch.from_numpy(whole), torch.from_numpy(known), believed_from).numpy()
        self.out_of_fold = self._compare(dict(zip(ensembles, means, strict=True)), believed)
        # Even with no share of the RUL, the network answers for histories that are not whole.
        among_networks = np.array([self.out_of_fold.shares[name] for name in ensembles]) + 1e-3
        self._ensemble_shares = (among_networks / among_networks.sum()).tolist()
        self._network_rul = np.dot(self._ensemble_shares, means)
        optimism = float((self.out_of_fold.blended - self._network_rul).max()) / spec.rul_cap
        unseen_optimism = min(optimism * (1 + FEW_FAILURES / sum(run.failed for run in runs)), AMPLE_OPTIMISM)
        self._shares = Shares(
            {
                name: share
                for name, share in self.out_of_fold.shares.items()
                if share and name not in ensembles
            },
            self._curve_shares(np.tensordot(self._ensemble_shares, curves, 1)),
            believed_from,
            max(optimism, unseen_optimism, LEAST_OPTIMISM) * spec.rul_cap,
        )

    @property
    def best_ensemble(self) -> FoldEnsemble:
        return self._ensembles[int(np.argmax(self._ensemble_shares))]

    def share_of(self, laws: WearLaws) -> float:
        """In teaching the exported network, beside the ensembles."""
        sample, age = self._sample, self._sample.age.round().astype(int)
        rows = np.flatnonzero(age % LAW_AGES == 0)
        chances = torch.from_numpy(laws.unseen(sample.runs, sample.run[rows], age[rows]))
        by_law = self._bands.mean(self._bands.curve(chances))[:, 0].numpy()
        errors = np.stack((self._network_rul[rows], by_law)) - self._examples.rul[rows]
        weight = sample.weight[rows] * chances.sum(dim=1).numpy()
        return min(float(weighting.shares(errors[..., None], weight, sample.run[rows])[1]), MOST_LAW)

    def teacher(self, fold: Fold) -> Teacher:
        return Teacher(self._ensembles, self._ensemble_shares, fold)

    def blend(self, network: nn.Module, fold: Fold) -> Blend:
        learners = self._fit(None, self._shares.rul) if fold is None else self._learners[fold]
        return Blend(self._spec, network, self._trends, learners, self._curves(fold), self._shares).eval()

    def _fit(self, fold: Fold, names: Collection[str]) -> dict[str, nn.Module]:
        seen, cap, seed = self._sample.fold != fold, self._spec.rul_cap, self._seed
        examples = self._examples.where(seen)
        # Some trees see every trend, in case one matters only together with another.
        carried = carrying_over(self._trends, examples, self._sample.fold[seen])
        learners: dict[str, nn.Module] = {"age": AgeAlone(self._survival[fold], cap)}
        if "paced-age" in names:
            ends = np.unique(self._sample.last[seen])
            runs = [self._sample.runs[at] for at in self._sample.run[ends]]
            fixed = FixedFeatures.of(self._spec, self._trends)
            learners["paced-age"] = AcceleratedFailureTime(self._examples.where(ends), runs, fixed, cap)
        if {"extra-trees", "kernel", "regressor", "linear"}.intersection(names):
            learners["extra-trees"] = forest = ExtraTrees(
                examples, TREES if fold is None else FOLD_TREES, seed
            )
            importances = (forest.importances + 1e-9) * carried
        if "kernel" in names:
            learners["kernel"] = KernelRidge(examples, importances, cap, seed)
        if "regressor" in names:
            learners["regressor"] = Regressor(examples, importances, cap)
        if "linear" in names:
            learners["linear"] = LogLinear(examples, importances, cap)
        if "life-trees" in names:
            learners["life-trees"] = LifeTrees(examples, cap, seed)
        if "wear-trees" in names:
            learners["wear-trees"] = WearTrees(
                replace(examples, features=examples.features * carried), cap, seed
            )
        if "boosted-trees" in names:
            learners["boosted-trees"] = BoostedTrees(examples, cap, seed)
        return learners

    def _compare(self, networks: dict[str, np.ndarray], believed: np.ndarray) -> OutOfFold:
        trends, age = torch.from_numpy(self._examples.features), torch.from_numpy(self._sample.age)[:, None]

        def answer(name: str, fold: int, rows: np.ndarray) -> Tensor:
            return self._learners[fold][name](trends[rows], age[rows])[:, 0]

        others = {name: self._unseen(partial(answer, name)) for name in self._learners[0]}
        network = np.mean(list(networks.values()), axis=0)
        used = networks | {
            name: network + believed * (rul - network)
            for name, rul in others.items()
            if name in self._candidates
        }
        answers = np.stack(list(used.values()))
        errors = (answers - self._examples.rul)[..., None]
        fallbacks = [at for at, name in enumerate(used) if name in ("age", "paced-age")]
        shares = weighting.shares(errors, self._sample.weight, self._sample.run, fallbacks)
        return OutOfFold(dict(zip(used, shares.tolist(), strict=True)), networks | others, shares @ answers)

    def _curves(self, fold: Fold) -> tuple[nn.Module, nn.Module]:
        seen = self._sample.fold != fold
        by_rul = weighting.curves_by_rul(
            self.out_of_fold.blended[seen],
            self._outcomes[seen],
            self._sample.weight[seen],
            self._spec.rul_cap,
        )
        return curves_by_age(self._survival[fold], self._knots), by_rul

    def _curve_shares(self, network: np.ndarray) -> Tensor:
        """By Brier score, apart for within the cap and past it, where the RUL says little."""
        shares = np.zeros((3, len(self._knots)))
        if "age" not in self._candidates:
            shares[0] = 1
            return torch.from_numpy(shares).float()
        given = torch.tensor(np.stack((self._sample.age, self.out_of_fold.blended))[..., None]).float()

        def looked_up(fold: int, rows: np.ndarray) -> Tensor:
            return torch.stack(
                [table(by[rows]) for table, by in zip(self._curves(fold), given, strict=True)], 1
            )

        errors = np.stack((network, *self._unseen(looked_up).swapaxes(0, 1))) - self._outcomes
        for knots in (self._knots <= self._spec.rul_cap, self._knots > self._spec.rul_cap):
            shares[:, knots] = weighting.shares(errors[..., knots], self._sample.weight, self._sample.run)[
                :, None
            ]
        return torch.from_numpy(shares).float()

    def _predictions(self, ensemble: FoldEnsemble) -> np.ndarray:
        context = torch.from_numpy(self._sample.context)
        return self._unseen(
            lambda fold, rows: torch.cat(Teacher([ensemble], [1], fold)(None, context[rows]), 1)
        )

    def _unseen(self, answer: Callable[[int, np.ndarray], Tensor]) -> np.ndarray:
        """For each of the sample's rows, the answer of its fold's learner."""
        rows = [np.flatnonzero(self._sample.fold == fold) for fold in range(FOLDS)]
        answers = torch.cat([answer(fold, each) for fold, each in enumerate(rows)])
        return answers.numpy()[np.argsort(np.concatenate(rows))]
