"""`ruld demo`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ruld.commands.daemon_options import model_option
from ruld.commands.table_options import table_options
from ruld.commands.watch import seconds_option

if TYPE_CHECKING:
    from ruld.tables import Layout


@click.command("demo")
@click.option(
    "--data",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Replay this table in place of the simulated fleet. The options after --model say how to read it.",
)
@seconds_option
@model_option
@table_options
def command(data: Path | None, seconds: float | None, model: str | None, layout: "Layout") -> None:
    """Watch a simulated plant of turbofans, wind turbines and transformers, with no set-up.

    Starts a broker on loopback and the real daemon, prints the address of its page, and leaves
    nothing behind.
    """
    from ruld.terminal import until_stopped

    with until_stopped():
        from ruld.demo.show import run_demo

        run_demo(data, layout, model, seconds)
