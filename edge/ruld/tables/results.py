"""Estimates as a table, with the names of the published estimate's fields."""

from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

from ruld.model.bundle import Bundle
from ruld.model.estimates import HEALTH, Estimates
from ruld.model.estimator import Estimator, Infer
from ruld.tables.estimating import estimate_lives, in_groups
from ruld.tables.history import Life
from ruld.tables.ids import for_spreadsheet
from ruld.tables.times import time_text

MOST_THREADS = 4  # past this, the feature step's share of the interpreter is the limit


def estimate_tables(
    lives: Sequence[Life], bundle: Bundle, infer: Infer
) -> Generator[pl.DataFrame, None, None]:
    """Group after group. `infer` is called from several threads; no result depends on how many."""

    def table(group: Sequence[Life]) -> pl.DataFrame:
        return _table(group, estimate_lives(group, Estimator(bundle.spec, infer)), bundle.name)

    with ThreadPoolExecutor(min(pl.thread_pool_size(), MOST_THREADS)) as threads:
        yield from threads.map(table, in_groups(lives))


def _table(lives: Sequence[Life], estimates: Estimates, model: str) -> pl.DataFrame:
    life = np.repeat(np.arange(len(lives)), [len(each.cycles) for each in lives])
    times = [np.full(len(each.cycles), np.nan) if each.times is None else each.times for each in lives]
    return pl.DataFrame(
        {
            "engine": pl.Series([for_spreadsheet(each.engine) for each in lives]).gather(life),
            "life": np.array([each.number for each in lives])[life],
            "cycle": np.concatenate([each.cycles for each in lives]),
            "rul": estimates.rul,
            "rul_low": estimates.low,
            "rul_high": estimates.high,
            "capped": estimates.capped,
            "health": pl.Series(HEALTH).gather(estimates.health),
            "regime": pl.Series(estimates.regime).replace(-1, None),
            "flags": pl.Series(list(map("|".join, estimates.flags)), dtype=pl.String).replace("", None),
            "model": pl.repeat(for_spreadsheet(model), len(life), eager=True),
            "time": time_text(np.concatenate(times)),
        },
        nan_to_null=True,
    )
