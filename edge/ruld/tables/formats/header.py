"""Finds where a table starts among title rows, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import takewhile

from ruld.domain.channels import NASA_CHANNELS, fold
from ruld.domain.ids import from_spreadsheet
from ruld.parsing.times import is_date
from ruld.tables.numbers import is_missing, is_number

NASA_COLUMNS = ("engine", "cycle", *NASA_CHANNELS)
TYPICAL_ROWS = 15
_PLACEHOLDER = re.compile(r"(?:v|var|x|c|col|column|field)?(\d+)")

KeyCounter = Callable[[Sequence[str]], int]  # how many of an engine and a cycle or time these names hold


def find_header(rows: list[list[str]], count_keys: KeyCounter) -> tuple[tuple[str, ...], int]:
    """The names, if any, and the first row after them. A header has words where the data has values."""
    rows = [_tidy(cells) for cells in rows]
    last = rows[len(rows) // 2 :][-TYPICAL_ROWS:]
    seen = Counter(at for cells in last for at, cell in enumerate(cells[:40]) if _is_value(cell))
    typical = [at for at, count in seen.items() if 2 * count > max(seen.values())]

    def is_data(cells: list[str]) -> bool:
        own = [cells[at] for at in typical if at < len(cells) and not is_missing(cells[at])]
        return 2 * len(own) > len(typical) and all(map(_is_value, own))

    start = next((at for at in range(len(rows)) if all(map(is_data, rows[at : at + 2]))), len(rows))
    width = sorted(map(len, last))[len(last) // 2]
    above = [
        at
        for at, cells in enumerate(rows[: start + 1])
        if 2 * sum(map(bool, cells)) > width
        and (count_keys(cells) == 2 or not any(_is_value(cells[n]) for n in typical if n < len(cells)))
    ]
    if start < len(rows) and not above and _placeholders(rows[start]):
        return numbered_names(rows[start], rows[start + 1 :]), start + 1
    for at in [at for at in range(start) if _placeholders(rows[at]) and not count_keys(rows[at])]:
        if names := numbered_names(rows[at], rows[at + 1 :]):
            return names, at + 1
    if not above:
        return _nasa_names(rows[start:]), start

    def merit(at: int) -> tuple[int, ...]:
        cells = rows[at]
        return len(cells) >= width, count_keys(cells), not cells[0].startswith("#"), len(set(cells) - {""})

    at = max(above, key=merit)
    return _aligned(rows[at], rows[at + 1 :]), at + 1


def numbered_names(header: Sequence[str], data: list[list[str]]) -> tuple[str, ...]:
    """NASA's names for a header of placeholders, which may have an index before it and labels after."""
    places = _placeholders(header)
    names = _nasa_names([cells[places.start : places.stop] for cells in data])
    padding = ("",) * (len(places) - len(names))
    return (*header[: places.start], *names, *padding, *header[places.stop :]) if names else ()


def _tidy(cells: list[str]) -> list[str]:
    cells = [from_spreadsheet(cell.strip()) for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_value(cell: str) -> bool:
    return is_number(cell) or (not cell.isalpha() and is_date(cell))


def _placeholders(cells: Sequence[str]) -> range:
    """Where `0,1,2` or `V1,V2,V3` stands: what pandas, R and Excel write for a table that had no header."""
    start = int(not cells[0])
    found = takewhile(bool, (_PLACEHOLDER.fullmatch(fold(cell)) for cell in cells[start:]))
    numbers = [int(match[1][:9]) for match in found if match]
    is_counting = len(numbers) >= len(NASA_COLUMNS) and numbers[0] < 2 and sorted(set(numbers)) == numbers
    return range(start, start + len(numbers) * is_counting)


def _nasa_names(data: list[list[str]]) -> tuple[str, ...]:
    """NASA's trailing spaces become two empty columns in many copies, so those are allowed."""
    count = len(NASA_COLUMNS)
    widths = [len(cells) for cells in data if len(cells) >= count and all(map(is_missing, cells[count:]))]
    return NASA_COLUMNS + ("",) * (max(widths) - count) if 2 * len(widths) > len(data) else ()


def _aligned(header: list[str], data: list[list[str]]) -> tuple[str, ...]:
    """Less numpy's comment sign; and with a place for the row numbers, to which R gives none."""
    if header[0] == "#" and data and len(data[0]) < len(header):
        return tuple(header[1:])
    numbered = all(len(cells) == len(header) + 1 and cells[0].isdigit() for cells in data)
    if len(data) > 1 and numbered and len({cells[0] for cells in data}) == len(data):
        return ("", *header)
    return (header[0].removeprefix("# "), *header[1:])
