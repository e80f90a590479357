"""One set and split, while working on the trainer: `python -m benchmarks.accuracy.trial cells 0`."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.accuracy import equipment
from benchmarks.accuracy.measured import bundle_scores, rival_scores, trained_scores
from benchmarks.accuracy.workshop import Workshop
from ruld.model.bundle import load_bundle


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("name", type=click.Choice(list(equipment.SETS)))
@click.argument("number", type=int)
@click.argument("flags", nargs=-1)
@click.option("--data", type=Path, envvar="SHARED_DIR", required=True, help="Holds the measured sets.")
@click.option("--keep", type=Path, default=".cache/rivals", help="Where the rivals' scores are kept.")
@click.option("--model", type=Path, help="Score this bundle, and train none.")
@click.option("--rivals-only", is_flag=True)
def main(
    name: str, number: int, flags: tuple[str, ...], data: Path, keep: Path, model: Path, rivals_only: bool
) -> None:
    """Train on split NUMBER of a set, with any FLAGS for `ruld train`, and score it beside the rivals."""
    split = equipment.split(data, name, number)
    scores = {"cap": split.cap, "horizons": split.horizons} | rival_scores(split, Workshop(keep))
    if model:
        scores["ruld"] = bundle_scores(split, load_bundle(model))
    elif not rivals_only:
        with TemporaryDirectory() as temporary:
            scores |= trained_scores(split, Workshop(Path(temporary), flags))
            click.echo(Path(temporary, f"{split.name}.log").read_text(), err=True)
    rounded = json.loads(json.dumps(scores), parse_float=lambda text: float(f"{float(text):.4g}"))
    for key, value in rounded.items():
        click.echo(f"{split.name} {key}: {value}")


if __name__ == "__main__":
    main()
