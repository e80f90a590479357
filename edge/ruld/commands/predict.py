"""`ruld predict`: the daemon's estimates for a table, with no broker."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ruld.commands.table_options import reading_options

if TYPE_CHECKING:
    from ruld.tables import Layout


def _horizons(ctx: click.Context, param: click.Parameter, given: str | None) -> tuple[int, ...]:
    try:
        return tuple(int(each) for each in (given or "").strip("[] ").split(",") if each.strip())
    except ValueError:
        raise click.BadParameter("expected whole numbers of cycles, such as 10,30,100") from None


horizons_option = click.option(
    "--horizons",
    metavar="N,N",
    envvar="RULD_HORIZONS",
    callback=_horizons,
    help="Give the risk of failure within so many cycles. [default: the bundle's]",
)


@click.command("predict")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="FILE...")
@click.option(
    "--model",
    type=click.Path(path_type=Path),
    envvar="RULD_MODEL",
    metavar="DIR",
    help="What `ruld train` wrote. [default: the shipped C-MAPSS model]",
)
@click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The daemon's config file, to use the models that it serves.",
)
@horizons_option
@reading_options
def command(
    files: tuple[Path, ...],
    model: Path | None,
    config: Path | None,
    horizons: tuple[int, ...],
    layout: "Layout",
) -> None:
    """Write the daemon's estimate for every row of each FILE, as CSV on stdout."""
    from ruld.api import Model, load_model
    from ruld.tables.output import print_csv
    from ruld.tables.results import for_csv

    if config:
        from ruld.config import load_settings

        settings = load_settings(config, model=model)
        served, horizons = Model(settings.catalog(), config), horizons or settings.horizons
    else:
        served = load_model(model)
    parts = served.predict_in_parts(files, horizons=horizons, layout=layout)
    with closing(parts):
        print_csv(for_csv(part) for part in parts)
