"""`ruld show`: the page's data in a terminal."""

from typing import Any

import click

from ruld.commands.daemon_options import config_option, model_option, state_dir_option


@click.command("show")
@click.argument("engine", metavar="[ID]", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print what the API gives.")
@click.option(
    "--life",
    type=int,
    metavar="N",
    help="With ID and --json: that life's estimates.  [default: the open one]",
)
@click.option("--component", metavar="NAME", help="With ID: that component's lives.")
@config_option
@state_dir_option
@model_option
def command(
    engine: str | None, as_json: bool, life: int | None, component: str | None, **options: Any
) -> None:
    """Show the fleet, worst first; or one engine's lives, events and alerts.

    It reads the journal, so the daemon may be running or stopped.
    """
    from ruld.config import load_settings
    from ruld.watch.report import show_engine, show_fleet

    settings = load_settings(**options)
    if engine is None:
        show_fleet(settings, as_json)
    else:
        show_engine(settings, engine, component, life, as_json)
