"""Finds where a table starts among title rows, and what its columns are called."""

import re
from collections.abc import Iterator
from itertools import chain, takewhile, zip_longest
from statistics import median_high

import polars as pl

from ruld.domain.channels import fold
from ruld.domain.ids import from_spreadsheet
from ruld.errors import UserError
from ruld.tables.columns import count_keys
from ruld.tables.delimited import JOINT, LINE, SAMPLE_ROWS, as_lines, split_again, without_blanks
from ruld.tables.layout import Layout
from ruld.tables.nasa import NASA_COLUMNS, start_of_nasa_cells
from ruld.tables.numbers import is_missing, is_number
from ruld.tables.table import MOST_COLUMNS, ROW, WIDTH, Table, quoted

_PLACEHOLDER = re.compile(r"(?:v|var|x|c|col|column|field)?(\d+)")


def table_from_lines(source: str, batches: Iterator[pl.DataFrame], layout: Layout) -> Table:
    batches = without_blanks(batches)
    first = next((batch for batch in batches if len(batch)), None)
    if first is None:
        raise UserError(f"{source} is empty")
    first = as_lines(first)
    if not first[LINE].str.contains(JOINT, literal=True).any():  # a spreadsheet put each line in one cell
        batches = split_again(first, batches)
        first = next(batches)
    sample = [_cells(source, row, line) for row, line in first.head(SAMPLE_ROWS).iter_rows()]
    names, start = _find_header(sample, layout)
    if not names:
        raise UserError(
            f"{source}, row {first[ROW][min(start, len(first) - 1)]}: no header row names the columns. "
            f"Only NASA's {len(NASA_COLUMNS)} columns (engine, cycle, 3 settings, 21 sensors) need none"
        )
    cells = (_columns(source, batch, len(names)) for batch in chain([first[start:]], batches))
    return Table.of(source, names, cells)


def _cells(source: str, row: int, line: str) -> list[str]:
    cells = line.rstrip(JOINT).split(JOINT)
    if len(cells) > MOST_COLUMNS:
        raise UserError(f"{source}, row {row}: more than the limit of {MOST_COLUMNS:,} columns")
    return [from_spreadsheet(cell.strip()) for cell in cells]


def _find_header(sample: list[list[str]], layout: Layout) -> tuple[tuple[str, ...], int]:
    """The names, if any, and the first row after them."""
    filled = [sum(map(bool, cells)) for cells in sample]
    numeric = [at for at, cells in enumerate(sample) if sum(map(is_number, cells)) >= 2]
    usual = median_high([filled[at] for at in numeric] or filled)
    data = next((at for at in numeric if 2 * filled[at] > usual), len(sample))
    above = [at for at in range(data) if 2 * filled[at] > usual]
    if data < len(sample) and count_keys(sample[data], layout) == 2:  # channels named by numbers
        above.append(data)
    if above:
        at = max(above, key=lambda at: (count_keys(sample[at], layout), filled[at]))
        if count_keys(sample[at], layout):
            return _with_row_names(sample[at], sample[at + 1 :]), at + 1
        if names := numbered_names(sample[at], sample[at + 1 :]):
            return names, at + 1
        if not _placeholders(sample[at]) and (filled[at] >= usual - 1 or not _nasa_names(sample[data:])):
            return tuple(sample[at]), at + 1
    elif data < len(sample) and _placeholders(sample[data]):
        return numbered_names(sample[data], sample[data + 1 :]), data + 1
    return _nasa_names(sample[data:]), data


def numbered_names(header: list[str], data: list[list[str]]) -> tuple[str, ...]:
    """NASA's names for a header of placeholders, which may have an index before it and labels after."""
    if not (places := _placeholders(header)):
        return ()
    names = _nasa_names([cells[places.start : places.stop] for cells in data])
    padding = ("",) * (len(places) - len(names))
    return (*header[: places.start], *names, *padding, *header[places.stop :]) if names else ()


def _placeholders(cells: list[str]) -> range:
    """Where `0,1,2` or `V1,V2,V3` stands: what pandas, R and Excel write for a table that had no header."""
    start = int(not cells[0])
    found = takewhile(bool, (_PLACEHOLDER.fullmatch(fold(cell)) for cell in cells[start:]))
    numbers = [int(match[1][:9]) for match in found if match]
    counting = numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))
    whole = start + len(numbers) == len(cells)
    enough = len(numbers) >= (3 if whole else len(NASA_COLUMNS))
    return range(start, start + len(numbers)) if counting and enough else range(0)


def _nasa_names(data: list[list[str]]) -> tuple[str, ...]:
    """NASA's trailing spaces become two empty columns in many copies, so those are allowed."""
    count = len(NASA_COLUMNS)
    fitting = [len(cells) >= count and all(map(is_missing, cells[count:])) for cells in data]
    if 2 * sum(fitting) > len(data):
        width = max(len(cells) for cells, fits in zip(data, fitting, strict=True) if fits)
        return NASA_COLUMNS + ("",) * (width - count)
    # Beside an index or a label, only the values show which columns are NASA's.
    columns = [pl.Series(cells) for cells in zip_longest(*data, fillvalue="")]
    before = (start_of_nasa_cells(columns) or 0) - 2
    return () if before < 0 else ("",) * before + NASA_COLUMNS + ("",) * (len(columns) - before - count)


def _with_row_names(header: list[str], data: list[list[str]]) -> tuple[str, ...]:
    """R's write.table gives its first column, the row numbers, no place in the header."""
    if header[0] == "#":
        header = header[1:] if data and len(data[0]) < len(header) else header
    numbered = all(len(cells) == len(header) + 1 and cells[0].isdigit() for cells in data)
    if len(data) > 1 and numbered and len({cells[0] for cells in data}) == len(data):
        return ("", *header)
    return tuple(header)


def _columns(source: str, batch: pl.DataFrame, count: int) -> pl.DataFrame:
    if LINE not in batch.columns:
        if batch.width - 1 == count:
            return batch.with_columns(pl.lit(count, pl.UInt32).alias(WIDTH))
        batch = as_lines(batch)
    names = [*map(str, range(count)), "rest"]
    cells = batch.select(
        ROW,
        (pl.col(LINE).str.count_matches(JOINT, literal=True) + 1).alias(WIDTH),
        pl.col(LINE).str.splitn(JOINT, count + 1).struct.rename_fields(names).struct.unnest(),
    )
    overlong = cells.filter(pl.col("rest").str.contains(rf"[^\s{JOINT}]"))
    if len(overlong):
        extra = overlong["rest"][0].strip(JOINT).split(JOINT)[0]
        raise UserError(
            f"{source}, row {overlong[ROW][0]}, column {count + 1}: {quoted(extra)} lies past the last "
            f"of the {count} named columns. Is a name missing, or a separator inside a value?"
        )
    return cells.drop("rest")
