"""Splits text into rows of cells, a block at a time."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import TextIO

import numpy as np
import polars as pl

from ruld.errors import UserError
from ruld.tables.numbers import is_number
from ruld.tables.table import MOST_COLUMNS, ROW

LINE = "line"
JOINT = "\x1f"  # between the cells of a LINE, so that no later step needs to know about quotes
SAMPLE_ROWS = 200
BLOCK_CHARACTERS = 4 << 20
LONGEST_LINE = 1 << 20
# The comma comes late because it may be a decimal mark, and the space last because text holds it.
SEPARATORS = ("\t", ";", "|", ",", " ")
_MOMENT = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}(?:[T ][\d:.]+ ?(?:[AP]M|Z|[+-][\d:]+)?)?")


def text_lines(source: str, stream: TextIO) -> Iterator[pl.DataFrame]:
    """Batches of ROW and LINE; or, for a later block of regular rows, of ROW and "0", "1", ..."""
    separator = None
    first_row = 1
    while block := stream.read(BLOCK_CHARACTERS if separator else min(BLOCK_CHARACTERS, LONGEST_LINE)):
        block += stream.readline(LONGEST_LINE)
        if separator and (cells := _regular(block, separator)) is not None:
            yield cells.with_columns(pl.int_range(first_row, first_row + len(cells)).alias(ROW))
            first_row += len(cells)
            continue
        block = block.removeprefix("\ufeff").removesuffix("\n")
        lines = block.split("\n")
        _refuse_binary(source, block, lines, first_row)
        separator = separator or _find_separator(lines)
        if '"' in block:
            batch, count = _unquote(source, lines, stream, separator, first_row)
        else:
            rows = pl.int_range(first_row, first_row + len(lines), eager=True)
            batch, count = _split(block, separator, rows), len(lines)
        first_row += count
        yield batch


def _regular(block: str, separator: str) -> pl.DataFrame | None:
    """Polars splits a block many times faster, but is only right where each line is a row of one width."""
    if separator == " ":  # NASA's lines end in two spaces
        block = block.replace("  \n", "\n").replace(" \n", "\n")
    width = block.count(separator, 0, block.find("\n")) + 1
    odd = ["\0", JOINT, "\ufeff", *((' "', '" ') if '"' in block else ())]
    if not 1 < width <= MOST_COLUMNS or block[-1] != "\n" or any(each in block for each in odd):
        return None
    if separator == " " and ("\t" in block or '"' in block):
        return None
    data = block.encode()
    codes = np.frombuffer(data, np.uint8)
    lines = np.count_nonzero(codes == ord("\n"))
    if (
        np.count_nonzero(codes == ord(separator)) != lines * (width - 1)
        or len(data) > lines * LONGEST_LINE // 64
    ):
        return None
    try:
        schema = dict.fromkeys(map(str, range(width)), pl.String)
        cells = pl.read_csv(data, has_header=False, separator=separator, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    is_padded = separator == " " and any(column.has_nulls() for column in cells)
    return cells.rechunk() if len(cells) == lines and not is_padded else None


def as_lines(batch: pl.DataFrame) -> pl.DataFrame:
    if LINE in batch.columns:
        return batch
    return batch.select(ROW, pl.concat_str(pl.exclude(ROW).fill_null(""), separator=JOINT).alias(LINE))


def joined(rows: Sequence[int], cells: Iterable[Iterable[str]]) -> pl.DataFrame:
    lines = [JOINT.join(row) for row in cells]
    return pl.DataFrame({ROW: rows, LINE: lines}, schema={ROW: pl.Int64, LINE: pl.String})


def split_again(first: pl.DataFrame, rest: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """For batches whose lines are one cell each."""
    separator = _find_separator(first[LINE].head(SAMPLE_ROWS).to_list())
    for batch in filter(len, chain([first], map(as_lines, rest))):
        text = batch[LINE].str.replace_many(['"', "\n"], ["", " "]).str.join("\n").item()
        yield _split(text, separator, batch[ROW])


def without_blanks(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    for batch in batches:
        if LINE in batch.columns or batch["0"].has_nulls() or str(batch["0"].min()) < "!":
            batch = batch.filter(pl.any_horizontal(pl.exclude(ROW).str.contains(rf"[^\s{JOINT}]")))
        yield batch


def _refuse_binary(source: str, block: str, lines: list[str], first_row: int) -> None:
    for character in ("\0", JOINT):
        if (at := block.find(character)) >= 0:
            row = first_row + block.count("\n", 0, at)
            raise UserError(
                f"{source}, row {row}: this is not text. If the file is UTF-16, pass --encoding utf-16-le"
            )
    longest = max(lines, key=len)
    if len(longest) >= LONGEST_LINE:
        row = first_row + lines.index(longest)
        raise UserError(f"{source}, row {row}: longer than the limit of {LONGEST_LINE:,} characters")


def _find_separator(lines: list[str]) -> str:
    """The first separator that uncovers about as many numbers as any other does."""
    sample = [line[:2000].replace('"', "") for line in lines[:SAMPLE_ROWS]]

    def numbers(separator: str) -> int:
        counts = (sum(map(_is_datum, line.split(separator))) for line in sample)
        return sum(count for count in counts if count > 1)

    scores = {separator: numbers(separator) for separator in SEPARATORS}
    if best := max(scores.values()):
        return next(separator for separator in SEPARATORS if 2 * scores[separator] >= best)
    return next((separator for separator in SEPARATORS if separator in "".join(sample)), ",")


def _is_datum(cell: str) -> bool:
    """A historian's rows, and a list's, may have a time and only one number, or none."""
    return is_number(cell) or bool(_MOMENT.fullmatch(cell.strip()))


def _split(text: str, separator: str, rows: pl.Series) -> pl.DataFrame:
    lines = pl.Series(LINE, text.replace(separator, JOINT).split("\n"))
    if separator == " ":
        lines = lines.str.strip_chars(f"{JOINT}\t")
        if lines.str.contains(rf"{JOINT}{JOINT}|\t").any():
            lines = lines.str.replace_all(rf"[{JOINT}\t]+", JOINT)
    return pl.DataFrame([rows.alias(ROW), lines])


def _unquote(
    source: str, lines: list[str], rest: TextIO, separator: str, first_row: int
) -> tuple[pl.DataFrame, int]:
    """The block's rows, and how many lines they took: a quoted cell may run past the block's end."""
    following = iter(lambda: rest.readline(LONGEST_LINE), "")
    text = chain(lines, following)
    if separator == " ":
        text = chain(line.strip() for line in text)
    # Spaces may pad a closing quote, which strict parsing would refuse.
    padding = re.compile(rf'(?<=[^" {re.escape(separator)}]") +(?={re.escape(separator)}|$)')
    text = chain(padding.sub("", line) if '" ' in line else line for line in text)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    rows, cells = [], []
    while reader.line_num < len(lines):
        rows.append(first_row + reader.line_num)
        try:
            cells.append(next(reader))
        except csv.Error as error:
            raise UserError(f"{source}, row {rows[-1]}: a quote is not closed properly ({error})") from None
    return joined(rows, cells), reader.line_num
