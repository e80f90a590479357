"""Trains a preset's network, and says who can judge which engines unseen."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from ruld.model.estimator import Infer
from ruld.model.spec import ModelSpec
from ruld_trainer.augmentation.curriculum import Curriculum
from ruld_trainer.data.runs import Run
from ruld_trainer.fitting.batches import Minibatch, batches
from ruld_trainer.fitting.censored_ends import Outlooks
from ruld_trainer.fitting.loop import fit, infer_with, training_device
from ruld_trainer.networks.heads import DistributionHead
from ruld_trainer.networks.network import Network
from ruld_trainer.networks.presets import Lesson, Preset
from ruld_trainer.networks.teachers import Committee

Track = Callable[[Iterable[Minibatch], str, int], Iterable[Minibatch]]

FOLDS = 5
FULL_HISTORY = 20_000  # rows; a shorter history is learnt in fewer steps
LABEL_SHARE = 0.2  # of the network's loss; the committee cannot teach what only the window shows
SAMPLE_BATCHES = 16


@dataclass(frozen=True)
class Learnt:
    network: Network
    judges: dict[int, Infer]  # by the fold that each never saw
    sample: Minibatch
    steps: int


def learn(
    spec: ModelSpec,
    curriculum: Curriculum,
    preset: Preset,
    seed: int,
    effort: float,
    track: Track = lambda stream, stage, steps: stream,
) -> Learnt:
    _make_repeatable(seed)
    random = np.random.default_rng(seed)
    runs: Sequence[Run] = curriculum.runs
    effort *= float(np.clip(sum(len(run.cycles) for run in runs) / FULL_HISTORY, preset.shortest, 1))
    taught = range(FOLDS) if preset.committee else range(1, FOLDS)
    outlooks = Outlooks(spec, runs)
    stream: Iterator[Minibatch] = batches(
        spec, curriculum.lives(taught, random, outlooks), preset.batch, random
    )
    sample = Minibatch(*map(torch.cat, zip(*islice(stream, SAMPLE_BATCHES), strict=True)))

    def teach(model: torch.nn.Module, loss: Callable[[Minibatch], Tensor], lesson: Lesson, stage: str) -> int:
        lesson = replace(lesson, steps=max(1, round(lesson.steps * effort)))
        shown: Iterable[Minibatch] = islice(stream, lesson.steps)
        if isinstance(model, Committee):
            shown = outlooks.revising(model, shown, lesson.steps)
        fit(model, loss, track(shown, stage, lesson.steps), lesson)
        return lesson.steps

    if preset.committee is None:
        network = Network(spec, preset)
        steps = teach(network, network.loss, preset.lesson, "network")
        return Learnt(network, {0: infer_with(network)}, sample, steps)

    committee = Committee(spec, preset, FOLDS, sample.context)
    teach(committee, committee.loss, preset.committee, "committee")
    network = Network(spec, preset, sample.context)
    committee.hand_over(network)
    committee.to(training_device())
    steps = teach(network, partial(_imitation, network, committee), preset.lesson, "network")
    committee.cpu()
    judges = {fold: infer_with(partial(committee.blind_to, fold)) for fold in range(FOLDS)}
    return Learnt(network, judges, sample, steps)


def _imitation(network: Network, committee: Committee, batch: Minibatch) -> Tensor:
    assert isinstance(network.head, DistributionHead)
    logits, bands = network.head.logits(network.encode(batch.window, batch.context)), network.head.bands
    imitating = bands.imitation_losses(logits, committee.chances(batch.context).mean(dim=0))
    return torch.lerp(imitating, bands.label_losses(logits, batch.remaining), LABEL_SHARE).mean()


def _make_repeatable(seed: int) -> None:
    torch.manual_seed(seed)
    if training_device().type == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS repeats itself only with this
        torch.use_deterministic_algorithms(True, warn_only=True)
