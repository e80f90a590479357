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
from ruld_trainer.data.survival import Survival
from ruld_trainer.fitting import stacking
from ruld_trainer.fitting.ranking import carrying_over, examples_of
from ruld_trainer.fitting.sampling import RowSample
from ruld_trainer.learners.age import AgeAlone, curves_by_age
from ruld_trainer.learners.kernel import KernelRidge
from ruld_trainer.learners.linear import LogLinear
from ruld_trainer.learners.paced_age import FixedFigures, PacedAge
from ruld_trainer.learners.regressor import Regressor
from ruld_trainer.learners.trees import BoostedTrees, ExtraTrees, LifeTrees, WearTrees
from ruld_trainer.learners.wear_law import WearLaws
from ruld_trainer.networks.bands import Bands, knots_for
from ruld_trainer.networks.blend import Blend, Shares, belief
from ruld_trainer.networks.teachers import Committee, Panel
from ruld_trainer.networks.trends import WearTrends

TREES, FOLD_TREES = 64, 24
BELIEVED = 0.3  # a history is believed if the network gives it this chance of being whole
DOUBTED_SHARE = 0.01  # of the recorded rows, at most
LEAST_HOPE, AMPLE_HOPE = 0.1, 0.5  # of the cap
FEW_FAILURES = 20  # with this many, the next engine may well show twice the largest disagreement so far
MOST_LAW = 0.45  # the law is judged on lives as recorded, and knows nothing of damage
LAW_AGES = 3  # a law is judged at one age in so many
Fold = int | None  # None is blind to no engine


@dataclass(frozen=True)
class Standings:
    """Each learner's share of the RUL, and its estimates for the sample's rows while blind to them."""

    shares: dict[str, float]
    estimates: dict[str, np.ndarray]
    blended: np.ndarray


class Contest:
    def __init__(
        self,
        spec: ModelSpec,
        runs: Sequence[Run],
        sample: RowSample,
        trends: WearTrends,
        committees: Mapping[str, Committee],
        entrants: Collection[str],
        seed: int,
        folds: Iterable[int],
    ) -> None:
        self._spec, self._sample, self._trends, self._seed = spec, sample, trends, seed
        self._bands, self._knots = Bands(spec.rul_cap), knots_for(spec.rul_cap)
        self._committees, self._entrants = list(committees.values()), entrants
        self._survival: dict[Fold, Survival] = {
            fold: Survival([run for run in runs if run.fold != fold]) for fold in (*range(FOLDS), None)
        }
        chances, whole = np.split(np.stack([self._opinions(each) for each in self._committees]), [-1], axis=2)
        curves = chances.cumsum(axis=2)[..., :-1]
        self._outcomes = sample.outcomes(self._knots, curves.mean(axis=0))
        self._examples = examples_of(spec, trends, sample, self._outcomes)
        self._learners = {fold: self._fit(fold, entrants) for fold in folds}

        means = self._bands.mean(torch.from_numpy(curves))[..., 0].numpy()
        whole, known = whole.mean(axis=0)[:, 0], sample.context[:, context_columns(spec)["age_known"][0]]
        # Where sensors say little of age, any unseen engine seems suspect. Only rare doubt counts.
        believed_from = float(
            np.clip(np.quantile(whole[known > 0], DOUBTED_SHARE) if known.any() else 1, 1e-4, BELIEVED)
        )
        believed = belief(torch.from_numpy(whole), torch.from_numpy(known), believed_from).numpy()
        self.standings = self._compare(dict(zip(committees, means, strict=True)), believed)
        # Even with no share of the RUL, the network answers for histories that are not whole.
        among_networks = np.array([self.standings.shares[name] for name in committees]) + 1e-3
        self._committee_shares = (among_networks / among_networks.sum()).tolist()
        self._network_rul = np.dot(self._committee_shares, means)
        hope = float((self.standings.blended - self._network_rul).max()) / spec.rul_cap
        unseen_hope = min(hope * (1 + FEW_FAILURES / sum(run.failed for run in runs)), AMPLE_HOPE)
        self._shares = Shares(
            {
                name: share
                for name, share in self.standings.shares.items()
                if share and name not in committees
            },
            self._curve_shares(np.tensordot(self._committee_shares, curves, 1)),
            believed_from,
            max(hope, unseen_hope, LEAST_HOPE) * spec.rul_cap,
        )

    @property
    def best_committee(self) -> Committee:
        return self._committees[int(np.argmax(self._committee_shares))]

    def share_of(self, laws: WearLaws) -> float:
        """In teaching the exported network, beside the committees."""
        sample, age = self._sample, self._sample.age.round().astype(int)
        rows = np.flatnonzero(age % LAW_AGES == 0)
        chances = torch.from_numpy(laws.unseen(sample.runs, sample.run[rows], age[rows]))
        by_law = self._bands.mean(self._bands.curve(chances))[:, 0].numpy()
        errors = np.stack((self._network_rul[rows], by_law)) - self._examples.rul[rows]
        weight = sample.weight[rows] * chances.sum(dim=1).numpy()
        return min(float(stacking.shares(errors[..., None], weight, sample.run[rows])[1]), MOST_LAW)

    def panel(self, fold: Fold) -> Panel:
        return Panel(self._committees, self._committee_shares, fold)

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
            fixed = FixedFigures.of(self._spec, self._trends)
            learners["paced-age"] = PacedAge(self._examples.where(ends), runs, fixed, cap)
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
                replace(examples, figures=examples.figures * carried), cap, seed
            )
        if "boosted-trees" in names:
            learners["boosted-trees"] = BoostedTrees(examples, cap, seed)
        return learners

    def _compare(self, networks: dict[str, np.ndarray], believed: np.ndarray) -> Standings:
        trends, age = torch.from_numpy(self._examples.figures), torch.from_numpy(self._sample.age)[:, None]

        def answer(name: str, fold: int, rows: np.ndarray) -> Tensor:
            return self._learners[fold][name](trends[rows], age[rows])[:, 0]

        others = {name: self._unseen(partial(answer, name)) for name in self._learners[0]}
        network = np.mean(list(networks.values()), axis=0)
        used = networks | {
            name: network + believed * (rul - network)
            for name, rul in others.items()
            if name in self._entrants
        }
        answers = np.stack(list(used.values()))
        errors = (answers - self._examples.rul)[..., None]
        fallbacks = [at for at, name in enumerate(used) if name in ("age", "paced-age")]
        shares = stacking.shares(errors, self._sample.weight, self._sample.run, fallbacks)
        return Standings(dict(zip(used, shares.tolist(), strict=True)), networks | others, shares @ answers)

    def _curves(self, fold: Fold) -> tuple[nn.Module, nn.Module]:
        seen = self._sample.fold != fold
        by_rul = stacking.curves_by_rul(
            self.standings.blended[seen], self._outcomes[seen], self._sample.weight[seen], self._spec.rul_cap
        )
        return curves_by_age(self._survival[fold], self._knots), by_rul

    def _curve_shares(self, network: np.ndarray) -> Tensor:
        """By Brier score, apart for within the cap and past it, where the RUL says little."""
        shares = np.zeros((3, len(self._knots)))
        if "age" not in self._entrants:
            shares[0] = 1
            return torch.from_numpy(shares).float()
        given = torch.tensor(np.stack((self._sample.age, self.standings.blended))[..., None]).float()

        def looked_up(fold: int, rows: np.ndarray) -> Tensor:
            return torch.stack(
                [table(by[rows]) for table, by in zip(self._curves(fold), given, strict=True)], 1
            )

        errors = np.stack((network, *self._unseen(looked_up).swapaxes(0, 1))) - self._outcomes
        for knots in (self._knots <= self._spec.rul_cap, self._knots > self._spec.rul_cap):
            shares[:, knots] = stacking.shares(errors[..., knots], self._sample.weight, self._sample.run)[
                :, None
            ]
        return torch.from_numpy(shares).float()

    def _opinions(self, committee: Committee) -> np.ndarray:
        context = torch.from_numpy(self._sample.context)
        return self._unseen(
            lambda fold, rows: torch.cat(Panel([committee], [1], fold)(None, context[rows]), 1)
        )

    def _unseen(self, answer: Callable[[int, np.ndarray], Tensor]) -> np.ndarray:
        """For each of the sample's rows, the answer of its fold's learner."""
        rows = [np.flatnonzero(self._sample.fold == fold) for fold in range(FOLDS)]
        answers = torch.cat([answer(fold, each) for fold, each in enumerate(rows)])
        return answers.numpy()[np.argsort(np.concatenate(rows))]
