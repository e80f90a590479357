import os
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import jinja2

from benchmarks.accuracy.datasets import BATTERY_SPLITS
from benchmarks.accuracy.studies import TRAIN, Studies
from benchmarks.accuracy.workshop import Workshop

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs" / "accuracy.md"


@click.command()
@click.option("--cmapss", type=click.Path(True, path_type=Path), envvar="CMAPSS_DIR", required=True)
@click.option("--batteries", type=click.Path(True, path_type=Path), required=True, help="cells.csv")
@click.option("--keep", type=Path, help="Keep the bundles in this folder, and reuse those already there.")
@click.option("--jobs", type=click.IntRange(1), default=os.cpu_count(), help="Trainings at once.")
@click.option("--reference-effort", default=0.08, show_default=True, help="1 takes hours without a GPU.")
def main(cmapss: Path, batteries: Path, keep: Path | None, jobs: int, reference_effort: float) -> None:
    """Train and score everything on the accuracy page, and write the page."""
    with TemporaryDirectory() as temporary:
        workshop = Workshop(keep or Path(temporary))
        studies = Studies(cmapss, batteries, workshop, reference_effort)
        workshop.train_all(studies.trainings(), jobs)
        workshop.train("timed", [*TRAIN, cmapss / "train_FD004.txt"])  # alone, with every core
        template = jinja2.Template(
            (HERE / "page.md.j2").read_text(), undefined=jinja2.StrictUndefined, trim_blocks=True
        )
        cells = {split: studies.cells(split) for split in BATTERY_SPLITS}
        figures = {"shipped": studies.shipped(), "cells": cells, **studies.trained()}
        PAGE.write_text(template.render(figures, cores=os.cpu_count()) + "\n")
    click.echo(f"wrote {PAGE}")


main()
