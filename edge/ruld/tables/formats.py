"""Opens text, JSON, Parquet and spreadsheet files as tables, by their content and not their name."""

import codecs
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, count, islice
from pathlib import Path

import msgspec
import polars as pl

from ruld.errors import UserError
from ruld.tables.columns import count_keys
from ruld.tables.delimited import JOINT, SAMPLE_ROWS, as_lines, joined, text_lines, without_blanks
from ruld.tables.header import numbered_names, table_from_lines
from ruld.tables.layout import Layout
from ruld.tables.sources import TableSource
from ruld.tables.table import MOST_COLUMNS, MOST_ROWS, ROW, WIDTH, Table, listed, quoted

BATCH_ROWS = 50_000
FRAME_CELLS = 2_000_000  # in a batch
LARGEST_WORKBOOK = 2 << 30  # bytes, unpacked; a full sheet of 26 columns takes half of this

_JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\[\s*[{\[\]]|\{\s*")')
Sheets = dict[str, Iterator[pl.DataFrame]]  # each one's batches of lines; a text file is one sheet


@contextmanager
def open_table(source: TableSource, layout: Layout) -> Iterator[Table]:
    if isinstance(path := source.content, pl.DataFrame):
        yield _from_frame(source.name, path)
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
            lines = (line for batch in without_blanks(batches) for line in as_lines(batch).iter_rows())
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
    with stream, _unpacked(source, stream) as content:
        start = content.peek(64)
        if start[:4] == b"PAR1":
            yield _parquet(source, _whole(source, content))
        elif start[:4] in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            yield _workbook(source, _whole(source, content), layout.sheet)
        elif _JSON.match(start):
            yield _json(source, _whole(source, content).removeprefix(codecs.BOM_UTF8).lstrip())
        else:
            with _decoded(source, content, layout.encoding) as text:
                yield {"": text_lines(source, text)}


@contextmanager
def _unpacked(source: str, stream: io.BufferedReader) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    try:
        yield gzip.GzipFile(fileobj=stream) if stream.peek(2)[:2] == b"\x1f\x8b" else stream
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{source} is a damaged gzip file: {quoted(error)}") from None


def _whole(source: str, stream: io.BufferedIOBase) -> bytes:
    data = io.BytesIO()
    while block := stream.read(1 << 24):
        if data.tell() + data.write(block) > LARGEST_WORKBOOK:
            raise UserError(f"{source} is larger than the limit of {LARGEST_WORKBOOK >> 30} GiB")
    return data.getvalue()


def _json(source: str, data: bytes) -> pl.DataFrame:
    """A list of records, or a record on each line."""
    try:
        if data[:1] == b"[":
            records = msgspec.json.decode(data, type=list[dict[str, object]])
        else:
            records = msgspec.json.Decoder(dict[str, object]).decode_lines(data)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{source} is not JSON with a record for each row: {quoted(error)}") from None
    names = list(dict.fromkeys(chain.from_iterable(records)))
    if len(names) > MOST_COLUMNS:
        raise UserError(f"{source} has more than the limit of {MOST_COLUMNS:,} columns")
    if len(records) == 1 and any(isinstance(cell, dict | list) for cell in records[0].values()):
        raise UserError(f'{source} has no record for each row: save it so (in pandas, orient="records")')
    cells = {name: [_cell_text(record.get(name)) for record in records] for name in names}
    return pl.DataFrame(cells, schema=dict.fromkeys(names, pl.String))


@contextmanager
def _decoded(
    source: str, stream: io.BufferedReader | gzip.GzipFile, encoding: str
) -> Iterator[io.TextIOWrapper]:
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
    return Table.of(source, names, cells.iter_slices(FRAME_CELLS // frame.width + 1))


def _first_rows(frame: pl.DataFrame, most: int) -> list[list[str]]:
    return [list(map(_cell_text, row)) for row in frame.head(most).iter_rows()]


def _plain(column: pl.Series) -> pl.Series:
    if column.dtype.is_integer() or column.dtype in (pl.Float64, pl.Datetime, pl.Date):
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
        raise UserError(
            f"{source} is not a readable workbook ({quoted(error)}). If it is a zip archive, unpack it"
        ) from None


def _sheet_lines(rows: Iterator[Sequence[object]]) -> Iterator[pl.DataFrame]:
    for first_row in count(1, BATCH_ROWS):
        if not (batch := list(islice(rows, BATCH_ROWS))):
            return
        yield joined(range(first_row, first_row + len(batch)), (map(_cell_text, row) for row in batch))


def _cell_text(cell: object) -> str:
    if not isinstance(cell, float):
        return "" if cell is None else str(cell).replace(JOINT, " ")
    text = repr(cell).removesuffix(".0")
    return text + "0" if text[-4:-3] == "." and text[-3:].isdigit() else text  # 1.234 could be thousands
