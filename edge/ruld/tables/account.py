"""The record of one reading: what became of each column, row and option."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field


@dataclass
class Account:
    files: list[str] = field(default_factory=list)
    rows: int = 0  # in the files
    columns: dict[str, tuple[str, str]] = field(default_factory=dict)  # each column's or tag's role, and why
    left_out: Counter[str] = field(default_factory=Counter)  # rows, by the reason
    lists: list[str] = field(default_factory=list)  # a sentence on how each was read
    names: list[str] = field(default_factory=list)  # of all columns and tags, also before --rename
    effective: set[str] = field(default_factory=set)  # the fields of the layout that found a use
    keys: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # by field, over all files
    zones: dict[str, str] = field(default_factory=dict)  # a file whose times are "offset", and one "local"
    date_orders: dict[tuple[str, ...], set[str]] = field(
        default_factory=lambda: defaultdict(set)
    )  # by header
