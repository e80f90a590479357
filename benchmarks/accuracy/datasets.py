"""The tables that the studies train on, made from NASA's and from the battery cells."""

from pathlib import Path

import numpy as np
import polars as pl

from ruld.domain.channels import NASA_CHANNELS, NASA_SETTINGS

CUT_SHARE = 0.7
BATTERY_FOLDS = 5
BATTERY_SPLITS = ("shuffled", "dealt")


def nasa_table(file: Path) -> pl.DataFrame:
    table = pl.DataFrame(np.loadtxt(file), schema=["engine", "cycle", *NASA_CHANNELS])
    return table.cast({"engine": int, "cycle": int})


def censored(file: Path) -> dict[str, pl.DataFrame]:
    """Most lives cut at a cycle drawn evenly from their own length, and three ways to treat them."""
    random, table = np.random.default_rng(0), nasa_table(file)
    lives = table.group_by("engine", maintain_order=True).len()
    cut = random.permutation(len(lives)) < CUT_SHARE * len(lives)
    lengths = lives["len"].to_numpy()
    lives = lives.select(
        "engine",
        last=np.where(cut, random.integers(1, lengths), lengths),
        outcome=np.where(cut, "preventive", "failed"),
    )
    table = table.join(lives, on="engine").filter(pl.col("cycle") <= pl.col("last")).drop("last")
    return {
        "censored": table,
        "dropped": table.filter(outcome="failed"),
        "as-failures": table.with_columns(outcome=pl.lit("failed")),
    }


def disguised(file: Path) -> tuple[pl.DataFrame, list[str]]:
    """The table with its columns renamed, shuffled and rescaled, and the settings' new names."""
    random, table = np.random.default_rng(0), nasa_table(file)
    names = dict(
        zip(NASA_CHANNELS, (f"tag{100 + n}" for n in random.permutation(len(NASA_CHANNELS))), strict=True)
    )
    columns = {
        new: pl.col(old) * 10 ** random.uniform(-2, 2) + random.uniform(-100, 100)
        for old, new in names.items()
    }
    return table.select("engine", "cycle", **dict(sorted(columns.items()))), [
        names[old] for old in NASA_SETTINGS
    ]


def battery_folds(file: Path, split: str) -> list[tuple[pl.DataFrame, pl.DataFrame]]:
    """Pairs of cells to train on and cells held out."""
    table = pl.read_csv(file)
    cells = table["cell"].unique().sort().to_numpy()
    if split == "shuffled":
        cells = np.random.default_rng(0).permutation(cells)
    held = [pl.col("cell").is_in(cells[fold::BATTERY_FOLDS].tolist()) for fold in range(BATTERY_FOLDS)]
    return [(table.filter(~each), table.filter(each)) for each in held]
