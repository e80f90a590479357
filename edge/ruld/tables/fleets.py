"""Tells apart engines that share an id, where a column says which fleet each row is of."""

import logging
from dataclasses import replace

import numpy as np
import polars as pl

from ruld.tables.ids import clean_ids, number_engines
from ruld.tables.roles import Role
from ruld.tables.rows import Rows
from ruld.tables.table import quoted

log = logging.getLogger(__name__)

FEWEST_SHARED = 3  # cycles or times; fewer are an overlap between two exports of one engine


def with_fleets_apart(rows: Rows) -> Rows:
    """An engine that only moves from `train` to `test`, or from site to site, stays one engine."""
    fleets = rows.words.get(Role.FLEET)
    place = next((each for each in (rows.counters, rows.times, rows.elapsed) if each is not None), None)
    if fleets is None or place is None or len(fleets.distinct) < 2:
        return rows
    keys = pl.DataFrame({"engine": rows.engine, "place": place, "fleet": fleets.places})
    if Role.LIFE_NUMBER in rows.cells:
        keys = keys.with_columns(rows.cells[Role.LIFE_NUMBER].alias("life"))
    keys = keys.drop_nans("place").unique()
    if len(keys) - keys.drop("fleet").n_unique() < FEWEST_SHARED or _are_copies(rows, keys, place):
        return rows
    names, count = clean_ids(fleets.distinct), len(rows.engines)
    pairs, places = np.unique(fleets.places.astype(np.int64) * count + rows.engine, return_inverse=True)
    ids = [f"{names[pair // count]}-{rows.engines[pair % count]}".strip("-") for pair in pairs.tolist()]
    column = rows.name(Role.FLEET)
    log.warning(
        "%s: the fleets in %s have ids in common, so engines are named like %s. If one id is one engine, "
        "pass --ignore %s",
        *(rows.table.source, quoted(column), quoted(ids[0]), quoted(column)),
    )
    engines, engine = number_engines(ids, places, verbatim=True)
    return replace(rows, engines=engines, engine=engine)


def _are_copies(rows: Rows, keys: pl.DataFrame, place: np.ndarray) -> bool:
    """Exports that overlap, joined with a column for the file's name, repeat their values."""
    if not rows.values or Role.TAG in rows.roles:
        return False
    values = {str(at): column for at, column in rows.values.items() if at != rows.roles[Role.FLEET]}
    return (
        pl.DataFrame({"engine": rows.engine, "place": place, **values}).n_unique()
        <= keys.drop("fleet").n_unique()
    )
