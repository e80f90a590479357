"""Cells to numbers, however a locale spells them.

A cell that can mean only one number is read as that number. `1,234` and `1.234` can mean two: they
follow the decimal mark that their column shows, or else their file.
"""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from ruld.parsing.missing import MISSING_WORDS
from ruld.tables.table import option

SAMPLE_CELLS = 1000
_BOUND = r"^\s*[<>≤≥]=?\s*([+-]?[.,]?\d[\d.,]*)"  # as a laboratory writes what it cannot measure
_AMOUNT = re.compile(rf"{_BOUND}|[-+]?\d+(?:[.,]\d+ ?| )[^\d.,:]{{1,6}}$")  # or a number with a unit

_MINUS = "\N{MINUS SIGN}"
_GAP = "[ '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}]"
_LEAD = r"^[+-]?[1-9]\d{0,2}"
_GAP_GROUPS = rf"{_LEAD}(?:{_GAP}\d{{3}})+(?:[.,]\d*)?$"
_COMMA_GROUPS = rf"{_LEAD}(?:,\d{{3}})+(?:\.\d*)?$"
_POINT_GROUPS = rf"{_LEAD}(?:\.\d{{3}})+(?:,\d*)?$"
_AMBIGUOUS = rf"{_LEAD}[.,]\d{{3}}$"
_PLAIN = r"^[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?$"
_NUMBER = re.compile("|".join((_PLAIN, _GAP_GROUPS, _COMMA_GROUPS, _POINT_GROUPS)))
_NEGATIVE = r"^(?:\((\d[^()]*)\)|(\d[^-]*)-)$"  # as accounts and SAP write it
_FULL_WIDTH = {chr(ord(each) + 0xFEE0): each for each in "0123456789.,+-"}
_WRAPPED = r"^(?:'|=\"?)([^\"]*)\"?$"  # how spreadsheets force a cell to stay text


def is_number(cell: str) -> bool:
    return bool(_NUMBER.match(cell.strip().lstrip("'=").replace(_MINUS, "-")))


def is_amount(cell: str) -> bool:
    """Whether it is meant as a number, even if it cannot be read as one."""
    return is_number(cell) or bool(_AMOUNT.match(cell))


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING_WORDS


def decimal_marks(columns: Sequence[pl.Series]) -> list[str | None]:
    """Each column's decimal mark; None where nothing in the file shows it."""
    texts = {str(at): thinned(column) for at, column in enumerate(columns) if column.dtype == pl.String}
    cells = pl.all().str.strip_chars()
    clear = ~cells.str.contains(_AMBIGUOUS)
    digits = rf"^[+{_MINUS}-]?(?:[0-9]|{_GAP}|{{}})*{{}}[0-9]+(?:[eE][+-]?[0-9]+)?$"
    points = cells.str.contains(digits.replace("{}", ",", 1).replace("{}", r"\."))
    commas = cells.str.contains(digits.replace("{}", r"\.", 1).replace("{}", ","))
    leads = pl.DataFrame(texts).select((clear * (points.cast(pl.Int32) - commas)).sum())
    votes = [leads[str(at)].item() if str(at) in texts else 0 for at in range(len(columns))]
    return [None if not (lead := vote or sum(votes)) else "." if lead > 0 else "," for vote in votes]


def thinned(cells: pl.Series) -> pl.Series:
    """Some cells from all through a column. The same rows are taken from columns of one length."""
    if len(cells) <= SAMPLE_CELLS:
        return cells
    # Even steps could meet the same tag of every scan.
    return cells.gather(np.sort(np.random.default_rng(0).integers(len(cells), size=SAMPLE_CELLS)))


def to_numbers(cells: pl.Series, mark: str | None) -> pl.Series:
    """Floats: NaN where a cell is blank, and null where it cannot be read."""
    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64).fill_null(float("nan"))
    cells = cells.cast(pl.String)
    if mark != ",":
        numbers = cells.cast(pl.Float64, strict=False)
    else:
        plain = cells.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
        numbers = plain.cast(pl.Float64, strict=False)
    if numbers.null_count() == cells.null_count():
        return numbers.fill_null(float("nan"))
    hard = numbers.is_null().arg_true()
    words = cells.gather(hard).fill_null("")
    distinct = words.unique()
    found = words.replace_strict(distinct, _spelled_otherwise(distinct, mark), return_dtype=pl.Float64)
    return numbers.scatter(hard, found)


def _spelled_otherwise(cells: pl.Series, mark: str | None) -> pl.Series:
    cell = pl.col("cell")
    tidy = cell.str.strip_chars().str.replace(_WRAPPED, "${1}").str.replace(_MINUS, "-", literal=True)
    tidy = tidy.str.replace_many(_FULL_WIDTH).str.replace(_NEGATIVE, "-${1}${2}")
    ambiguous = cell.str.contains(_AMBIGUOUS)
    text = (
        pl.when(cell.str.to_lowercase().is_in(MISSING_WORDS))
        .then(pl.lit("nan"))
        .when(ambiguous & cell.str.contains(",") & (mark is None))
        .then(None)
        .when(cell.str.contains(_COMMA_GROUPS) & ~(ambiguous & (mark == ",")))
        .then(cell.str.replace_all(",", ""))
        .when(cell.str.contains(_POINT_GROUPS) & ~(ambiguous & (mark != ",")))
        .then(cell.str.replace_all(r"\.", "").str.replace(",", "."))
        .when(cell.str.contains(_GAP_GROUPS))
        .then(cell.str.replace_all(_GAP, "").str.replace(",", "."))
        .otherwise(cell.str.replace(",", "."))
    )
    return cells.to_frame("cell").select(tidy).select(text.cast(pl.Float64, strict=False)).to_series()


def may_have_thousands_points(cells: pl.Series) -> bool:
    """As in 998, 1.000, 1.002."""
    return bool(cells.str.contains(rf"{_LEAD}\.\d{{3}}$").any() and cells.str.contains(r"^[1-9]\d\d$").any())


def why_unreadable(cell: str) -> str:
    if re.match(_AMBIGUOUS, cell.strip()):
        return "may have a decimal comma or a thousands comma: pass --decimal , or --decimal ."
    if bound := re.match(_BOUND, cell):
        return f"lies past what could be measured. Write the limit, {bound[1]}, in its place"
    if re.fullmatch(r"[+-]?\d[\d.,]* ?[^\d\s.,]+", cell.strip()):
        return "is not a number alone. Convert the column to one unit, and write no unit or mark in its cells"
    return (
        f"is not a number. Leave the cell empty if the value is missing, or pass {option('--missing', cell)}"
    )
