"""The tables that the studies train on, made from NASA's."""

from pathlib import Path

import numpy as np
import polars as pl

from ruld.domain.channels import NASA_CHANNELS


def nasa_table(file: Path) -> pl.DataFrame:
    table = pl.DataFrame(np.loadtxt(file), schema=["engine", "cycle", *NASA_CHANNELS])
    return table.cast({"engine": int, "cycle": int})


def nasa_failures(cmapss: Path, subset: str) -> pl.DataFrame:
    """A training file, in the form of the measured sets' plain tables."""
    table = nasa_table(cmapss / f"train_{subset}.txt")
    return table.select(
        pl.col("engine").cast(str), "cycle", pl.lit("failed").alias("outcome"), *NASA_CHANNELS
    )


def drawn(table: pl.DataFrame, count: int, seed: int) -> pl.DataFrame:
    engines = np.random.default_rng(seed).permutation(table["engine"].unique(maintain_order=True).to_list())
    return table.filter(pl.col("engine").is_in(engines[:count].tolist()))


def overhauled(table: pl.DataFrame, age: int) -> pl.DataFrame:
    """Every engine that gets past this age is overhauled at it."""
    lasts = pl.col("cycle").max().over("engine") > age
    outcome = pl.when(lasts).then(pl.lit("preventive")).otherwise("outcome")
    return table.with_columns(outcome=outcome).filter(pl.col("cycle") <= age)
