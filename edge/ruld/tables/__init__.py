"""The one reader of users' tables: files in, lives out.

A file crosses the package in one direction:
    formats, delimited, header -> columns, nasa -> numbers, rows -> keys, plausibility -> lives, outcomes
"""

from ruld.tables.estimating import estimate_lives
from ruld.tables.history import History, Life
from ruld.tables.layout import Layout
from ruld.tables.reader import read_history

__all__ = ["History", "Layout", "Life", "estimate_lives", "read_history"]
