"""Opens text, Parquet and spreadsheet files as tables, by their content and not their name."""

import io
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count, islice
from pathlib import Path
from typing import BinaryIO

import polars as pl

from ruld.errors import UserError
from ruld.tables.columns import count_keys
from ruld.tables.delimited import JOINT, SAMPLE_ROWS, joined, text_lines, without_blanks
from ruld.tables.header import numbered_names, table_from_lines
from ruld.tables.layout import Layout
from ruld.tables.sources import Frame
from ruld.tables.table import MOST_COLUMNS, MOST_ROWS, ROW, WIDTH, Table, listed, quoted

BATCH_ROWS = 50_000
LARGEST_WORKBOOK = 2 << 30  # bytes, unpacked; a full sheet of 26 columns takes half of this

Sheets = dict[str, Iterator[pl.DataFrame]]  # each one's batches of lines; a text file is one sheet


@contextmanager
def open_table(path: Path | Frame, layout: Layout) -> Iterator[Table]:
    if isinstance(path, Frame):
        yield _from_frame(path.name, path.content)
        return
    with _opened(path, layout) as content:
        if isinstance(content, pl.DataFrame):
            yield _from_frame(str(path), content)
        else:
            yield _best_table(str(path), content, layout)


def read_cells(path: Path, layout: Layout, most_rows: int) -> list[tuple[int, list[str]]]:
    """The numbers and cells of the first rows that are not empty, with no search for a header."""
    with _opened(path, layout) as content:
        if isinstance(content, pl.DataFrame):
            return list(enumerate([content.columns, *_first_rows(content, most_rows)]))[:most_rows]
        for batches in content.values():
            lines = (line for batch in without_blanks(batches) for line in batch.iter_rows())
            if rows := [(row, line.split(JOINT)) for row, line in islice(lines, most_rows)]:
                return rows
        return []


@contextmanager
def _opened(path: Path, layout: Layout) -> Iterator[pl.DataFrame | Sheets]:
    source = str(path)
    try:
        stream = path.open("rb")
    except OSError as error:
        raise UserError(f"cannot read {source}: {error.strerror}") from None
    with stream:
        magic = stream.peek(4)[:4]
        if magic == b"PAR1":
            yield _parquet(source, stream.read())
        elif magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            yield _workbook(source, stream.read(), layout.sheet)
        elif magic.startswith(b"\x1f\x8b"):
            raise UserError(f"{source} is compressed: unpack it first")
        else:
            with _decoded(source, stream, layout.encoding) as text:
                yield {"": text_lines(source, text)}


@contextmanager
def _decoded(source: str, stream: BinaryIO, encoding: str) -> Iterator[io.TextIOWrapper]:
    try:
        text = io.TextIOWrapper(stream, encoding)
    except LookupError:
        raise UserError(f"--encoding: {quoted(encoding)} is not a known text encoding") from None
    try:
        yield text
    except UnicodeError:
        raise UserError(
            f"{source} is not {encoding.upper()} text. Name its encoding with --encoding "
            "(such as cp1252, utf-16 or gbk), or save it as UTF-8"
        ) from None


def _best_table(source: str, sheets: Sheets, layout: Layout) -> Table:
    """The one sheet that names most of an engine and a cycle column."""
    tables, faults = {}, []
    for name, batches in sheets.items():
        try:
            tables[name] = table_from_lines(source, batches, layout)
        except UserError as fault:
            faults.append(fault)
    if not tables:
        raise faults[0] if faults else UserError(f"{source} is empty")
    keys = {name: count_keys(table.names, layout) for name, table in tables.items()}
    best = [name for name in tables if keys[name] == max(keys.values())]
    if len(best) > 1:
        raise UserError(f"{source} has tables on the sheets {listed(best)}: choose one with --sheet")
    return tables[best[0]]


def _parquet(source: str, data: bytes) -> pl.DataFrame:
    try:
        if pl.scan_parquet(data).select(pl.len()).collect().item() > MOST_ROWS:
            raise UserError(f"{source} has more than the limit of {MOST_ROWS:,} rows")
        if len(pl.read_parquet_schema(data)) > MOST_COLUMNS:
            raise UserError(f"{source} has more than the limit of {MOST_COLUMNS:,} columns")
        return pl.read_parquet(data)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise UserError(f"{source} is a damaged Parquet file: {quoted(error)}") from None


def _from_frame(source: str, frame: pl.DataFrame) -> Table:
    if not frame.width:
        raise UserError(f"{source} is empty")
    cells = pl.DataFrame([_plain(column).alias(str(at)) for at, column in enumerate(frame)]).with_columns(
        pl.int_range(1, len(frame) + 1).alias(ROW), pl.lit(frame.width).alias(WIDTH)
    )
    names = numbered_names(frame.columns, _first_rows(frame, SAMPLE_ROWS)) or tuple(frame.columns)
    return Table(source, names, cells.iter_slices(BATCH_ROWS))


def _first_rows(frame: pl.DataFrame, most: int) -> list[list[str]]:
    return [
        ["" if cell is None else _cell_text(cell) for cell in row] for row in frame.head(most).iter_rows()
    ]


def _plain(column: pl.Series) -> pl.Series:
    if column.dtype.is_integer() or column.dtype == pl.Float64:
        return column
    # Through text, a Float32 518.67 stays 518.67, as it was before it was stored.
    with suppress(pl.exceptions.PolarsError):
        return column.cast(pl.String)
    return pl.repeat(str(column.dtype), len(column), eager=True)


def _workbook(source: str, data: bytes, sheet: str | None) -> Sheets:
    from python_calamine import CalamineError, CalamineWorkbook

    with suppress(zipfile.BadZipFile):
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()) > LARGEST_WORKBOOK:
            raise UserError(f"{source} unpacks to more than the limit of {LARGEST_WORKBOOK >> 30} GiB")
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if sheet not in (None, *book.sheet_names):
            raise UserError(f"{source} has no sheet {quoted(sheet)}, only {listed(book.sheet_names)}")
        return {
            name: _sheet_lines(iter(book.get_sheet_by_name(name).to_python(skip_empty_area=False)))
            for name in ([sheet] if sheet else book.sheet_names)
        }
    except CalamineError as error:
        raise UserError(f"{source} is not a readable workbook: {quoted(error)}") from None


def _sheet_lines(rows: Iterator[Sequence[object]]) -> Iterator[pl.DataFrame]:
    for first_row in count(1, BATCH_ROWS):
        if not (batch := list(islice(rows, BATCH_ROWS))):
            return
        yield joined(range(first_row, first_row + len(batch)), (map(_cell_text, row) for row in batch))


def _cell_text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell).replace(JOINT, " ")
    text = repr(cell).removesuffix(".0")
    return text + "0" if text[-4:-3] == "." and text[-3:].isdigit() else text  # 1.234 could be thousands
