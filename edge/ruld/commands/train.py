"""`ruld train`: from history to a bundle."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ruld.commands.table_options import table_options

if TYPE_CHECKING:
    from ruld.tables import Layout


@click.command("train")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="FILE...")
@click.option(
    "--out", required=True, type=click.Path(path_type=Path), metavar="DIR", help="The model's folder."
)
@click.option("--config", type=click.Path(path_type=Path), metavar="F", help="A TOML file of these options.")
@click.option("--preset", type=click.Choice(["default", "reference"]), help="The network. [default: default]")
@click.option("--seed", type=int, metavar="N", help="[default: 0]")
@click.option("--effort", type=float, metavar="X", help="Train X times as long. [default: 1]")
@click.option("--name", metavar="NAME", help="What estimates call the model, before its checksum.")
@click.option("--settings", metavar="A,B", help="The columns that give the operating condition.")
@click.option("--sensors", metavar="C,D", help="[default: the other columns that carry signal]")
@click.option(
    "--false-alarms",
    type=float,
    metavar="N",
    help="Warnings that a healthy machine may raise a year. [default: 2]",
)
@click.option("--from", "since", metavar="TIME", help="Learn from no reading before this time.")
@click.option("--until", metavar="TIME", help="Learn only from readings before this time.")
@click.option(
    "--unhealthy",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A list of engine, start and end: periods that are not learnt as normal.",
)
@click.option(
    "--watch-only", is_flag=True, default=None, help="Learn no remaining life, whatever has failed."
)
@click.option(
    "--by-component",
    is_flag=True,
    default=None,
    help="Train a model for each component that --failures names.",
)
@click.option(
    "--rul-cap", type=float, metavar="N", help="The furthest to look ahead. [default: fits the lives]"
)
@click.option("--degrading-below", type=float, metavar="N", help="[default: 0.64 of the cap]")
@click.option("--critical-below", type=float, metavar="N", help="[default: 0.24 of the cap]")
@click.option(
    "--horizons", metavar="N,N", help="Cycles ahead for which to give the risk. [default: fit the cap]"
)
@click.option(
    "--failure-cost", type=float, metavar="X", help="In planned replacements; sets the alerts. [default: 10]"
)
@click.option("--learners", metavar="A,B", help="Those that compete with the network. [default: all]")
@table_options
def command(files: tuple[Path, ...], out: Path, config: Path | None, layout: "Layout", **flags: Any) -> None:
    """Train a model for each kind of machine in the FILEs."""
    from ruld.training.plant import train

    train(files, out, config, layout, flags)
