"""Bundles trained without failures: how early they warn of one, and how often without cause.

Each unit is held out once. The others give only the start of their lives, and are said to be running.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.accuracy import equipment
from benchmarks.accuracy.datasets import nasa_table
from benchmarks.accuracy.workshop import Workshop
from ruld.api import load_model

SUBSETS = ("FD002", "FD004")
NASA_CYCLES = 100
NASA_LEADS = (15, 175)  # cycles before failure
HEALTHY_SHARE = 1 / 3  # of a measured life that failed: it trains, and a warning within it is false
RAISED = ["degrading", "critical"]


@dataclass(frozen=True)
class Warnings:
    """Of unseen units, by the first estimate whose health is degrading or critical."""

    name: str
    failures: int
    timely: int
    late: int  # or never
    early: int
    shortest_lead: int | None  # cycles, of the timely warnings
    median_lead: int | None
    survivors: int
    survivors_warned: int


class AnomalyStudy:
    def __init__(self, cmapss: Path, data: Path, workshop: Workshop) -> None:
        self._workshop = workshop
        failed = pl.lit("failed").alias("outcome")
        self._tables = {
            name: nasa_table(cmapss / f"train_{name}.txt").with_columns(failed) for name in SUBSETS
        }
        self._tables |= {name: equipment.plain_table(data, name) for name in equipment.SETS}

    def trainings(self) -> dict[str, list[object]]:
        commands: dict[str, list[object]] = {}
        for name in self._tables:
            for label, train, _ in self._splits(name):
                file = self._workshop.table(label, _healthy_starts(name, train))
                commands[label] = ["ruld", "train", file, "--none-failed"]
        return commands

    def results(self) -> list[Warnings]:
        return [self._warnings(name) for name in self._tables]

    def _splits(self, name: str) -> Iterator[tuple[str, pl.DataFrame, pl.DataFrame]]:
        for fold in range(equipment.FOLDS):
            yield f"anomaly-{name}-{fold}", *equipment.hold_out(self._tables[name], fold)

    def _warnings(self, name: str) -> Warnings:
        units = [unit for label, _, test in self._splits(name) for unit in self._first_warnings(label, test)]
        failed, length, lead = np.array(units).T
        failed = failed == 1
        latest, earliest = NASA_LEADS if name in SUBSETS else (1, (1 - HEALTHY_SHARE) * length)
        late, early = failed & (lead < latest), failed & (lead >= latest) & (lead > earliest)
        timely = lead[failed & ~late & ~early]
        return Warnings(
            name,
            failures=int(failed.sum()),
            timely=len(timely),
            late=int(late.sum()),
            early=int(early.sum()),
            shortest_lead=int(timely.min()) if len(timely) else None,
            median_lead=int(np.median(timely)) if len(timely) else None,
            survivors=int((~failed).sum()),
            survivors_warned=int((lead[~failed] >= 0).sum()),
        )

    def _first_warnings(self, label: str, test: pl.DataFrame) -> Iterator[tuple[bool, int, int]]:
        """For each unit: whether it failed, its length, and the cycles after its first warning, or -1."""
        found = load_model(self._workshop.path(label)).predict(test.drop("outcome"))
        left = pl.col("cycle").max() - pl.col("cycle")
        units = found.group_by("engine").agg(
            length=left.max() + 1, lead=left.filter(pl.col("health").is_in(RAISED)).max().fill_null(-1)
        )
        failed = equipment.units(test).select(pl.col("engine").cast(str), "failed")
        return units.join(failed, on="engine").select("failed", "length", "lead").iter_rows()


def _healthy_starts(name: str, table: pl.DataFrame) -> pl.DataFrame:
    """The drives' survivors are given whole, as nearly all of that fleet is healthy."""
    row = pl.int_range(pl.len()).over("engine")
    kept = row < (NASA_CYCLES if name in SUBSETS else HEALTHY_SHARE * pl.len().over("engine"))
    if name == "drives":
        kept |= pl.col("outcome").last().over("engine") != "failed"
    return table.filter(kept).drop("outcome")
