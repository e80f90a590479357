"""Each set of measured equipment as one plain table, and its splits by unit.

A table has `engine`, `cycle`, `outcome` and the set's measured and fixed columns: no labels, clocks or row
numbers. A failed life ends at its failure.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

KEYS = ("engine", "cycle", "outcome")
FOLDS = 3
CAP_SHARE = 0.6  # of the median life
HORIZON_SHARES = (0.2, 0.4, 0.8)  # of the cap, as 25, 50 and 100 cycles are for a turbofan
DRIVE_WEEKS = 4


def _one_file_each(folder: Path) -> pl.DataFrame:
    return pl.concat(
        pl.read_csv(file, infer_schema=False)
        .cast(pl.Float64)
        .with_columns(engine=pl.lit("-".join(file.relative_to(folder).with_suffix("").parts)))
        for file in sorted(folder.rglob("*.csv"))
    )


def _filters(data: Path) -> pl.DataFrame:
    return _one_file_each(data / "equipment/filters").rename({"Messpunkt": "cycle"}).drop("Zeit", "RUL")


def _cells(data: Path) -> pl.DataFrame:
    spent = pl.col("capacity") <= 2.8
    return (
        _one_file_each(data / "equipment/cells")
        .with_columns(
            pl.col("engine").str.replace("#", ""),
            cycle=pl.int_range(1, pl.len() + 1).over("engine"),
            outcome=pl.when(spent.any().over("engine")).then(pl.lit("failed")).otherwise(pl.lit("running")),
        )
        .filter(spent.cum_sum().shift(fill_value=0).over("engine") == 0)
    )


def _even_cells(data: Path) -> pl.DataFrame:
    table = _one_file_each(data / "equipment/even-cells")
    return table.rename({"Cycle_Index": "cycle"}).drop("", "Total time (s)", "RUL")


def _bearings(data: Path) -> pl.DataFrame:
    return pl.read_csv(data / "equipment/bearings.csv").rename({"bearing": "engine", "snapshot": "cycle"})


def _milling(data: Path) -> pl.DataFrame:
    table = pl.read_csv(data / "equipment/milling.csv")
    return table.rename({"case": "engine", "run": "cycle"}).drop("", "VB", "time")


def _batteries(data: Path) -> pl.DataFrame:
    table = pl.read_csv(data / "batteries/cells.csv").rename({"cell": "engine"})
    return table.filter(pl.col("cycle") <= pl.col("cycle_life")).drop("cycle_life")


def _drives(data: Path) -> pl.DataFrame:
    table = pl.read_parquet(data / "equipment/drives.parquet")
    return table.rename({"serial_number": "engine", "week": "cycle"})


SETS: dict[str, Callable[[Path], pl.DataFrame]] = {
    "cells": _cells,
    "even-cells": _even_cells,
    "batteries": _batteries,
    "bearings": _bearings,
    "milling": _milling,
    "filters": _filters,
    "drives": _drives,
}


@cache
def plain_table(data: Path, name: str) -> pl.DataFrame:
    table = SETS[name](data).cast({"engine": str, "cycle": int})
    if "outcome" not in table.columns:
        table = table.with_columns(outcome=pl.lit("failed"))
    return table.select(*KEYS, pl.exclude(KEYS)).sort("engine", "cycle")


@dataclass(frozen=True, eq=False)
class Split:
    name: str
    train: pl.DataFrame
    test: pl.DataFrame
    cap: int
    horizons: tuple[int, ...]


def units(table: pl.DataFrame) -> pl.DataFrame:
    cycle = pl.col("cycle")
    return table.group_by("engine", maintain_order=True).agg(
        entry=cycle.min(), end=cycle.max(), failed=pl.col("outcome").last() == "failed"
    )


def hold_out(table: pl.DataFrame, number: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rest, and a third of the units with a third of the failures. Numbers 0 to 2 hold each out once."""
    seed, fold = divmod(number, FOLDS)
    each = units(table)
    dealt = each[np.random.default_rng(seed).permutation(len(each))].sort("failed", maintain_order=True)
    held = pl.col("engine").is_in(dealt["engine"][fold::FOLDS].to_list())
    return table.filter(~held), table.filter(held)


def split(data: Path, name: str, number: int) -> Split:
    table = plain_table(data, name)
    cap = round(CAP_SHARE * np.median(units(table).filter("failed")["end"].to_numpy()))
    horizons = (DRIVE_WEEKS,) if name == "drives" else tuple(round(share * cap) for share in HORIZON_SHARES)
    return Split(f"{name}-{number}", *hold_out(table, number), cap, horizons)
