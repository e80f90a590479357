"""ruld and the rivals on the made-up faults, and ruld on the real ones."""

from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.accuracy.field import made_faults, rivals
from benchmarks.accuracy.field.sets import TEST_RUN_UP, TIME, FieldSet, field_set, seconds
from benchmarks.accuracy.workshop import Workshop
from ruld.api import load_model
from ruld.model.backends.cpu import CpuBackend
from ruld.model.bundle import Bundle
from ruld.model.estimator import estimator_for

TURNS = 13  # so that each of a turbine's sensors has each fault
PUMP_RIG_ROWS = 400  # of each run train, by its authors' rule
RIG_SHARE = 1 / 3  # of a bearing rig's run trains
RAISED = pl.col("anomaly").fill_null(0) >= 1


def trained(workshop: Workshop, name: str, table: pl.DataFrame, *flags: str) -> Bundle:
    workshop.train(name, ["ruld", "train", workshop.table(name, table), "--none-failed", *flags])
    return workshop.bundle(name)


def detector(bundle: Bundle, field: FieldSet) -> made_faults.Detector:
    def detect(test: pl.DataFrame, copies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert bundle.spec.channels == field.settings + field.sensors
        count, rows = copies.shape[:2]
        estimator = estimator_for(bundle, CpuBackend(bundle).infer)
        slots = np.repeat([estimator.open(engine=test["engine"][0]) for _ in copies], rows)
        settings = np.tile(test.select(field.settings).to_numpy(), (count, 1))
        values = np.hstack((settings, copies.reshape(count * rows, -1)))
        cycles, times = np.tile(np.arange(rows) + 1, count), np.tile(seconds(test), count)
        found = estimator.advance(slots, cycles, values, times=times)
        return found.anomaly.reshape(count, rows) >= 1, found.suspect.reshape(count, rows)

    return detect


def on_made_faults(data: Path, name: str, workshop: Workshop) -> dict[str, Any]:
    field = field_set(data, name)
    bundle = trained(workshop, name, field.train, "--settings", ",".join(field.settings))
    detectors = {"ruld": detector(bundle, field)}
    for rival in rivals.RIVALS:
        detectors |= rivals.detectors(rival, field)
    methods = {
        method: [made_faults.score(field, engine, each, TURNS) for engine in field.engines]
        for method, each in detectors.items()
    }
    return {"field": name, "methods": methods, "real": real_failures(bundle, field)}


def real_failures(bundle: Bundle, field: FieldSet) -> list[list[str]]:
    """Each logged failure of the second year, and the warnings in the 60 days before it."""
    found, rows = load_model(bundle.path).predict(field.second_year), []
    found = found.with_columns(timestamp=pl.col("time").dt.replace_time_zone(None))
    for engine, _, time, remarks in field.failures.filter(found["timestamp"].min() < TIME).rows():
        run_up = found.filter(TIME.is_between(time - TEST_RUN_UP, time), engine=engine)
        rows.append([f"{engine}, {time:%Y-%m-%d}: {remarks}", *_warnings(run_up)])
    return rows


def bearing_rigs(data: Path, workshop: Workshop) -> dict[str, Any]:
    rows = []
    for file in sorted((data / "equipment/field").glob("bearing-rig-*.csv")):
        table = pl.read_csv(file, try_parse_dates=True)
        learnt = int(RIG_SHARE * len(table))
        found = load_model(trained(workshop, file.stem, table.head(learnt)).path).predict(table).slice(learnt)
        rows.append([f"{file.stem}, after its first third", *_warnings(found.with_columns(timestamp="time"))])
    return {"real": rows}


def pump_rig(data: Path, workshop: Workshop) -> dict[str, Any]:
    table = pl.read_parquet(data / "equipment/field/pump-rig.parquet").sort("engine", "cycle")
    learnt, readings = pl.col("cycle") <= PUMP_RIG_ROWS, table.drop("anomaly")
    found = load_model(trained(workshop, "pump-rig", readings.filter(learnt)).path).predict(readings)
    both = found.select("engine", "cycle", raised=RAISED).join(table.filter(~learnt), on=["engine", "cycle"])
    raised, faulty = both["raised"].to_numpy(), both["anomaly"].to_numpy() > 0
    f1 = 2 * (raised & faulty).sum() / (raised.sum() + faulty.sum())
    return {"f1": float(f1), "false_alarms": float(raised[~faulty].mean())}


def _warnings(run_up: pl.DataFrame) -> list[str]:
    """How many episodes there were, how early the first began, the level at the end, and the suspect."""
    raised = run_up.filter(RAISED)
    if raised.is_empty():
        return ["0", "-", "ok", "-"]
    episodes = run_up.select((RAISED & ~RAISED.shift(fill_value=False)).sum()).item()
    lead = (run_up["timestamp"][-1] - raised["timestamp"][0]) / timedelta(1)
    at_the_end = "warning" if run_up.select(RAISED.last()).item() else "ok"
    return [str(episodes), f"{lead:.1f}", at_the_end, raised["suspect"].mode().sort()[0]]
