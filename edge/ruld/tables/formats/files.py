"""Opens text, JSON, Parquet and spreadsheet files as tables, by their content and not their name."""

import codecs
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import chain, islice
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from ruld.errors import UserError
from ruld.tables.formats.delimited import Block, OtherEncoding, Row, text_blocks
from ruld.tables.formats.sheets import KeyCounter, rows_of, table_from_sheet
from ruld.tables.formats.sources import TableSource
from ruld.tables.layout import Layout
from ruld.tables.table import Table, check_size, listed, quoted

LARGEST_WORKBOOK = 2 << 30  # bytes, unpacked; a full sheet of 26 columns takes half of this

_JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\[\s*[{\[\]]|\{\s*")')
_MARKUP = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:\?xml|!doctype|html|table)", re.I)
Sheets = dict[str, Iterator[Block]]  # a text file is one sheet with no name


def open_table(source: TableSource, layout: Layout, count_keys: KeyCounter) -> Table:
    given = source.content
    with nullcontext(given) if isinstance(given, pl.DataFrame) else _opened(given, layout) as content:
        if not isinstance(content, pl.DataFrame):
            return _best_table(source.name, content, count_keys)
    if not content.width:
        raise UserError(f"{source.name} is empty")
    check_size(source.name, *content.shape)
    return Table(source.name, tuple(content.columns), [*map(_plain, content)], np.arange(1, len(content) + 1))


def read_cells(path: Path, layout: Layout, most_rows: int) -> list[Row]:
    """The numbers and cells of the first rows that are not empty, with no search for a header."""
    with _opened(path, layout) as content:
        if isinstance(content, pl.DataFrame):
            rows = ([*map(_cell_text, row)] for row in content.head(most_rows - 1).iter_rows())
            return list(enumerate([content.columns, *rows]))
        sheets = (islice(chain.from_iterable(map(rows_of, each)), most_rows) for each in content.values())
        return next(filter(None, map(list, sheets)), [])


@contextmanager
def _opened(path: Path, layout: Layout) -> Iterator[pl.DataFrame | Sheets]:
    source = str(path)
    try:
        file = path.open("rb")
    except OSError as error:
        raise UserError(f"cannot read {source}: {error.strerror}") from None
    try:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        start = stream.peek(64)
        if start[:4] == b"PAR1":
            yield _parquet(source, _whole(source, stream))
        elif start[:4] in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            yield _workbook(source, _whole(source, stream), layout.sheet)
        elif _JSON.match(start):
            yield _json(source, _whole(source, stream).removeprefix(codecs.BOM_UTF8).lstrip())
        elif _MARKUP.match(start):
            raise UserError(f"{source} is XML or HTML. Open it in a spreadsheet, and save it as xlsx or CSV")
        else:
            yield {"": text_blocks(source, io.TextIOWrapper(stream, layout.encoding))}
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{source} is a damaged gzip file: {quoted(error)}") from None
    except UnicodeError:
        raise OtherEncoding(
            f"{source} is not {layout.encoding.upper()} text. Name its encoding with --encoding "
            "(such as cp1252, utf-16 or gbk), or save it as UTF-8"
        ) from None
    finally:
        file.close()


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
    check_size(source, len(records), len(names))
    if len(records) == 1 and any(isinstance(cell, dict | list) for cell in records[0].values()):
        raise UserError(f'{source} has no record for each row: save it so (in pandas, orient="records")')
    cells = {name: [_cell_text(record.get(name)) for record in records] for name in names}
    return pl.DataFrame(cells, schema=dict.fromkeys(names, pl.String))


def _parquet(source: str, data: bytes) -> pl.DataFrame:
    try:
        rows = pl.scan_parquet(data).select(pl.len()).collect().item()
        check_size(source, rows, len(pl.read_parquet_schema(data)))
        return pl.read_parquet(data).rechunk()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise UserError(f"{source} is a damaged Parquet file: {quoted(error)}") from None


def _workbook(source: str, data: bytes, sheet: str | None) -> Sheets:
    from python_calamine import CalamineError, CalamineWorkbook

    def blocks(name: str) -> Iterator[Block]:
        rows = enumerate(book.get_sheet_by_name(name).to_python(skip_empty_area=False), 1)
        texts = ((row, list(map(_cell_text, cells))) for row, cells in rows)
        return iter(lambda: list(islice(texts, 50_000)), [])

    with suppress(zipfile.BadZipFile):
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()) > LARGEST_WORKBOOK:
            raise UserError(f"{source} unpacks to more than the limit of {LARGEST_WORKBOOK >> 30} GiB")
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if sheet not in (None, *book.sheet_names):
            raise UserError(f"{source} has no sheet {quoted(sheet)}, only {listed(book.sheet_names)}")
        return {name: blocks(name) for name in ([sheet] if sheet else book.sheet_names)}
    except CalamineError as error:
        raise UserError(
            f"{source} is not a readable workbook ({quoted(error)}). If it is a zip archive, unpack it"
        ) from None


def _best_table(source: str, sheets: Sheets, count_keys: KeyCounter) -> Table:
    """The one sheet that names most of an engine and a cycle column."""
    tables, faults = [], []
    for name, blocks in sheets.items():
        try:
            tables.append(table_from_sheet(source, name, blocks, count_keys))
        except UserError as fault:
            faults.append(fault)
    if not tables:
        raise faults[0] if faults else UserError(f"{source} is empty")
    keys = [count_keys(table.names) for table in tables]
    best = [table for table, count in zip(tables, keys, strict=True) if count == max(keys)]
    if len(best) > 1:
        names = listed([table.sheet for table in best])
        raise UserError(
            f"{source} has tables on the sheets {names}: choose one with --sheet. "
            "If it is a list of failures or overhauls, save its sheet as a file of its own"
        )
    return best[0]


def _plain(column: pl.Series) -> pl.Series:
    if column.dtype.is_integer() or column.dtype in (pl.Float64, pl.Datetime, pl.Date):
        return column
    # Through text, a Float32 518.67 stays 518.67, as it was before it was stored.
    with suppress(pl.exceptions.PolarsError):
        text = column.cast(pl.String)
        return text.cast(pl.Float64) if column.dtype.is_numeric() else text.replace("", None)
    return pl.repeat(str(column.dtype), len(column), eager=True)


def _cell_text(cell: object) -> str:
    if not isinstance(cell, float):
        return "" if cell is None else str(cell)
    text = repr(cell).removesuffix(".0")
    return text + "0" if text[-4:-3] == "." and text[-3:].isdigit() else text  # 1.234 could be thousands
