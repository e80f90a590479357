"""`ruld predict`: the daemon's estimates for a table, with no broker."""

import sys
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
    from ruld.backends.base import verify
    from ruld.backends.cpu import CpuBackend
    from ruld.bundle import load_bundle
    from ruld.core.estimator import Estimator
    from ruld.tables import read_history
    from ruld.tables.estimating import estimate_groups
    from ruld.tables.results import estimates_table

    bundle = load_bundle(model)
    history = read_history([file], layout, bundle.spec)
    with closing(CpuBackend(bundle)) as backend:
        verify(backend, bundle)
        groups = estimate_groups(history.lives, Estimator(bundle.spec, backend.infer))
        for number, (lives, estimates) in enumerate(groups):
            table = estimates_table(lives, estimates, bundle.name)
            sys.stdout.buffer.write(table.write_csv(include_header=number == 0).encode())
        sys.stdout.flush()
