"""The one reader of users' tables: files in, lives out.

A file crosses the package once, in one direction:
    formats/  bytes to a `Table` of named cells
    schema/   settles what each column is, checks that against the data's shape, and gives a `Frame`
    samples/  makes a frame of samples into a frame of cycles
    labels/   sorts cycles into lives, and says how each ended
"""

from ruld.tables.estimating import estimate_lives
from ruld.tables.history import History, Life
from ruld.tables.kinds import Kind, read_kinds
from ruld.tables.labels.entries import read_moment, read_periods
from ruld.tables.layout import Layout
from ruld.tables.reader import read_history

__all__ = [
    "History",
    "Kind",
    "Layout",
    "Life",
    "estimate_lives",
    "read_history",
    "read_kinds",
    "read_moment",
    "read_periods",
]
