"""From bytes to a table of named cells. Nothing here knows what a column is for."""

from ruld.tables.formats.files import open_table, read_cells
from ruld.tables.formats.sources import TableSource, find_sources

__all__ = ["TableSource", "find_sources", "open_table", "read_cells"]
