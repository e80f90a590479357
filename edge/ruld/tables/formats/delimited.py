"""Splits text into rows of cells, a block at a time."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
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
SEPARATORS = "\t;|, "  # a comma may be a decimal mark, and a space may stand in any cell
SNIFFED_PAIRS = 12

Row = tuple[int, list[str]]  # its number, and its cells
Block = list[Row] | tuple[int, pl.DataFrame]  # or the number of the first of many rows of one width


class OtherEncoding(UserError):
    pass


def text_blocks(source: str, stream: TextIO) -> Iterator[Block]:
    """The first block is always a list of rows."""
    lines = iter(lambda: stream.readline(LONGEST_LINE), "")
    text, first_row = "".join(islice(lines, HEAD_LINES)).removeprefix("\ufeff").removeprefix("# "), 1
    separator = _separator(text)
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


def _separator(head: str) -> str:
    """Pairs of lines vote, as titles and totals would leave the sniffer no separator that fits all."""
    lines = [
        line[:20_000].strip(" ")
        for line in re.sub(r'(?<![^\t;|, \n])"(?:[^"]|"")*"', "x", head).split("\n")
        if line.strip()
    ]
    # In a row of numbers with spaces between, commas are decimal marks.
    lines = [
        e if len(e.split(" ")) < 3 or not all(map(is_number, e.split())) else e.replace(",", ".")
        for e in lines
    ]
    sniffer, votes = csv.Sniffer(), Counter[str]()
    sniffer.preferred = [*SEPARATORS]
    pairs = [lines[at : at + 2] for at in range(max(len(lines) - 1, 1))]
    for pair in pairs[:: -(len(pairs) // SNIFFED_PAIRS + 1)]:
        with suppress(csv.Error):
            sample = re.sub(r"[^\t;|, \n]+", "x", "\n".join(pair))
            votes[sniffer.sniff(sample, SEPARATORS).delimiter] += 1
    votes[" "] //= 3  # words and dates have spaces too
    return max(SEPARATORS, key=votes.__getitem__) if votes.total() else " "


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
