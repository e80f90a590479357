"""Tables out, as CSV in UTF-8 whatever the locale."""

import sys
from collections.abc import Generator
from contextlib import closing

import polars as pl


def print_csv(parts: Generator[pl.DataFrame, None, None]) -> None:
    """The parts have the same columns. If the reader goes away, the rest are not made."""
    with closing(parts):
        for number, part in enumerate(parts):
            sys.stdout.buffer.write(part.write_csv(include_header=number == 0).encode())
    sys.stdout.flush()
