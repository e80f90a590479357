"""`ruld backup`."""

from pathlib import Path
from typing import Any

import click

from ruld.commands.daemon_options import config_option, state_dir_option


@click.command()
@click.argument("target", metavar="FILE", type=click.Path(dir_okay=False, path_type=Path))
@config_option
@state_dir_option
def command(target: Path, **options: Any) -> None:
    """Copy the journal to FILE, and check the copy. The daemon may be running.

    To restore it, stop the daemon, move the journal.sqlite3* files out of the state folder, and put FILE
    there as journal.sqlite3.
    """
    from ruld.config import load_settings
    from ruld.store.database import back_up

    back_up(load_settings(**options).state_dir, target)
    click.echo(f"{target}: {target.stat().st_size:,} bytes")
