"""NASA's truth file: line N is what engine N had left after its last reading.

People re-save it with a header, a title, and row or engine numbers, so those are read too.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile, pairwise
from pathlib import Path

import polars as pl

from ruld.domain.channels import fold, without_unit
from ruld.errors import UserError
from ruld.tables import Layout, Life
from ruld.tables.formats import read_cells
from ruld.tables.numbers import decimal_marks, is_missing, is_number, to_numbers
from ruld.tables.table import listed, quoted

MOST_ENGINES = 1_000_000
MOST_TITLE_ROWS = 50
LONGEST_LIFE = 10**9
_RUL = re.compile(r"(?:true|actual)?rul\w*|remaining\w*|cycles(?:left|remaining)|ttf")
_ENGINE = re.compile(r"(?:engine|unit)(?:id|no|nr|num|number)?|id")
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
    found = read_cells(path, Layout(encoding=layout.encoding), MOST_ENGINES + 1)
    if len(found) > MOST_ENGINES:
        raise UserError(f"{path} has more than the limit of {MOST_ENGINES:,} rows")
    rows = [(row, [cell.strip() for cell in cells]) for row, cells in found]
    rows = _named_columns(rows) or _bare_columns(path, rows)
    *keys, values = (_whole_numbers(path, rows, at, layout.decimal) for at in range(len(rows[0][1])))
    if len(values) > 3 and _is_numbering(values) and values == sorted(values):
        raise UserError(f"{path} only counts from {values[0]} to {values[-1]}: it has no remaining lives")
    if not keys:
        return values
    if not _is_numbering(keys[-1]):
        raise UserError(f"{path}: the engines' numbers must be 1 to {len(values):,}, each once")
    return [value for _, value in sorted(zip(keys[-1], values, strict=True))]


def _named_columns(rows: list[Row]) -> list[Row]:
    """Under a header that names the RUL: the engine's number, if there is one, and the remaining life."""
    for at, ((_, header), (_, below)) in enumerate(pairwise(rows[:MOST_TITLE_ROWS])):
        names = [fold(without_unit(name)) for name in header]
        ruls = [place for place, name in enumerate(names) if _RUL.fullmatch(name)]
        engines = [place for place, name in enumerate(names) if _ENGINE.fullmatch(name)]
        shift = len(below) - len(header)  # R gives its row numbers no place in the header
        if len(ruls) == 1 and shift in (0, 1) and any(map(is_number, below)):
            shift *= bool(below[-1])
            places = [place + shift for place in engines[:1] + ruls]
            return [(row, [(cells[p:] or [""])[0] for p in places]) for row, cells in rows[at + 1 :]]
    return []


def _bare_columns(path: Path, rows: list[Row]) -> list[Row]:
    """With no such header, the remaining life comes last, after row or engine numbers."""
    rows = [(row, filled) for row, cells in rows if (filled := _filled(cells))]
    rows = list(dropwhile(lambda row: not all(map(is_number, row[1])), rows))
    # pandas calls a column that had no name "0", above its own index. Alone, "0" may as well be a life.
    if len(rows) > 1 and rows[0][1] == ["0"] and len(rows[1][1]) == 2:
        rows = rows[1:]
    if not rows:
        raise UserError(f"{path} holds no remaining lives: it needs one number on each line, or a column RUL")
    for row, cells in rows:
        if len(cells) != len(rows[0][1]) or len(cells) > 2:
            raise UserError(
                f"{path}, row {row}: expected one remaining life, with or without the engine's number, "
                f"but found {listed(cells)}"
            )
    return rows


def _filled(cells: list[str]) -> list[str]:
    """Without empty cells: NASA's trailing space becomes a column of them in many copies."""
    cells = [cell for cell in cells if cell]
    while len(cells) > 1 and is_missing(cells[-1]):
        cells.pop()
    return cells


def _whole_numbers(path: Path, rows: list[Row], column: int, decimal: str | None) -> list[int]:
    texts = pl.Series([cells[column] for _, cells in rows])
    numbers = to_numbers(texts, decimal or decimal_marks([texts])[0]).to_list()
    for (row, cells), number in zip(rows, numbers, strict=True):
        if number is None or not 0 <= number <= LONGEST_LIFE or number % 1:
            raise UserError(f"{path}, row {row}: {quoted(cells[column])} is not a whole number, 0 or more")
    return [int(number) for number in numbers]


def _is_numbering(numbers: list[int]) -> bool:
    return any(sorted(numbers) == list(range(first, first + len(numbers))) for first in (0, 1))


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
