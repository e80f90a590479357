"""An endless stream of training batches, made by the daemon's own feature step."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from ruld.core.features import FeatureStep
from ruld.core.spec import ModelSpec
from ruld_trainer.damage import damaged
from ruld_trainer.presets import Preset
from ruld_trainer.runs import Run, prepare
from ruld_trainer.synthesis import Template

POOL_ROWS = 60_000  # shuffled together; bounds memory whatever the size of the history
SYNTHETIC = float(os.environ.get("SYN", 0.85))
FAR_FROM_FAILURE = 1.6  # caps; beyond this, labels are all alike and a few rows teach as much as all
FAR_ROWS_KEPT = 0.5


@dataclass(frozen=True)
class Batch:
    window: np.ndarray
    context: np.ndarray
    remaining: np.ndarray
    failed: np.ndarray


def batches(spec: ModelSpec, runs: Sequence[Run], preset: Preset, seed: int) -> Iterator[Batch]:
    random = np.random.default_rng(seed)
    step = FeatureStep(spec)
    stream = _lives(spec, runs, preset.augment, random)
    while True:
        pool, size = [], 0
        while size < POOL_ROWS:
            pool.append(next(stream))
            size += len(pool[-1].cycles)
        rows, prepared = prepare(step, pool)
        assert prepared.features is not None, "the tables were fitted to these very lives"
        usable = random.permutation(np.flatnonzero(prepared.place >= 0))
        for chosen in np.array_split(usable, max(1, len(usable) // preset.batch)):
            inputs = prepared.features.inputs(prepared.place[chosen])
            yield Batch(
                **inputs, remaining=rows.remaining[chosen].astype(np.float32), failed=rows.failed[chosen]
            )


def _lives(spec: ModelSpec, runs: Sequence[Run], augment: bool, random: np.random.Generator) -> Iterator[Run]:
    templates = [Template(spec, run) for run in runs] if augment else []
    for _ in count():
        for at in random.permutation(len(runs)):
            if augment:
                run = templates[at].draw(random) if random.random() < SYNTHETIC else runs[at]
                yield from damaged(spec, run, random)
            else:
                yield runs[at]
