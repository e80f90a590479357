"""NASA's truth file: line N is what engine N had left after its last reading.

People re-save it with a header, a title, and row or engine numbers, so those are read too.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from ruld.core.channels import fold
from ruld.errors import UserError
from ruld.tables import Layout, Life
from ruld.tables.formats import read_cells
from ruld.tables.numbers import decimal_marks, is_missing, is_number, to_numbers
from ruld.tables.table import listed, quoted

MOST_ENGINES = 1_000_000
LONGEST_LIFE = 10**9
_SUBSET = re.compile(r"FD00\d", re.IGNORECASE)

Row = tuple[int, list[str]]


def with_truth(lives: Sequence[Life], path: Path, layout: Layout | None = None) -> list[Life]:
    """The same lives, each with its failure cycle."""
    _refuse_other_subset(lives, path)
    truth = read_truth(path, layout or Layout())
    if len(truth) != len(lives):
        hint = ". If its first line, 0, is a header, remove it" * (
            len(truth) == len(lives) + 1 and not truth[0]
        )
        raise UserError(
            f"{path} has {len(truth):,} remaining lives, but the table has {len(lives):,} lives. "
            f"It needs one line for each engine, in the order of their numbers{hint}"
        )
    numbers = [int(life.engine) if re.fullmatch("[0-9]{1,9}", life.engine) else 0 for life in lives]
    if absent := sorted(set(range(1, len(truth) + 1)) - set(numbers)):
        raise UserError(
            f"line N of {path} is engine N, but the table has no engine {listed(absent)}. "
            "For engines with other names, put the remaining life in the table and use --rul-column"
        )
    return [_ending_after(life, truth[number - 1], path) for life, number in zip(lives, numbers, strict=True)]


def read_truth(path: Path, layout: Layout) -> list[int]:
    """Remaining lives, in the order of the engines' numbers."""
    rows = read_cells(path, Layout(encoding=layout.encoding), MOST_ENGINES + 1)
    if len(rows) > MOST_ENGINES:
        raise UserError(f"{path} has more than the limit of {MOST_ENGINES:,} rows")
    header, rows = _split_header([(row, _filled(cells)) for row, cells in rows if _filled(cells)])
    if not rows:
        raise UserError(f"{path} holds no remaining lives: it needs one number on each line")
    for row, cells in rows:
        if len(cells) != len(rows[0][1]) or len(cells) > 3:
            raise UserError(
                f"{path}, row {row}: expected one remaining life, with or without the engine's number, "
                f"but found {listed(cells)}"
            )
    columns = [_whole_numbers(path, rows, at, layout.decimal) for at in range(len(rows[0][1]))]
    return columns[0] if len(columns) == 1 else _in_engine_order(path, header, columns)


def _filled(cells: list[str]) -> list[str]:
    """Without empty cells: NASA's trailing space becomes a column of them in many copies."""
    cells = [cell.strip() for cell in cells if cell.strip()]
    while len(cells) > 1 and is_missing(cells[-1]):
        cells.pop()
    return cells


def _split_header(rows: list[Row]) -> tuple[list[str], list[Row]]:
    start = next((at for at, (_, cells) in enumerate(rows) if all(map(is_number, cells))), len(rows))
    header, data = rows[start - 1][1] if start else [], rows[start:]
    # pandas calls a column that had no name "0", above its own index. Alone, "0" may as well be a life.
    if len(data) > 1 and data[0][1] == ["0"] and len(data[1][1]) == 2:
        data = data[1:]
    return header, data


def _whole_numbers(path: Path, rows: list[Row], column: int, decimal: str | None) -> list[int]:
    texts = pl.Series([cells[column] for _, cells in rows])
    numbers = to_numbers(texts, decimal or decimal_marks([texts])[0]).to_list()
    for (row, cells), number in zip(rows, numbers, strict=True):
        if number is None or not 0 <= number <= LONGEST_LIFE or number % 1:
            raise UserError(
                f"{path}, row {row}: {quoted(cells[column])} is not a whole number of cycles, 0 or more"
            )
    return [int(number) for number in numbers]


def _in_engine_order(path: Path, header: list[str], columns: list[list[int]]) -> list[int]:
    count = len(columns[0])
    numbering = [sorted(column) in (list(range(count)), list(range(1, count + 1))) for column in columns]
    named = [
        at for at, name in enumerate(header, len(columns) - len(header)) if "rul" in fold(name) and at >= 0
    ]
    values = named[0] if len(named) == 1 else len(columns) - 1 if all(numbering) else numbering.index(False)
    keys = [at for at in range(len(columns)) if at != values]
    if not all(numbering[at] for at in keys):
        raise UserError(
            f"{path} has {len(columns)} columns. One must hold the remaining life, "
            f"and any other the engines' numbers, 1 to {count:,}"
        )
    return [value for _, value in sorted(zip(columns[keys[-1]], columns[values], strict=True))]


def _refuse_other_subset(lives: Sequence[Life], path: Path) -> None:
    """FD001 and FD003 have equally many engines, so the count would not show the mix-up."""
    ours = _SUBSET.search(path.name)
    for source in {life.source for life in lives}:
        theirs = _SUBSET.search(Path(source).name)
        if ours and theirs and ours[0].upper() != theirs[0].upper():
            raise UserError(f"by their names, {path} is the truth for {ours[0]}, but {source} is {theirs[0]}")


def _ending_after(life: Life, remaining: int, path: Path) -> Life:
    failure = int(life.cycles[-1]) + remaining
    if life.outcome == "failed" and life.failure_cycle != failure:
        raise UserError(
            f"{life.source} says that engine {quoted(life.engine)} failed at cycle {life.failure_cycle}, but "
            f"{path} says {failure}. A table of engines that ran to failure needs no --truth"
        )
    return replace(life, failure_cycle=failure)
