"""`ruld predict`: the daemon's estimates for a table, with no broker."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ruld.commands.table_options import reading_options

if TYPE_CHECKING:
    from ruld.tables import Layout


@click.command("predict")
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--model",
    type=click.Path(path_type=Path),
    envvar="RULD_MODEL",
    metavar="DIR",
    help="The model bundle. [default: the shipped C-MAPSS model]",
)
@reading_options
def command(file: Path, model: Path | None, layout: "Layout") -> None:
    """Write the daemon's estimate for every row of FILE, as CSV on stdout."""
    from ruld.model.backends.base import verify
    from ruld.model.backends.cpu import CpuBackend
    from ruld.model.bundle import load_bundle
    from ruld.tables import read_history
    from ruld.tables.output import print_csv
    from ruld.tables.results import estimate_tables

    bundle = load_bundle(model)
    history = read_history([file], layout, bundle.spec)
    with closing(CpuBackend(bundle)) as backend:
        verify(backend, bundle)
        print_csv(estimate_tables(history.lives, bundle, backend.infer))
