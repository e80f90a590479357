"""ruld for notebooks and scripts: load a bundle, predict, train and evaluate.

A table is a path, or a pandas or polars frame. A mistake in the input raises `UserError`.
"""

import os
from collections.abc import Generator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, overload

import polars as pl

from ruld.errors import UserError
from ruld.model.backends.base import verify
from ruld.model.backends.cpu import CpuBackend
from ruld.model.bundle import SHIPPED, Bundle
from ruld.model.catalog import LEARNT, Catalog, read_catalog
from ruld.model.estimator import Infer
from ruld.store.database import FILE_NAME
from ruld.tables import Layout
from ruld.tables.predicting import predict_tables
from ruld.tables.results import checked_horizons

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Layout", "Model", "Scores", "UserError", "evaluate", "load_model", "train"]

FilePath: TypeAlias = str | os.PathLike[str]
Table: TypeAlias = "FilePath | pl.DataFrame | pl.LazyFrame | pd.DataFrame"
AS_USUAL = Layout()


class Model:
    """A bundle, or one for each kind and component, ready to run on the CPU."""

    def __init__(self, catalog: Catalog, path: Path) -> None:
        self.catalog, self.path = catalog, path
        self.name = ", ".join(bundle.name for bundle in catalog.bundles)
        self.channels = tuple(dict.fromkeys(name for each in catalog.bundles for name in each.spec.channels))
        self._backends: dict[str, CpuBackend] = {}

    def __repr__(self) -> str:
        return f"<ruld.Model {self.name} in {self.path}>"

    @property
    def kinds(self) -> dict[str, tuple[str, ...]]:
        """Each kind of machine, with those of its components that have a model."""
        return {name: tuple(filter(None, kind.parts)) for name, kind in self.catalog.kinds.items()}

    @overload
    def predict(
        self,
        table: FilePath | pl.DataFrame | pl.LazyFrame,
        *,
        horizons: Sequence[int] = (),
        layout: Layout = AS_USUAL,
    ) -> pl.DataFrame: ...

    @overload
    def predict(
        self, table: "pd.DataFrame", *, horizons: Sequence[int] = (), layout: Layout = AS_USUAL
    ) -> "pd.DataFrame": ...

    def predict(self, table: Table, *, horizons: Sequence[int] = (), layout: Layout = AS_USUAL) -> Any:
        """The daemon's estimate for each reading, life after life: in pandas for pandas, else in polars."""
        result = pl.concat(self.predict_in_parts(table, horizons=horizons, layout=layout))
        if not hasattr(table, "iloc"):
            return result
        # `to_pandas` would need pyarrow.
        frame = import_module("pandas").DataFrame({column.name: column.to_numpy() for column in result})
        return frame.assign(time=frame["time"].dt.tz_localize("UTC"))

    def predict_in_parts(
        self, table: "Table | Sequence[Table]", *, horizons: Sequence[int] = (), layout: Layout = AS_USUAL
    ) -> Generator[pl.DataFrame, None, None]:
        """As `predict`, some lives at a time, so that the whole result need not fit in memory."""
        return predict_tables(table, layout, self.catalog, self._infer, checked_horizons(horizons))

    def _infer(self, bundle: Bundle) -> Infer:
        if bundle.onnx_sha256 not in self._backends:
            verify(backend := CpuBackend(bundle), bundle)
            self._backends[bundle.onnx_sha256] = backend
        return self._backends[bundle.onnx_sha256].infer


class Scores(Protocol):
    """What `evaluate` found."""

    @property
    def verdict(self) -> str:
        """Whether to deploy the model, and why."""

    @property
    def figures(self) -> dict[str, Any]:
        """What `ruld evaluate --json` prints."""

    def write_report(self, path: str | Path) -> None:
        """One self-contained HTML page for each kind and component. Needs the `train` extra."""


def load_model(folder: FilePath | None = None) -> Model:
    """What `train` wrote to a folder, or else the shipped C-MAPSS model."""
    path = SHIPPED if folder is None else Path(folder)
    if (path / FILE_NAME).exists():  # a state folder, with the models that its daemon learnt
        return Model(read_catalog(None, learnt=path / LEARNT), path)
    return Model(read_catalog(path), path)


def train(
    tables: "Table | Sequence[Table]",
    out: FilePath,
    *,
    layout: Layout = AS_USUAL,
    rul_cap: float | None = None,
    horizons: Sequence[int] | None = None,
    failure_cost: float | None = None,
    false_alarms: float | None = None,
    by_component: bool | None = None,
    effort: float | None = None,
    seed: int | None = None,
    name: str | None = None,
    config: FilePath | None = None,
    quiet: bool = False,
) -> Model:
    """As `ruld train`, with more options in the file `config`. Remaining life needs the `train` extra."""
    flags = {"rul_cap": rul_cap, "horizons": horizons, "failure_cost": failure_cost}
    flags |= {"effort": effort, "seed": seed, "false_alarms": false_alarms, "by_component": by_component}
    config_path = None if config is None else Path(config)
    from ruld.training import plant

    plant.train(tables, Path(out), config_path, layout, {**flags, "name": name}, quiet)
    return load_model(out)


def evaluate(
    table: "Table | Sequence[Table]",
    model: Model,
    *,
    against: Model | None = None,
    truth: FilePath | None = None,
    layout: Layout = AS_USUAL,
    horizons: Sequence[int] = (),
    failure_cost: float | None = None,
    min_lead: float | None = None,
    max_lead: float | None = None,
    config: FilePath | None = None,
) -> Scores:
    """As `ruld evaluate`. `config` is the daemon's, for its alert bounds and horizons."""
    rules: Mapping[str, float | None] = {
        "failure_cost": failure_cost,
        "min_lead": min_lead,
        "max_lead": max_lead,
    }
    from ruld.training import run

    return run.trainer().evaluate(table, model, against, truth, layout, horizons, config, rules)
