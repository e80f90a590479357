"""An endless stream of training batches, made by the daemon's own feature step."""

from collections import deque
from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch

from ruld.model.features import FeatureStep
from ruld.model.spec import ModelSpec
from ruld_trainer.data.runs import Run, groups, prepare
from ruld_trainer.networks.heads import Minibatch
from ruld_trainer.networks.presets import Lesson

FAR_FROM_FAILURE = 1.4  # caps; beyond this, labels are much alike and a few rows teach as much as all
FAR_ROWS_KEPT = 0.4
FEWEST_LIVES, POOL_LIVES = 20, 400
POOL_ROWS = 50_000
POOL_VALUES = 30_000_000  # bounds memory with many channels
MOST_PREPARED = 400_000  # rows for one pool; bounds time with long lives
POOLS, POOLS_WITH_WINDOWS = 8, 3
PASSES = 3  # rows shown for each row made


def batches(
    spec: ModelSpec, lives: Iterator[Run], lesson: Lesson, random: np.random.Generator, windows: bool = True
) -> Iterator[Minibatch]:
    """Without `windows`, each batch's window is empty.

    Batches come from several pools in turn, since the few hundred lives of one are soon learnt by heart.
    """
    pools = deque[Minibatch](maxlen=POOLS_WITH_WINDOWS if windows else POOLS)
    while True:
        pools.append(_pool(spec, _next_lives(lives, lesson.steps * lesson.batch), random, windows))
        for step in range(PASSES * len(pools[-1].fold) // lesson.batch + 1):
            pool = pools[step % len(pools)]
            chosen = torch.from_numpy(random.integers(len(pool.fold), size=lesson.batch))
            yield Minibatch(*(part[chosen] for part in pool))


def _next_lives(lives: Iterator[Run], wanted_rows: int) -> list[Run]:
    taken = list(islice(lives, FEWEST_LIVES))
    rows, most = sum(len(life.cycles) for life in taken), min(wanted_rows, MOST_PREPARED)
    while rows < most and len(taken) < (POOL_LIVES if rows > POOL_ROWS else 4 * POOL_LIVES):
        taken.append(next(lives))
        rows += len(taken[-1].cycles)
    return taken


def _pool(spec: ModelSpec, lives: list[Run], random: np.random.Generator, windows: bool) -> Minibatch:
    row_size = len(spec.channels) * (8 + windows * spec.features.window)
    share = min(POOL_ROWS, POOL_VALUES / row_size) / sum(len(life.cycles) for life in lives)
    step, parts = FeatureStep(spec), []
    for group in groups(lives):
        rows, prepared = prepare(step, group)
        if prepared.features is None:
            continue
        chance = np.where(rows.remaining < FAR_FROM_FAILURE * spec.rul_cap, 1, FAR_ROWS_KEPT)
        wanted = random.random(len(chance)) < chance * min(1, share / chance.mean())
        kept = np.flatnonzero(wanted & rows.labelled & (prepared.place >= 0))
        place = prepared.place[kept]
        window = prepared.features.inputs(place)["window"] if windows else np.zeros((len(kept), 0))
        numbers = (rows.remaining, rows.whole[:, None], rows.weight / chance)
        remaining, whole, weight = (each[kept].astype(np.float32) for each in numbers)
        context = prepared.features.context[place]
        parts.append((window, context, remaining, rows.failed[kept], whole, weight, rows.fold[kept]))
    pool = Minibatch(*(torch.from_numpy(np.concatenate(part)) for part in zip(*parts, strict=True)))
    return pool._replace(weight=pool.weight / pool.weight.mean())
