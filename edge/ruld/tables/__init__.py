"""The one reader of users' tables: files in, lives out.

A file crosses the package in one direction:
    sources, formats, header -> roles, columns -> batches, rows -> counting -> lists, lives, outcomes
A table of samples is first made into one of cycles, which then takes the same way from `columns` on:
    rows -> tags, tag_uses, clocks -> assembling, placing
"""

from ruld.tables.estimating import estimate_lives
from ruld.tables.history import History, Life
from ruld.tables.layout import Layout
from ruld.tables.reader import read_history

__all__ = ["History", "Layout", "Life", "estimate_lives", "read_history"]
