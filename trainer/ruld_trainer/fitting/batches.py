"""An endless stream of training batches, made by the daemon's own feature step."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ruld.model.context import context_size
from ruld.model.spec import ModelSpec
from ruld_trainer.data.runs import LATER, Run, is_held_out, prepared_groups
from ruld_trainer.learners.wear_law import WearLaws
from ruld_trainer.networks.heads import Minibatch
from ruld_trainer.networks.presets import Schedule

FAR_FROM_FAILURE = 1.4  # caps; beyond this, labels are much alike and a few rows teach as much as all
FAR_ROWS_KEPT = 0.4
FEWEST_LIVES = 20  # in a pool
# The work of making lives is counted in values. A row and a life each cost some beside their own.
ROW_WORK, LIFE_WORK = 8, 1500
POOL_WORK, STEP_WORK = 1_500_000, 10_000
STORED_VALUES = 60_000_000
FEWEST_POOLS = 8  # in the store
GOLDEN = (5**0.5 - 1) / 2
PASSES = 3  # rows shown for each row kept


def batches(
    spec: ModelSpec,
    lives: Iterator[Run],
    schedule: Schedule,
    random: np.random.Generator,
    windows: bool = True,
    laws: WearLaws | None = None,
) -> Iterator[Minibatch]:
    """Without `windows`, each batch's window is empty. Without `laws`, so is what is foreseen.

    A life's rows are much alike, and a few thousand lives are soon learnt by heart. So a share of each step
    goes to making new ones, only some of their rows are kept, and each batch is drawn from many pools.
    """
    room = STORED_VALUES // (context_size(spec) + windows * spec.features.window * len(spec.channels))
    store: list[Tensor] = []
    stored = 0
    while True:
        taken: list[Run] = []
        work = 0
        while len(taken) < FEWEST_LIVES or work < min(POOL_WORK, schedule.steps * STEP_WORK):
            taken.append(next(lives))
            work += LIFE_WORK + len(taken[-1].cycles) * (ROW_WORK + len(spec.channels))
        steps = work // STEP_WORK
        rows = min(steps * schedule.batch / PASSES, room / FEWEST_POOLS)
        pool = _pool(spec, taken, rows, random, windows, laws)
        store = store or [part.new_empty((room, *part.shape[1:])) for part in pool]
        places = torch.arange(stored, stored := stored + len(pool.weight)) % room
        for column, part in zip(store, pool, strict=True):
            column[places] = part
        for chosen in torch.from_numpy(random.integers(min(stored, room), size=(steps, schedule.batch))):
            yield Minibatch(*(column[chosen] for column in store))


def _pool(
    spec: ModelSpec,
    lives: list[Run],
    wanted_rows: float,
    random: np.random.Generator,
    windows: bool,
    laws: WearLaws | None,
) -> Minibatch:
    share = wanted_rows / sum(len(life.cycles) for life in lives)
    parts = []
    for group, rows, places, _, features in prepared_groups(spec, lives):
        chance = np.where(rows.remaining < FAR_FROM_FAILURE * spec.rul_cap, 1, FAR_ROWS_KEPT)
        # A law judges rows of one age together, so it is given few ages, evenly spread.
        luck = (rows.cycles * GOLDEN + random.random()) % 1 if laws else random.random(len(chance))
        wanted = luck < chance * min(1, share / chance.mean())
        kept = np.flatnonzero(wanted & rows.labelled & (places >= 0))
        place = places[kept]
        window = features.inputs(place)["window"] if windows else np.zeros((len(kept), 0))
        numbers = (rows.remaining, rows.whole[:, None], rows.weight / chance)
        remaining, whole, weight = (each[kept].astype(np.float32) for each in numbers)
        context = features.context[place]
        foreseen = (
            laws.chances(group, rows.run[kept], rows.cycles[kept]) if laws else np.zeros((len(kept), 0))
        )
        held_out = np.column_stack([is_held_out(rows, fold)[kept] for fold in range(LATER + 1)])
        parts.append((window, context, remaining, rows.failed[kept], whole, weight, held_out, foreseen))
    pool = Minibatch(*(torch.from_numpy(np.concatenate(part)) for part in zip(*parts, strict=True)))
    return pool._replace(weight=pool.weight / pool.weight.mean())
