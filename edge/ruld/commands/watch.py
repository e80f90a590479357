"""`ruld watch`"""

from typing import Any

import click

from ruld.commands.daemon_options import broker_option, config_option

seconds_option = click.option(
    "--seconds",
    type=click.FloatRange(min=0, min_open=True),
    metavar="N",
    help="Stop after this long.  [default: run until Ctrl-C]",
)


@click.command("watch")
@config_option
@broker_option
@seconds_option
def command(seconds: float | None, **options: Any) -> None:
    """Show a live table of the estimates on a broker, most urgent first.

    With no terminal, print a line for each engine that changes.
    """
    from ruld.config import load_settings
    from ruld.mqtt.listening import listening
    from ruld.terminal import ticks, until_stopped
    from ruld.watch.board import Board
    from ruld.watch.display import TABLE_SECONDS, Display

    settings = load_settings(**options)
    board = Board(settings)
    with (
        until_stopped(),
        listening(settings, board.filters, board.take) as client,
        Display(board, client, f"Cycles left, from {settings.address}") as display,
    ):
        for _ in ticks(TABLE_SECONDS, seconds):
            display.refresh()
