"""Each field set as a first year to train on and a second to test on, both without the known faults."""

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

SETTINGS = {
    "turbines": ("Grd_Prod_Pwr_Avg", "Gen_RPM_Avg", "Amb_WindSpeed_Avg", "Amb_Temp_Avg"),
    "transformers": ("HUFL", "HULL", "MUFL", "MULL", "LUFL", "LULL"),
}
KEPT_OUT = "T11"  # its figures are shown apart, and chose nothing
TRAINING_RUN_UP, TEST_RUN_UP, REPAIR = timedelta(30), timedelta(60), timedelta(7)
TIME = pl.col("timestamp")


@dataclass(frozen=True, eq=False)
class FieldSet:
    name: str
    settings: tuple[str, ...]
    sensors: tuple[str, ...]
    train: pl.DataFrame
    test: pl.DataFrame
    second_year: pl.DataFrame  # with its faults
    failures: pl.DataFrame

    @property
    def engines(self) -> list[str]:
        return self.test["engine"].unique().sort().to_list()


def field_set(data: Path, name: str) -> FieldSet:
    table = pl.read_parquet(data / f"equipment/field/{name}.parquet").sort("engine", "timestamp")
    failures = pl.read_csv(data / "equipment/field/turbine-failures.csv", try_parse_dates=True)
    failures = failures.filter(pl.col("engine").is_in(table["engine"].unique().to_list()))

    def without_faults(part: pl.DataFrame, run_up: timedelta) -> pl.DataFrame:
        for engine, time in failures.select("engine", "timestamp").rows():
            part = part.remove(pl.col("engine") == engine, TIME.is_between(time - run_up, time + REPAIR))
        return part

    first = TIME.min().dt.offset_by("1y") > TIME
    sensors = tuple(table.drop("engine", "timestamp", *SETTINGS[name]).columns)
    train, later = without_faults(table.filter(first), TRAINING_RUN_UP), table.filter(~first)
    return FieldSet(name, SETTINGS[name], sensors, train, without_faults(later, TEST_RUN_UP), later, failures)


def seconds(table: pl.DataFrame) -> np.ndarray:
    return table["timestamp"].dt.epoch("s").to_numpy().astype(float)
