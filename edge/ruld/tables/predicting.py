"""What `predict` gives: one table of estimates, whatever kinds and components its model has."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import polars as pl

from ruld.domain.estimates import RECORDING
from ruld.errors import UserError
from ruld.model.bundle import Bundle
from ruld.model.catalog import DEFAULT, LEARNT, Catalog
from ruld.model.estimator import Estimator, Infer
from ruld.store.database import FILE_NAME
from ruld.tables.history import Life
from ruld.tables.layout import Layout
from ruld.tables.reader import read_history
from ruld.tables.results import estimate_tables, keys_of
from ruld.tables.serving import Served, read_to_estimate

Tables = Generator[pl.DataFrame, None, None]


class _Part(NamedTuple):
    kind: str | None
    component: str | None
    bundle: Bundle
    lives: list[Life]


def predict_tables(
    tables: object,
    layout: Layout,
    catalog: Catalog,
    infer: Callable[[Bundle], Infer],
    horizons: Sequence[int],
) -> Tables:
    """The tables are read at once, and estimated bit by bit. A state folder brings its learnt models."""
    for table in tables if isinstance(tables, list | tuple) else [tables]:
        if isinstance(table, str | os.PathLike) and Path(table, FILE_NAME).exists():
            catalog = catalog.with_learnt(Path(table, LEARNT))
    if bundle := catalog.plain:
        parts, unserved = [_Part(DEFAULT, None, bundle, read_history(tables, layout, bundle.spec).lives)], []
    else:
        served = read_to_estimate(tables, layout, catalog)
        parts = [part for each in served for part in _parts(each)]
        unserved = [each for each in served if not each.choice.kind]
    risks = {
        at for part in parts for at in Estimator(part.bundle.spec, infer(part.bundle), horizons).horizons
    }

    def estimates() -> Tables:
        schema, problems = pl.Schema(), []
        for kind, component, bundle, lives in parts:
            labels = {"kind": pl.lit(kind, pl.String), "component": pl.lit(component, pl.String)}
            try:
                for table in estimate_tables(lives, bundle, infer(bundle), horizons):
                    yield (table := _with_risks(table, sorted(risks)).with_columns(**labels))
                    schema = table.schema
            except UserError as error:  # the other kinds' rows come first
                problems.append(error)
        if schema:
            yield from (table for each in unserved for table in _recorded(each, schema))
        if problems:
            raise problems[0]

    return estimates()


def _parts(served: Served) -> Iterator[_Part]:
    for component, bundle in served.parts().items():
        yield _Part(
            served.choice.name, component, bundle, served.rows_of(component).history(bundle.spec).lives
        )


def _with_risks(table: pl.DataFrame, horizons: Sequence[int]) -> pl.DataFrame:
    """A column for every model's horizons, which is empty where this model gives none."""
    risks = [f"risk_{horizon}" for horizon in horizons]
    others = [name for name in table.columns if name not in risks]
    at = others.index("time") + 1
    columns = [pl.col(name) if name in table.columns else pl.lit(None).alias(name) for name in risks]
    return table.select(*others[:at], *(each.cast(pl.Float64) for each in columns), *others[at:])


def _recorded(served: Served, schema: pl.Schema) -> list[pl.DataFrame]:
    """The rows of engines that have no model, as the daemon gives them."""
    lives: list[Life] = []
    with suppress(UserError):  # no model says how to cut their cycles
        lives = [life for life in served.rows.recording(None).lives if len(life.cycles)]
    if not lives:
        return []
    keys = keys_of(lives)
    known = {"health": "unknown", "flags": "|".join(RECORDING), "capped": False, "kind": served.choice.name}
    columns = {name: pl.col(name) if name in keys.columns else pl.lit(known.get(name)) for name in schema}
    return [keys.select(**columns).cast(schema)]
