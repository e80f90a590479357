"""Makes one table of the blocks of a text file or of a workbook's sheet."""

import io
from collections.abc import Iterator
from itertools import chain, zip_longest

import numpy as np
import polars as pl

from ruld.errors import UserError
from ruld.tables.formats.delimited import HEAD_LINES, Block, Row, text_blocks
from ruld.tables.formats.header import NASA_COLUMNS, KeyCounter, find_header
from ruld.tables.table import MOST_COLUMNS, MOST_ROWS, Table, quoted


def table_from_sheet(source: str, sheet: str, blocks: Iterator[Block], count_keys: KeyCounter) -> Table:
    head = next(filter(None, map(rows_of, blocks)), [])
    if head and not any(any(cells[1:]) for _, cells in head):  # a spreadsheet put each line in one cell
        lines = chain(head, *map(rows_of, blocks))
        blocks = text_blocks(source, io.StringIO("\n".join(cells[0] for _, cells in lines)))
        head = rows_of(next(blocks))
    if not head:
        raise UserError(f"{source} is empty")
    names, start = find_header([cells for _, cells in head[:HEAD_LINES]], count_keys)
    if len(names) > MOST_COLUMNS:
        raise UserError(f"{source} has more than the limit of {MOST_COLUMNS:,} columns")
    if not names:
        raise UserError(
            f"{source}, row {head[min(start, len(head) - 1)][0]}: no header row names the columns. "
            f"Only NASA's {len(NASA_COLUMNS)} columns (engine, cycle, 3 settings, 21 sensors) need none"
        )
    parts, numbers, short_rows, count = [], [], dict[int, int](), 0
    for block in chain([head[start:]], blocks):
        if isinstance(block, tuple) and _fits(block[1], len(names)):
            parts.append(block[1][:, : len(names)])
            numbers.append(np.arange(block[0], block[0] + len(block[1])))
        else:
            rows = rows_of(block)
            parts.append(_cells(source, rows, len(names)))
            numbers.append(np.array([row for row, _ in rows], np.int64))
            short_rows |= {row: len(cells) for row, cells in rows if len(cells) < len(names)}
        if (count := count + len(parts[-1])) > MOST_ROWS:
            raise UserError(f"{source} has more than the limit of {MOST_ROWS:,} rows")
    return Table(source, names, pl.concat(parts).get_columns(), np.concatenate(numbers), short_rows, sheet)


def rows_of(block: Block) -> list[Row]:
    """Those that are not empty."""
    if isinstance(block, tuple):
        block = list(enumerate(map(list, block[1].fill_null("").iter_rows()), block[0]))
    return [(row, cells) for row, cells in block if "".join(cells).strip()]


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
