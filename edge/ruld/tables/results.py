"""Estimates as a table, with the names of the published estimate's fields."""

from collections import Counter
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral

import numpy as np
import polars as pl

from ruld.domain.ids import for_spreadsheet
from ruld.errors import UserError
from ruld.model.bundle import Bundle
from ruld.model.estimates import HEALTH, Estimates
from ruld.model.estimator import Estimator, Infer
from ruld.tables.estimating import NO_TIME, estimate_lives, in_groups, joined
from ruld.tables.history import Life

MOST_THREADS = 4  # past this, the feature step's share of the interpreter is the limit
MOST_HORIZONS = 16
FURTHEST_HORIZON = 10**6
FLAGS_NAMED = 4


def checked_horizons(horizons: Sequence[int]) -> tuple[int, ...]:
    whole = all(isinstance(each, Integral) and 1 <= each <= FURTHEST_HORIZON for each in horizons)
    if not whole or len(horizons) > MOST_HORIZONS:
        raise UserError(
            f"horizons must be up to {MOST_HORIZONS} whole numbers of cycles, from 1 to {FURTHEST_HORIZON:,}"
        )
    return tuple(map(int, horizons))


def estimate_tables(
    lives: Sequence[Life], bundle: Bundle, infer: Infer, horizons: Sequence[int] = ()
) -> Generator[pl.DataFrame, None, None]:
    """Group after group. `infer` is called from several threads; no result depends on how many.

    If no row got an estimate, that is an error. It comes after the rows, whose flags say why.
    """

    def table(group: Sequence[Life]) -> pl.DataFrame:
        estimator = Estimator(bundle.spec, infer, horizons)
        return _table(group, estimate_lives(group, estimator), bundle, estimator.horizons)

    _refuse_shared_ids(lives)
    known, flags = False, Counter[str]()
    with ThreadPoolExecutor(min(pl.thread_pool_size(), MOST_THREADS)) as threads:
        for part in threads.map(table, in_groups(lives)):
            if not (known := known or (part["health"] != "unknown").any()):
                flags.update(part["flags"].drop_nulls().str.split("|").explode())
            yield part
    if not known:
        commonest = ", ".join(flag for flag, _ in flags.most_common(FLAGS_NAMED))
        raise UserError(
            f"{bundle.name} gave no estimate for any row of {lives[0].source} (flags: {commonest}). Is it "
            "this equipment's model, and do the columns have the names and units that it was trained on?"
        )


def for_csv(table: pl.DataFrame) -> pl.DataFrame:
    """With times as estimates give them, and no name that a spreadsheet would take for a formula."""
    texts = [name for name in ("engine", "model", "suspect", "kind", "component") if name in table.columns]
    names = [name for column in texts for name in table[column].drop_nulls().unique()]
    if quoted := {name: safe for name in names if (safe := for_spreadsheet(name)) != name}:
        table = table.with_columns(pl.col(texts).replace(quoted))
    return table.with_columns(table["time"].dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ"))


def _refuse_shared_ids(lives: Sequence[Life]) -> None:
    sources: dict[str, str] = {}
    for life in lives:
        if (first := sources.setdefault(life.engine, life.source)) != life.source:
            raise UserError(
                f"engine {life.engine!r} is in both {first} and {life.source}. If it is one engine, join the "
                "files; if not, give one file at a time"
            )


def keys_of(lives: Sequence[Life]) -> pl.DataFrame:
    """The engine, life, cycle and time of each row."""
    life = np.repeat(np.arange(len(lives)), [len(each.cycles) for each in lives])
    times = joined(lives, [each.times for each in lives], NO_TIME)
    milliseconds = pl.Series(np.rint(times * 1000), nan_to_null=True).cast(pl.Int64)
    return pl.DataFrame(
        {
            "engine": pl.Series([each.engine for each in lives]).gather(life),
            "life": np.array([each.number for each in lives])[life],
            "cycle": np.concatenate([each.counters for each in lives]),
            "time": milliseconds.cast(pl.Datetime("ms", "UTC")),
        }
    )


def _table(
    lives: Sequence[Life], estimates: Estimates, bundle: Bundle, horizons: Sequence[int]
) -> pl.DataFrame:
    keys = keys_of(lives)
    return pl.DataFrame(
        {
            **keys.drop("time").to_dict(),
            "rul": estimates.rul,
            "rul_low": estimates.low,
            "rul_high": estimates.high,
            "capped": estimates.capped,
            "health": pl.Series(HEALTH).gather(estimates.health),
            "regime": pl.Series(np.where(estimates.regime < 0, np.nan, estimates.regime)).cast(
                int, strict=False
            ),
            "flags": pl.Series(
                ["|".join(each) if each else None for each in estimates.flags], dtype=pl.String
            ),
            "model": pl.repeat(bundle.name, len(keys), eager=True),
            "time": keys["time"],
            **{f"risk_{horizon}": risk for horizon, risk in zip(horizons, estimates.risk.T, strict=True)},
            **dict(zip(("days_left", "days_left_low", "days_left_high"), estimates.days.T, strict=True)),
            "anomaly": estimates.anomaly,
            "suspect": pl.Series([*bundle.spec.sensors, None]).gather(estimates.suspect),
            "suspect_reads": estimates.suspect_reads,
            "suspect_expected": estimates.suspect_expected,
        },
        nan_to_null=True,
    )
