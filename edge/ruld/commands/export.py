"""`ruld export`: the journal as a table."""

from typing import Any

import click

from ruld.commands.daemon_options import config_option, state_dir_option
from ruld.errors import UserError


@click.command("export")
@click.option("--engine", "engines", metavar="ID", multiple=True, help="Only this engine. May be repeated.")
@config_option
@state_dir_option
def command(engines: tuple[str, ...], **options: Any) -> None:
    """Write the journal as CSV on stdout, for `ruld train` or `ruld import`. The daemon may be running."""
    from ruld.config import load_settings
    from ruld.store.journal import JournalReader
    from ruld.tables.exporting import export_tables
    from ruld.tables.output import print_csv
    from ruld.tables.table import listed

    with JournalReader(load_settings(**options).state_dir) as journal:
        known = journal.engine_ids()
        if absent := sorted(set(engines) - set(known)):
            raise UserError(
                f"{journal.path} has no engine {listed(absent)}. It has {listed(known) or 'none'}"
            )
        print_csv(export_tables(journal, list(set(engines)) or known))
