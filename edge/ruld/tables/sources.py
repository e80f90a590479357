"""What the reader is given: files, or frames that a Python user has in memory."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from ruld.errors import UserError


@dataclass(frozen=True)
class Frame:
    name: str
    content: pl.DataFrame

    def __str__(self) -> str:
        return self.name


def find_sources(given: Any) -> list[Path | Frame]:
    """`given` is a path, a pandas or polars frame, or a list of them."""
    several = list(given) if isinstance(given, list | tuple) else [given]
    sources = [
        Path(each)
        if isinstance(each, str | os.PathLike)
        else Frame(f"table {number}" if len(several) > 1 else "the table", _as_polars(each))
        for number, each in enumerate(several, 1)
    ]
    files = [source.resolve() for source in sources if isinstance(source, Path)]
    if len(set(files)) < len(files):
        raise UserError("the same file is named twice, which would count its engines twice")
    if not sources:
        raise UserError("there is no table to read")
    return sources


def _as_polars(frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect()
    if not hasattr(frame, "iloc") or frame.ndim != 2:
        raise UserError(f"expected a path, or a pandas or polars DataFrame, but got {type(frame).__name__}")
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    names = [str(name) for name in frame.columns]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise UserError(f"the table has several columns {twice!r}. Remove or rename all but one")
    return pl.DataFrame([_column(name, frame.iloc[:, at]) for at, name in enumerate(names)])


def _column(name: str, cells: Any) -> pl.Series:
    """`pl.from_pandas` would need pyarrow for text, and refuses a column of mixed types."""
    plain = cells.to_numpy()
    if plain.dtype.kind in "iufb":
        return pl.Series(name, plain, nan_to_null=True)
    texts = [None if absent else str(cell) for cell, absent in zip(cells, cells.isna(), strict=True)]
    return pl.Series(name, texts, pl.String)
