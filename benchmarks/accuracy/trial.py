"""One set and split, while working on the trainer: `python -m benchmarks.accuracy.trial cells 0`."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np

from benchmarks.accuracy import equipment, rivals
from benchmarks.accuracy.truth import Truth
from ruld.model.backends.cpu import CpuBackend
from ruld.model.bundle import load_bundle
from ruld.model.estimator import Estimator
from ruld.tables import Layout, estimate_lives, read_history
from ruld_trainer.evaluation.planning import CRITICAL, alert_levels
from ruld_trainer.evaluation.timeline import Timeline


def kept(file: Path, work: Callable[..., Any], *arguments: object) -> Any:
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(work(*arguments)))
    return json.loads(file.read_text())


def rival_scores(split: equipment.Split, keep: Path) -> dict[str, Any]:
    def each(work: Callable[..., Any], *names: str) -> dict[str, Any]:
        return {
            name: kept(keep / f"{split.name}.{name}.{work.__name__}", work, name, split) for name in names
        }

    if split.name.startswith("drives"):
        return {"risk": each(rivals.risks, "age", "boosted"), "smart_197": rivals.pending_sectors(split)}
    rmse = each(rivals.rmse, *rivals.RIVALS)
    return {
        "rmse": rmse,
        "conformal": each(rivals.conformal, min(rmse, key=rmse.get)),
        "risk": each(rivals.risks, "age", "boosted"),
    }


def bundle_scores(split: equipment.Split, folder: Path, test: Path) -> dict[str, Any]:
    """An unknown estimate is scored as age's."""
    bundle, truth, age = load_bundle(folder), Truth(split.test, split.cap), rivals.age_curve(split.train)
    lives = sorted(read_history([test], Layout(), bundle.spec).lives, key=lambda life: life.engine)
    found = estimate_lives(lives, Estimator(bundle.spec, CpuBackend(bundle).infer, split.horizons))
    risks = [
        truth.risk(np.where(np.isnan(risk), age.risk(truth.age, horizon), risk), horizon)
        for horizon, risk in zip(split.horizons, found.risk.T, strict=True)
    ]
    return {
        "rmse": truth.rmse(np.where(np.isnan(found.rul), age.mean(truth.age, split.cap), found.rul)),
        **truth.interval(found.low, found.high),
        "unknown": float(np.isnan(found.rul).mean()),
        "risk": risks,
        "critical": truth.ever(alert_levels(Timeline.of(lives), found, bundle.spec.alerts) == CRITICAL),
    }


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("name", type=click.Choice(list(equipment.SETS)))
@click.argument("number", type=int)
@click.argument("flags", nargs=-1)
@click.option(
    "--data", type=Path, envvar="SHARED_DIR", required=True, help="Holds equipment/ and batteries/."
)
@click.option("--keep", type=Path, default=".cache/rivals", help="Where the rivals' scores are kept.")
@click.option("--model", type=Path, help="Score this bundle, and train none.")
@click.option("--rivals-only", is_flag=True)
def main(
    name: str, number: int, flags: tuple[str, ...], data: Path, keep: Path, model: Path, rivals_only: bool
) -> None:
    """Train on split NUMBER of a set, with any FLAGS for `ruld train`, and score it beside the rivals."""
    split = equipment.split(data, name, number)
    scores = {"cap": split.cap, "horizons": split.horizons} | rival_scores(split, keep)
    with TemporaryDirectory() as temporary:
        train, test, out = (Path(temporary, file) for file in ("train.parquet", "test.parquet", "bundle"))
        split.train.write_parquet(train)
        split.test.write_parquet(test)
        if not (model or rivals_only):
            start, command = time.perf_counter(), ["train", train, "--rul-cap", split.cap, "--out", out]
            subprocess.run([sys.executable, "-m", "ruld", *map(str, command), *flags], stdout=2, check=True)
            scores["seconds"] = time.perf_counter() - start
        if not rivals_only:
            scores["ruld"] = bundle_scores(split, model or out, test)
    for key, value in json.loads(
        json.dumps(scores), parse_float=lambda text: float(f"{float(text):.4g}")
    ).items():
        click.echo(f"{split.name} {key}: {value}")


if __name__ == "__main__":
    main()
