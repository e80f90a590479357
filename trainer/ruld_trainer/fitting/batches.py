"""An endless stream of training batches, made by the daemon's own feature step."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ruld.model.features import FeatureStep
from ruld.model.spec import ModelSpec
from ruld_trainer.data.runs import Run, groups, prepare

FAR_FROM_FAILURE = 1.4  # caps; beyond this, labels are all alike and a few rows teach as much as all
FAR_ROWS_KEPT = 0.25
PASSES = 2  # over each pool of lives: making one takes a third as long as learning from it


class Minibatch(NamedTuple):
    window: Tensor
    context: Tensor
    remaining: Tensor
    failed: Tensor
    fold: Tensor

    def to(self, device: torch.device) -> "Minibatch":
        return Minibatch(*(part.to(device) for part in self))


def batches(
    spec: ModelSpec, lives: Iterator[Run], size: int, random: np.random.Generator
) -> Iterator[Minibatch]:
    step = FeatureStep(spec)
    for pool in groups(lives):
        rows, prepared = prepare(step, pool)
        assert prepared.features is not None, "the tables were fitted to these very lives"
        wanted = (rows.remaining < FAR_FROM_FAILURE * spec.rul_cap) | (
            random.random(len(rows.run)) < FAR_ROWS_KEPT
        )
        usable = np.flatnonzero(wanted & rows.labelled & (prepared.place >= 0))
        usable = np.concatenate([random.permutation(usable) for _ in range(PASSES)])
        for chosen in np.array_split(usable, max(1, len(usable) // size)):
            inputs = prepared.features.inputs(prepared.place[chosen])
            labels = (rows.remaining[chosen].astype(np.float32), rows.failed[chosen], rows.fold[chosen])
            yield Minibatch(*map(torch.from_numpy, (inputs["window"], inputs["context"], *labels)))
