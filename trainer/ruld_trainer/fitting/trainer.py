"""Trains a preset's graph, and says who can judge which engines unseen."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ruld.model.context import context_columns
from ruld.model.estimator import Infer
from ruld.model.spec import ModelSpec
from ruld_trainer.augmentation.curriculum import as_recorded, curriculum, pace_for
from ruld_trainer.data.runs import Run, folds_of, thinned
from ruld_trainer.data.survival import smoothed_survival
from ruld_trainer.fitting.batches import batches
from ruld_trainer.fitting.censored_ends import outlooks
from ruld_trainer.fitting.loop import fit, infer_with, training_device
from ruld_trainer.fitting.ranking import telling_trends
from ruld_trainer.fitting.sampling import RowSample
from ruld_trainer.fitting.stacking import RIVALS, Stacking
from ruld_trainer.learners.wear_law import WearLaws
from ruld_trainer.networks.bands import knots_for
from ruld_trainer.networks.encoding import Encoder
from ruld_trainer.networks.ensemble import FoldEnsemble, StandIn
from ruld_trainer.networks.heads import DistributionHead, Minibatch, PointHead, Prediction
from ruld_trainer.networks.network import Network
from ruld_trainer.networks.presets import Preset, Schedule

Track = Callable[[Iterable[Any], str, int], Iterable[Any]]

LARGE_FLEET = 250  # failures; fewer are learnt in fewer steps
FULL_HISTORY = 50_000  # rows of failed lives; likewise
CENSORED_ROWS = 3  # for each row of a failed life: more add little, and are thinned out
FEWEST_ROWS, MOST_ROWS = 100_000, 2_000_000
NOISE = 0.45  # in the fold ensemble's inputs, over the root of the number of failures
LABEL_SHARE = 0.1  # of the network's target; its teacher cannot teach what only the window shows


@dataclass(frozen=True)
class FoldModel:
    """What would have been exported without one fold's engines, and the simple models to compare it with."""

    infer: Infer
    rivals: dict[str, Infer]  # by name; the first goes by age alone


@dataclass(frozen=True)
class Trained:
    graph: nn.Module
    fold_models: dict[int, FoldModel]  # by the fold that each never saw
    steps: int
    shares: dict[str, float] = field(default_factory=dict)  # of the RUL, by learner
    unproven: float = 0  # the share of the fleet that outlives the record, where its wear was extrapolated


def untracked(stream: Iterable[Any], stage: str, steps: int) -> Iterable[Any]:
    return stream


class Trainer:
    def __init__(self, spec: ModelSpec, runs: Sequence[Run], seed: int, effort: float, track: Track) -> None:
        _make_repeatable(seed)
        self._spec, self._seed, self._track = spec, seed % 2**32, track
        self._random = np.random.default_rng(seed)
        self._failures = sum(run.failed for run in runs)
        rows = sum(len(run.cycles) for run in runs if run.failed)
        self._runs = thinned(runs, np.clip((1 + CENSORED_ROWS) * rows, FEWEST_ROWS, MOST_ROWS), self._random)
        self._all_runs = runs
        self._effort = effort
        self._fleet_size = min(1, (self._failures / LARGE_FLEET) ** 0.5, (rows / FULL_HISTORY) ** 0.5)

    def alone(self, preset: Preset) -> Trained:
        """The network learns from the recorded lives, but for one fold that is left to judge it."""
        network = Network(self._spec, preset)
        head = network.head
        assert isinstance(head, PointHead)

        def loss(batch: Minibatch) -> Tensor:
            return head.loss(network.encode(batch.window, batch.context), batch)

        lives = as_recorded([run for run in self._runs if run.fold], self._random)
        schedule = self._cut(preset.schedule)
        self._teach(network, loss, lives, schedule, "network")
        survival = smoothed_survival([run for run in self._all_runs if run.fold])
        age, cap = int(context_columns(self._spec)["age"][0]), self._spec.rul_cap

        def by_age(inputs: Mapping[str, np.ndarray]) -> np.ndarray:
            return survival.mean(inputs["context"][:, age : age + 1] * cap, cap)

        return Trained(network, {0: FoldModel(infer_with(network), {RIVALS["age"]: by_age})}, schedule.steps)

    def stacked(self, preset: Preset, candidates: Collection[str]) -> Trained:
        assert preset.ensemble
        spec, runs, random = self._spec, self._runs, self._random
        sample, survival = RowSample.of(spec, runs, self._effort, random), smoothed_survival(self._all_runs)
        trends, importances = telling_trends(spec, sample, survival, self._seed)
        pace = pace_for(survival)
        ends = outlooks(spec, sample, trends, survival, pace)
        sample = sample.foreseeing([ends.get(run) for run in runs])
        lives = curriculum(spec, runs, ends, pace, random)
        encoder = Encoder(spec, trends, importances, torch.from_numpy(sample.context))
        network = Network(spec, preset, encoder)
        head = network.head
        assert isinstance(head, DistributionHead)
        by_age = survival.risk(sample.age[:, None], knots_for(spec.rul_cap))
        head.start_from(torch.from_numpy(np.average(by_age, axis=0, weights=sample.weight)))

        folds = folds_of(self._all_runs)
        ensemble = FoldEnsemble(encoder, head, preset.dense, len(folds), NOISE / self._failures**0.5)
        self._teach(ensemble, ensemble.loss, lives, self._cut(preset.ensemble), "networks")
        tracked = self._track(folds, "other learners", len(folds))
        stacking = Stacking(spec, self._all_runs, sample, trends, ensemble, candidates, self._seed, tracked)

        ensemble.hand_over(network)
        laws = WearLaws.of(spec, runs) if "wear-law" in candidates else None
        law_share, schedule = stacking.share_of(laws) if laws else 0, self._cut(preset.schedule)
        loss = partial(_imitation, network, ensemble.to(training_device()), law_share)
        self._teach(network, loss, lives, schedule, "exported network", laws if law_share else None)
        ensemble.cpu()
        fold_models = {
            fold: FoldModel(
                infer_with(stacking.blend(StandIn(ensemble, network, fold), fold)), stacking.rivals(fold)
            )
            for fold in folds
        }
        unproven = survival.unseen if ends else 0
        return Trained(stacking.blend(network, None), fold_models, schedule.steps, stacking.shares, unproven)

    def _cut(self, schedule: Schedule) -> Schedule:
        return replace(schedule, steps=max(1, round(schedule.steps * self._effort * self._fleet_size)))

    def _teach(
        self,
        model: nn.Module,
        loss: Callable[[Minibatch], Tensor],
        lives: Iterator[Run],
        schedule: Schedule,
        stage: str,
        laws: WearLaws | None = None,
    ) -> None:
        stream = batches(self._spec, lives, schedule, self._random, isinstance(model, Network), laws)
        fit(model, loss, self._track(islice(stream, schedule.steps), stage, schedule.steps), schedule)


def _imitation(network: Network, teacher: FoldEnsemble, law_share: float, batch: Minibatch) -> Tensor:
    assert isinstance(network.head, DistributionHead)
    logits, bands = network.head.logits(network.encode(batch.window, batch.context)), network.head.bands
    taught = teacher(batch.context)
    labels = bands.targets(taught.chances.clamp(min=1e-30).log(), batch.remaining, batch.failed)
    chances = taught.chances
    if law_share:
        chances = chances.lerp(batch.foreseen, law_share * batch.foreseen.sum(dim=1, keepdim=True))
    return Prediction(chances.lerp(labels, LABEL_SHARE), taught.whole).misfit(bands, logits, batch.weight)


def _make_repeatable(seed: int) -> None:
    torch.manual_seed(seed)
    if training_device().type == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS repeats itself only with this
        torch.use_deterministic_algorithms(True, warn_only=True)
