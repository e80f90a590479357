"""`ruld inspect`: how a table would be read."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ruld.commands.table_options import names_option, table_options
from ruld.errors import UserError

if TYPE_CHECKING:
    from ruld.tables import Layout


@click.command("inspect")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with every life.")
@click.option("--save", type=click.Path(path_type=Path), metavar="FILE", help="Write a layout, for --layout.")
@names_option("--settings", "The columns that give the operating condition.")
@names_option("--sensors", "The only other columns to read.")
@table_options
def command(
    files: tuple[Path, ...], layout: "Layout", as_json: bool, save: Path | None, **names: tuple[str, ...]
) -> None:
    """Show how FILE would be read: each column's role, the rows that are kept, and every life."""
    from ruld.tables import inspection
    from ruld.tables.kinds import kinds_requested
    from ruld.tables.request import Request

    layout = replace(layout, **{field: given for field, given in names.items() if given})  # type: ignore[arg-type]
    if save:
        _refuse_to_overwrite(save)
    request = Request.of(layout)
    with _doubts() as doubts:
        try:
            kinds = {kind.name: kind.history() for kind in kinds_requested(list(files), request)}
        except UserError as refusal:
            if as_json:
                columns = inspection.described_columns(request.account)
                click.echo(json.dumps({"columns": columns, "doubts": doubts(), "refusal": str(refusal)}))
            elif request.account.columns:
                click.echo(inspection.columns_table(request.account))
            raise
        found = doubts()
    described = {name: inspection.described(history) for name, history in kinds.items() if as_json}
    if as_json:
        whole = next(iter(described.values())) if len(kinds) == 1 else {"kinds": described}
        click.echo(json.dumps(whole | {"doubts": found}))
    else:
        titles = {name: f"Kind {name!r}\n" if len(kinds) > 1 else "" for name in kinds}
        click.echo("\n\n".join(titles[name] + inspection.long_form(each) for name, each in kinds.items()))
        click.echo(
            "\nDoubts:" + "".join(f"\n- {doubt}" for doubt in found) if found else "\nNothing is in doubt."
        )
    if save:
        layout.save(save)


def _refuse_to_overwrite(path: Path) -> None:
    from ruld.tables import Layout

    try:
        if path.exists():
            Layout().over_file(path)
    except UserError:
        raise UserError(f"--save: {path} exists and is not a layout. Choose another name") from None


@contextmanager
def _doubts() -> Iterator[Callable[[], list[str]]]:
    """The reader's warnings become part of the report."""
    logger, handler = logging.getLogger("ruld.tables"), BufferingHandler(capacity=10**9)
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield lambda: [*dict.fromkeys(record.getMessage() for record in handler.buffer)]
    finally:
        logger.removeHandler(handler)
        logger.propagate = True
