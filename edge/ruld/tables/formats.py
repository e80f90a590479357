"""Opens text, Parquet and spreadsheet files as tables, by their content and not their name."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count, islice
from pathlib import Path
from typing import BinaryIO

import polars as pl

from ruld.errors import UserError
from ruld.tables.columns import count_keys
from ruld.tables.delimited import JOINT, joined, text_lines
from ruld.tables.header import table_from_lines
from ruld.tables.layout import Layout
from ruld.tables.table import MOST_COLUMNS, MOST_ROWS, ROW, WIDTH, Table, listed, quoted

BATCH_ROWS = 50_000
LARGEST_WORKBOOK = 2 << 30  # bytes, unpacked; a full sheet of 26 columns takes half of this


@contextmanager
def open_table(path: Path, layout: Layout) -> Iterator[Table]:
    source = str(path)
    try:
        stream = path.open("rb")
    except OSError as error:
        raise UserError(f"cannot read {source}: {error.strerror}") from None
    with stream:
        magic = stream.peek(4)[:4]
        if magic == b"PAR1":
            yield _parquet(source, stream)
        elif magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            yield _workbook(source, stream, layout)
        elif magic.startswith(b"\x1f\x8b"):
            raise UserError(f"{source} is compressed: unpack it first")
        else:
            with _decoded(source, stream, layout.encoding) as text:
                yield table_from_lines(source, text_lines(source, text), layout)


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


def _parquet(source: str, stream: BinaryIO) -> Table:
    try:
        data = stream.read()
        if pl.scan_parquet(data).select(pl.len()).collect().item() > MOST_ROWS:
            raise UserError(f"{source} has more than the limit of {MOST_ROWS:,} rows")
        if len(pl.read_parquet_schema(data)) > MOST_COLUMNS:
            raise UserError(f"{source} has more than the limit of {MOST_COLUMNS:,} columns")
        frame = pl.read_parquet(data)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise UserError(f"{source} is a damaged Parquet file: {quoted(error)}") from None
    cells = pl.DataFrame(_plain(column).alias(str(at)) for at, column in enumerate(frame)).with_columns(
        pl.int_range(1, len(frame) + 1).alias(ROW), pl.lit(frame.width).alias(WIDTH)
    )
    return Table(source, tuple(frame.columns), cells.iter_slices(BATCH_ROWS))


def _plain(column: pl.Series) -> pl.Series:
    if column.dtype.is_integer() or column.dtype == pl.Float64:
        return column
    # Through text, a Float32 518.67 stays 518.67, as it was before it was stored.
    with suppress(pl.exceptions.PolarsError):
        return column.cast(pl.String)
    return pl.repeat(str(column.dtype), len(column), eager=True)


def _workbook(source: str, stream: BinaryIO, layout: Layout) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    data = io.BytesIO(stream.read())
    with suppress(zipfile.BadZipFile):
        if sum(member.file_size for member in zipfile.ZipFile(data).infolist()) > LARGEST_WORKBOOK:
            raise UserError(f"{source} unpacks to more than the limit of {LARGEST_WORKBOOK >> 30} GiB")
    data.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(data)
        if layout.sheet not in (None, *book.sheet_names):
            raise UserError(f"{source} has no sheet {quoted(layout.sheet)}, only {listed(book.sheet_names)}")
        sheets = {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            for name in ([layout.sheet] if layout.sheet else book.sheet_names)
        }
    except CalamineError as error:
        raise UserError(f"{source} is not a readable workbook: {quoted(error)}") from None

    tables, faults = {}, []
    for name, rows in sheets.items():
        try:
            tables[name] = table_from_lines(source, _sheet_lines(iter(rows)), layout)
        except UserError as fault:
            faults.append(fault)
    if not tables:
        raise faults[0]
    keys = {name: count_keys(table.names, layout) for name, table in tables.items()}
    best = [name for name in tables if keys[name] == max(keys.values())]
    if len(best) > 1:
        raise UserError(f"{source} has tables on the sheets {listed(best)}: choose one with --sheet")
    return tables[best[0]]


def _sheet_lines(rows: Iterator[list[object]]) -> Iterator[pl.DataFrame]:
    for first_row in count(1, BATCH_ROWS):
        if not (batch := list(islice(rows, BATCH_ROWS))):
            return
        yield joined(range(first_row, first_row + len(batch)), (map(_cell_text, row) for row in batch))


def _cell_text(cell: object) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).replace(JOINT, " ")
