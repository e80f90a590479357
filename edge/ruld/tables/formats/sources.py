"""What the reader is given: files, folders of them, a daemon's state folder, or frames in memory."""

import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from ruld.domain.ids import natural_order
from ruld.errors import UserError
from ruld.tables.layout import NONE, Layout

MOST_FILES = 100_000
_TABLE = re.compile(
    r"(?!readme|licen[cs]e|[.~])(.+?)(?:\.(?:csv|tsv|txt|dat|json|jsonl|parquet|xlsx?))(?:\.gz)?", re.I
)


@dataclass(frozen=True)
class TableSource:
    name: str
    content: Path | pl.DataFrame
    engine: str | None = None  # where the file is of one engine


def find_sources(given: Any, layout: Layout) -> list[TableSource]:
    """`given` is a path, a pandas or polars frame, or a list of them."""
    several = list(given) if isinstance(given, list | tuple) else [given]
    sources = []
    for number, each in enumerate(several, 1):
        if not isinstance(each, str | os.PathLike):
            name = f"table {number}" if len(several) > 1 else "the table"
            sources.append(TableSource(name, _as_polars(each)))
        elif Path(each).is_dir():
            sources += _in_folder(Path(each), layout)
        else:
            sources.append(TableSource(str(Path(each)), Path(each)))
    files = [source.content for source in sources if isinstance(source.content, Path)]
    if len({path.resolve() for path in files}) < len(files):
        raise UserError("the same file is named twice, which would count its engines twice")
    if not sources:
        raise UserError("there is no table to read")
    if not layout.file_per_engine:
        return sources
    paths = [Path(each.name).absolute() for each in sources]
    pattern = layout.file_pattern or NONE
    ids = _ids(paths) if pattern == NONE else [_matched_id(path, pattern) for path in paths]
    return [TableSource(each.name, each.content, engine) for each, engine in zip(sources, ids, strict=True)]


def _in_folder(folder: Path, layout: Layout) -> list[TableSource]:
    from ruld.tables.exporting import export_frame

    if (journal := export_frame(folder)) is not None:
        return [TableSource(str(folder), journal)]
    if not layout.file_per_engine:
        raise UserError(
            f"cannot read {folder}: it is a folder, and holds no journal. If each file in it is one engine, "
            "pass --file-per-engine. Otherwise name the files"
        )
    lists = {Path(path).resolve() for path in (layout.failures, layout.overhauls) if path}
    files = []
    for path in folder.rglob("*"):
        hidden = any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
        if _TABLE.fullmatch(path.name) and not hidden and path.is_file() and path.resolve() not in lists:
            files.append(path)
            if len(files) > MOST_FILES:
                raise UserError(f"{folder} has more than the limit of {MOST_FILES:,} files")
    if not files:
        raise UserError(f"{folder} has no tables, such as *.csv")
    return [TableSource(str(path), path) for path in sorted(files, key=lambda path: natural_order(str(path)))]


def _stem(path: Path) -> str:
    return found[1] if (found := _TABLE.fullmatch(path.name)) else path.stem


def _matched_id(path: Path, pattern: str) -> str:
    """In the file's name, or else after its folder's."""
    for name in (_stem(path), f"{path.parent.name}/{_stem(path)}"):
        if (found := re.search(pattern, name)) and found["engine"]:
            return found["engine"]
    raise UserError(
        f"--file-pattern finds no engine in the name of {path}. If that is the id, pass --file-pattern {NONE}"
    )


def _ids(paths: list[Path]) -> list[str]:
    """A file's name, after as many of its folders' as it takes to tell it from the others."""
    stems = [_stem(path) for path in paths]
    ids = list(stems)
    for depth in range(1, max(len(path.parts) for path in paths) - 1):
        counts = Counter(ids)
        ids = [
            "-".join((*path.parts[1:-1][-depth:], stem)) if counts[engine] > 1 else engine
            for path, stem, engine in zip(paths, stems, ids, strict=True)
        ]
    commonest, count = Counter(ids).most_common(1)[0]
    if count > 1:
        twice = [path for path, engine in zip(paths, ids, strict=True) if engine == commonest]
        raise UserError(f"{twice[0]} and {twice[1]} would be one engine. Name only one of them")
    return ids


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
