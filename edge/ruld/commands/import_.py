"""`ruld import`: back-fill the journal from a table."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ruld.commands.daemon_options import config_option, model_option, state_dir_option
from ruld.commands.table_options import table_options
from ruld.errors import UserError

if TYPE_CHECKING:
    from ruld.history.importing import Added
    from ruld.tables import Layout

log = logging.getLogger(__name__)


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@config_option
@state_dir_option
@model_option
@table_options
def command(files: tuple[Path, ...], layout: "Layout", **options: Any) -> None:
    """Add each FILE's readings and events to the journal. The daemon may be running.

    It publishes each engine's final state, and no old alert. What the journal already holds is kept,
    so a second run changes nothing.
    """
    from ruld.config import load_settings
    from ruld.daemon.importing import import_history
    from ruld.daemon.serving import Serving
    from ruld.model.backends.base import verify
    from ruld.model.backends.cpu import CpuBackend
    from ruld.tables.addressing import require_topic_ids
    from ruld.tables.serving import read_recordings

    settings = load_settings(**options)
    catalog = settings.catalog()
    layout = replace(layout, max_gap=max(layout.max_gap, settings.limits.max_gap))
    histories = list(read_recordings(list(files), layout, catalog).values())
    for history in histories:
        require_topic_ids(history)
        click.echo(history.summary(), err=True)

    def serving() -> Serving:
        infers = {}
        for each in catalog.graphs:
            verify(backend := CpuBackend(each), each)
            infers[each.onnx_sha256] = backend.infer
        return Serving(settings, catalog, infers)

    _tell(*import_history(histories, settings, serving), settings.state_dir)


def _tell(report: "Added", is_running: bool, state_dir: Path) -> None:
    from ruld.tables.table import listed

    click.echo(
        f"Added {report.readings:,} readings and {report.events:,} events of {report.engines:,} engines to "
        f"{state_dir}; {report.repeats:,} readings were there already. "
        f"The daemon publishes the final states{'' if is_running else ' when it starts'}."
    )
    if report.conflicts:
        log.warning(
            "%d rows differ from the journal's reading of the same cycle, which was kept", report.conflicts
        )
    if report.refused:
        first, why = next(iter(report.refused.items()))
        raise UserError(f"not imported: engine {listed(list(report.refused))}. For {listed([first])}, {why}")
