"""Makes one table of the blocks of a text file or of a workbook's sheet, which may start with title rows."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, zip_longest

import numpy as np
import polars as pl

from ruld.domain.channels import NASA_CHANNELS
from ruld.domain.ids import from_spreadsheet
from ruld.errors import UserError
from ruld.parsing.times import is_date
from ruld.tables.formats.delimited import HEAD_LINES, Block, Row
from ruld.tables.numbers import is_missing, is_number
from ruld.tables.table import Table, check_size, quoted

NASA_COLUMNS = ("engine", "cycle", *NASA_CHANNELS)
TYPICAL_ROWS = 15

KeyCounter = Callable[[Sequence[str]], int]  # how many of an engine and a cycle or time these names hold


def table_from_sheet(source: str, sheet: str, blocks: Iterator[Block], count_keys: KeyCounter) -> Table:
    if not (head := next(filter(None, map(rows_of, blocks)), [])):
        raise UserError(f"{source} is empty")
    if max(sum(map(bool, cells)) for _, cells in head) == 1:
        raise UserError(f"{source} has each row in one cell. Split them, as with Text to Columns in Excel")
    names, start = _header([_tidy(cells) for _, cells in head[:HEAD_LINES]], count_keys)
    if not names:
        raise UserError(
            f"{source}, row {head[min(start, len(head) - 1)][0]}: no header row names the columns. Only "
            "NASA's columns (engine, cycle, 3 settings, 21 sensors) need none, if no row numbers them"
        )
    parts, numbers, short_rows = [], [], dict[int, int]()
    for block in chain([head[start:]], blocks):
        if isinstance(block, tuple) and _fits(block[1], len(names)):
            parts.append(block[1][:, : len(names)])
            numbers.append(np.arange(block[0], block[0] + len(block[1])))
        else:
            rows = rows_of(block)
            check_size(source, len(rows), len(names))
            parts.append(_cells(source, rows, len(names)))
            numbers.append(np.array([row for row, _ in rows], np.int64))
            short_rows |= {row: len(cells) for row, cells in rows if len(cells) < len(names)}
        check_size(source, sum(map(len, parts)), len(names))
    title = " ".join(cell for _, cells in head[: max(start - 1, 0)] for cell in cells)
    columns = pl.concat(parts).get_columns()
    return Table(source, names, columns, np.concatenate(numbers), short_rows, sheet, title)


def rows_of(block: Block) -> list[Row]:
    """Those that are not empty."""
    if isinstance(block, tuple):
        block = list(enumerate(map(list, block[1].fill_null("").iter_rows()), block[0]))
    return [(row, cells) for row, cells in block if "".join(cells).strip()]


def _header(rows: list[list[str]], count_keys: KeyCounter) -> tuple[tuple[str, ...], int]:
    """The names, if any, and the first row after them. A header has words where the data has values."""
    last = rows[len(rows) // 2 :][-TYPICAL_ROWS:]
    seen = Counter(at for cells in last for at, cell in enumerate(cells[:40]) if _is_value(cell))
    typical = [at for at, count in seen.items() if 2 * count > max(seen.values())]
    width = sorted(map(len, last))[len(last) // 2]

    def is_data(cells: list[str]) -> bool:
        own = [cells[at] for at in typical if at < len(cells) and not is_missing(cells[at])]
        return 2 * len(own) > len(typical) and all(map(_is_value, own))

    start = next((at for at in range(len(rows)) if all(map(is_data, rows[at : at + 2]))), len(rows))
    merits = {
        at: (len(cells) >= width, count_keys(cells), not cells[0].startswith("#"), len(set(cells) - {""}))
        for at, cells in enumerate(rows[: start + 1])
        if 2 * sum(map(bool, cells)) > width
        and (count_keys(cells) == 2 or not any(_is_value(cells[n]) for n in typical if n < len(cells)))
    }
    if merits:
        return tuple(rows[at := max(merits, key=merits.__getitem__)]), at + 1
    is_numbering = ",2,3,4,5,6," in ",".join(chain(*rows[start : start + 1]))
    return NASA_COLUMNS if width == len(NASA_COLUMNS) and not is_numbering else (), start


def _tidy(cells: list[str]) -> list[str]:
    cells = [from_spreadsheet(cell.strip()) for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_value(cell: str) -> bool:
    return is_number(cell) or (not cell.isalpha() and is_date(cell))


def _fits(cells: pl.DataFrame, width: int) -> bool:
    """Whether it has these columns, nothing in any others, and no empty row."""
    if cells.width < width or any(column.count() for column in cells.get_columns()[width:]):
        return False
    return not (cells[:, 0].has_nulls() and cells.select(pl.all_horizontal(pl.all().is_null()).any()).item())


def _cells(source: str, rows: list[Row], width: int) -> pl.DataFrame:
    for row, cells in rows:
        if len(cells) > width and (extra := "".join(cells[width:]).strip()):
            raise UserError(
                f"{source}, row {row}, column {width + 1}: {quoted(extra)} lies past the last of the "
                f"{width} named columns. Is a name missing, or a separator inside a value?"
            )
    columns = zip_longest([""] * width, *(cells[:width] for _, cells in rows), fillvalue="")
    text = pl.DataFrame([pl.Series(str(at), cells[1:], pl.String) for at, cells in enumerate(columns)])
    return text.select(pl.when(pl.all() != "").then(pl.all()))
