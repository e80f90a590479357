"""`ruld demo`"""

from pathlib import Path

import click

from ruld.commands.daemon_options import model_option
from ruld.commands.watch import seconds_option


@click.command("demo")
@click.option(
    "--data",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Replay this table in place of the simulated fleet.",
)
@seconds_option
@model_option
def command(data: Path | None, seconds: float | None, model: str | None) -> None:
    """Watch a simulated fleet wear out, with no set-up.

    Starts a broker on loopback and the real daemon, and leaves nothing behind.
    """
    from ruld.terminal import until_stopped

    with until_stopped():
        from ruld.demo.show import run_demo

        run_demo(data, model, seconds)
