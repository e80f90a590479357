"""Microsoft's simulated machines: four components from one command, beside one command for each."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

import ruld
from benchmarks.accuracy import rivals
from benchmarks.accuracy.equipment import FOLDS, Split
from benchmarks.accuracy.measured import Scores
from benchmarks.accuracy.tables import markdown, mean_of
from benchmarks.accuracy.truth import Truth
from benchmarks.accuracy.workshop import Workshop
from ruld.tables import read_history

COMPONENTS = ("comp1", "comp2", "comp3", "comp4")
FILES = ("telemetry", "failures", "maint")
HORIZON = 7  # days
RISKS = ("ruld", "age", "boosted")
SCORES = {"auc": "AUC", "brier": "Brier"}


def held_out_third(data: Path, fold: int, workshop: Workshop) -> Scores:
    """Whole machines are held out. A cycle is a day. A component with too few failures gets no scores."""
    files = [data / f"equipment/machines/PdM_{name}.csv" for name in FILES]
    telemetry, failures, overhauls = (
        workshop.table(f"machines-{fold}-{file.stem}", pl.read_csv(file).filter(~_is_held("machineID", fold)))
        for file in files
    )
    command = ["ruld", "train", telemetry, "--every", "1d", "--failures", failures, "--overhauls", overhauls]
    workshop.train(together := f"machines-{fold}", [*command, "--by-component"])
    scores = {}
    for component in ruld.load_model(workshop.path(together)).kinds["default"]:
        workshop.train(alone := f"{together}-{component}", [*command, "--component", component])
        layout = ruld.Layout(every="1d", failures=files[1], overhauls=files[2], component=component)
        lives, is_held = _lives(files[0], layout), _is_held("engine", fold)
        cap = workshop.bundle(alone).spec.rul_cap
        split = Split(alone, lives.filter(~is_held), lives.filter(is_held), cap, (HORIZON,))
        ours, theirs = (
            _estimates(workshop.path(name), files[0], layout, split) for name in (together, alone)
        )
        truth = Truth(split.test, cap)
        if not truth.failed.any():
            continue
        scores[component] = {
            "failures": split.test.filter(outcome="failed")["engine"].n_unique(),
            "rmse": {
                "together": truth.rmse(ours["rul"].to_numpy()),
                "alone": truth.rmse(theirs["rul"].to_numpy()),
                **{rival: rivals.rmse(rival, split) for rival in RISKS[1:]},
            },
            "ruld": truth.risk(ours["risk"].to_numpy(), HORIZON),
            **{rival: rivals.risks(rival, split)[0] for rival in RISKS[1:]},
        }
    return scores


def _is_held(column: str, fold: int) -> pl.Expr:
    return pl.col(column).cast(str).str.extract(r"(\d+)").cast(int) % FOLDS == fold


def _lives(telemetry: Path, layout: ruld.Layout) -> pl.DataFrame:
    """As a plain table, in which each life of the component is an engine."""
    history = read_history(telemetry, layout)
    return pl.concat(
        pl.DataFrame(life.values, history.channels, orient="row").select(
            pl.lit(f"{life.engine}/{life.number}").alias("engine"),
            pl.Series("cycle", life.cycles),
            pl.lit(life.outcome).alias("outcome"),
            pl.all(),
        )
        for life in history.lives
    )


def _estimates(model: Path, telemetry: Path, layout: ruld.Layout, split: Split) -> pl.DataFrame:
    """A row for each of the test table's. An unknown estimate is scored as age's."""
    found = ruld.load_model(model).predict(telemetry, horizons=[HORIZON], layout=layout)
    found = found.with_columns(engine=pl.format("{}/{}", "engine", "life"))
    found = found.filter(pl.col("engine").is_in(split.test["engine"].to_list()))
    age, ages = rivals.age_curve(split.train), split.test["cycle"].to_numpy()
    return found.select(
        rul=pl.col("rul").fill_null(pl.Series(age.mean(ages, split.cap))),
        risk=pl.col(f"risk_{HORIZON}").fill_null(pl.Series(age.risk(ages, HORIZON))),
    )


def table(folds: Sequence[Scores]) -> Iterator[str]:
    errors, risks = [], []
    for name in COMPONENTS:
        if not (own := [fold[name] for fold in folds if name in fold]):
            errors.append((name, 0, *"----"))
            continue
        rmse = (f"{mean_of(own, 'rmse', each):.2f}" for each in ("together", "alone", *RISKS[1:]))
        errors.append((name, sum(each["failures"] for each in own), *rmse))
        risks.append((name, *(f"{mean_of(own, whose, score):.3f}" for score in SCORES for whose in RISKS)))
    header = ("Component", "Failures", "--by-component", "--component", "Age", "Boosted")
    yield markdown("Components: RMSE in days", header, errors)
    header = ("Component", *(f"{score}: {whose}" for score in SCORES.values() for whose in RISKS))
    yield markdown(f"Components: the risk of failure within {HORIZON} days", header, risks)
