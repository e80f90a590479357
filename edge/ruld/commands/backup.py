"""`ruld backup`."""

from pathlib import Path
from typing import Any

import click

from ruld.commands.daemon_options import config_option, state_dir_option


@click.command()
@click.argument("target", metavar="FILE", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--even-if-damaged", is_flag=True, help="Copy a journal of which some parts cannot be read.")
@config_option
@state_dir_option
def command(target: Path, even_if_damaged: bool, **options: Any) -> None:
    """Copy the journal to FILE, and check all of the copy. The daemon may be running.

    If it has damage that FILE does not have, the command fails and FILE stays as it was.

    To restore it, stop the daemon, move the journal.sqlite3* files out of the state folder, and put FILE
    there as journal.sqlite3.
    """
    from ruld.config import load_settings
    from ruld.store.checking import back_up

    back_up(load_settings(**options).state_dir, target, even_if_damaged)
    click.echo(f"{target}: {target.stat().st_size:,} bytes")
