"""Keeps a board on show: a live table on a terminal, and elsewhere a line for each change."""

import time

import click
from paho.mqtt.client import Client
from rich.console import Console
from rich.live import Live

from ruld.watch.board import Board
from ruld.watch.table import Truth, daemon_states, fleet_table, plain_line

TABLE_SECONDS = 0.2
LINE_SECONDS = 1.0
LARGEST_SHARE = 0.2  # of a core that redrawing may take, however large the fleet


class Display:
    def __init__(self, board: Board, client: Client, title: str, truth: Truth | None = None) -> None:
        self._board, self._client, self._title, self._truth = board, client, title, truth
        self._console = Console()
        on_terminal = self._console.file.isatty() and not self._console.is_dumb_terminal
        can_draw = on_terminal and self._console.encoding.startswith("utf")
        self._live = Live(console=self._console, auto_refresh=False) if can_draw else None
        self._printed: dict[str | None, str] = {}
        self._due = 0.0

    def __enter__(self) -> "Display":
        if self._live:
            self._live.start()
        else:
            click.echo(self._title)
            self._due = time.monotonic() + LINE_SECONDS  # lets the retained messages arrive
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._draw()
        finally:
            if self._live:
                self._live.stop()

    def refresh(self) -> None:
        """Draw, if it is time to."""
        started = time.monotonic()
        if started >= self._due:
            self._draw()
            pause = TABLE_SECONDS if self._live else LINE_SECONDS
            self._due = started + max(pause, (time.monotonic() - started) / LARGEST_SHARE)

    def _draw(self) -> None:
        connected = self._client.is_connected()
        rows = self._board.rows(time.time(), connected)
        daemons = daemon_states(self._board.daemons() if connected else None)
        if self._live:
            self._live.update(
                fleet_table(rows, daemons, self._title, self._truth, self._console.size), refresh=True
            )
            return
        lines: dict[str | None, str] = {None: daemons.plain}
        lines |= {row.engine: plain_line(row, self._truth) for row in rows}
        changed = [line for engine, line in lines.items() if self._printed.get(engine) != line]
        self._printed = lines  # first, or Ctrl-C just after a line would have the last draw repeat it
        if changed:
            click.echo("\n".join(changed))
