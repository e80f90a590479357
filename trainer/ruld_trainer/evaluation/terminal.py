"""Prints a summary."""

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from ruld.terminal import printable
from ruld_trainer.evaluation.sheets import fleet_in_words, sheets
from ruld_trainer.evaluation.summary import Summary

PIPED_WIDTH = 110


def print_summary(summary: Summary, title: str = "") -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    if title:
        console.rule(Text(printable(title)))
    console.print(printable(f"{summary.model.name} on {summary.file}"), style="bold")
    console.print(fleet_in_words(summary.fleet))
    advice, *reasons = map(printable, summary.verdict.lines())
    console.print(f"\n{advice}", style="bold", soft_wrap=True)
    console.print("".join(f"- {reason}\n" for reason in reasons), soft_wrap=True)
    for note in summary.notes:
        console.print(printable(f"Note: {note}"), style="yellow")
    for sheet in sheets(summary).values():
        columns = (
            Column(name, justify="right" if at else "left", overflow="fold", no_wrap=not name)
            for at, name in enumerate(sheet.header)
        )
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for row in sheet.rows:
            table.add_row(*row)
        console.print(f"\n{sheet.title}", style="bold")
        console.print(sheet.caption, style="dim")
        console.print(table)
