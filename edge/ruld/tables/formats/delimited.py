"""Splits text into rows of cells, a block at a time."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import TextIO

import numpy as np
import polars as pl

from ruld.errors import UserError
from ruld.tables.numbers import is_number
from ruld.tables.table import MOST_COLUMNS

HEAD_LINES = 200
BLOCK_CHARACTERS = 8 << 20
LONGEST_LINE = 1 << 20
SEPARATORS = "\t;|,"  # the comma comes last because it may be a decimal mark

Row = tuple[int, list[str]]  # its number, and its cells
Block = list[Row] | tuple[int, pl.DataFrame]  # or the number of the first of many rows of one width


class OtherEncoding(UserError):
    pass


def text_blocks(source: str, stream: TextIO) -> Iterator[Block]:
    """The first block is always a list of rows."""
    lines = iter(lambda: stream.readline(LONGEST_LINE), "")
    text, first_row = "".join(islice(lines, HEAD_LINES)).removeprefix("\ufeff"), 1
    separator = find_separator([line[:20_000] for line in text.split("\n") if line.strip()])
    while text:
        if separator == " ":
            text = _single_spaced(text)
        if first_row > 1 and (cells := _regular(text, separator)) is not None:
            yield first_row, cells
            first_row += len(cells)
        else:
            rows, count = _irregular(source, text, lines, separator, first_row)
            yield rows
            first_row += count
        text = stream.read(BLOCK_CHARACTERS) + next(lines, "")


def find_separator(lines: list[str]) -> str:
    """The one under which the csv module finds the most rows of one width. The space is a last resort."""

    def agreeing(separator: str) -> int:
        rows = (next(csv.reader([line.replace("\0", "")], delimiter=separator)) for line in lines)
        return max(Counter(len(cells) for cells in rows if len(cells) > 1).values(), default=0)

    best = max(SEPARATORS, key=agreeing)
    words = " ".join(lines[len(lines) // 2 :][:3]).split()
    with_commas = [word for word in words if "," in word]
    has_decimal_commas = best == "," and len(words) > 3 and all(map(is_number, with_commas or [""]))
    if has_decimal_commas or (4 * agreeing(best) < len(lines) and 2 * agreeing(best) < agreeing(" ")):
        return " "
    return best if agreeing(best) else " "


def _single_spaced(text: str) -> str:
    text = text.replace("\t", " ")
    while "  " in text:
        text = text.replace("  ", " ")
    return text.replace(" \n", "\n").replace("\n ", "\n").strip(" ")


def _regular(text: str, separator: str) -> pl.DataFrame | None:
    """Polars splits a block many times faster, but is only right where each line is a row of one width."""
    width = len(next(csv.reader([text[: text.find("\n")][:100_000].replace("\0", "")], delimiter=separator)))
    has_quotes = '"' in text
    odd = ["\0", "\ufeff", *((f'{separator} "', f'" {separator}', '" \n') if has_quotes else ())]
    if not 1 < width <= MOST_COLUMNS or text[-1] != "\n" or any(each in text for each in odd):
        return None
    data = text.encode()
    try:
        schema = dict.fromkeys(map(str, range(width)), pl.String)
        empty = [""] if has_quotes else None
        cells = pl.read_csv(data, has_header=False, separator=separator, schema=schema, null_values=empty)
    except pl.exceptions.PolarsError:
        return None
    codes = np.frombuffer(data, np.uint8)
    lines = np.count_nonzero(codes == ord("\n"))
    if len(cells) != lines or len(data) > lines * LONGEST_LINE // 64:
        return None
    may_be_short = cells[:, -1].has_nulls()
    if may_be_short and np.count_nonzero(codes == ord(separator)) != lines * (width - 1):
        return None
    return cells


def _irregular(
    source: str, text: str, following: Iterator[str], separator: str, first_row: int
) -> tuple[list[Row], int]:
    """The block's rows, and how many lines they took: a quoted cell may run past the block's end."""
    lines = [*io.StringIO(text, newline="\n")]
    for row, line in enumerate(lines, first_row):
        if "\0" in line:
            raise OtherEncoding(
                f"{source}, row {row}: this is not text. If it is UTF-16, pass --encoding utf-16-le"
            )
        if len(line) >= LONGEST_LINE:
            raise UserError(f"{source}, row {row}: longer than the limit of {LONGEST_LINE:,} characters")
    # Spaces may pad a closing quote, which strict parsing would refuse.
    padding = re.compile(rf'(?<=[^" {re.escape(separator)}]") +(?={re.escape(separator)}|$)')
    unpadded = (padding.sub("", line) if '" ' in line else line for line in chain(lines, following))
    reader = csv.reader(unpadded, delimiter=separator, skipinitialspace=True, strict=True)
    rows = []
    while reader.line_num < len(lines):
        row = first_row + reader.line_num
        try:
            rows.append((row, next(reader)))
        except csv.Error as error:
            raise UserError(f"{source}, row {row}: a quote is not closed properly ({error})") from None
    return rows, reader.line_num
