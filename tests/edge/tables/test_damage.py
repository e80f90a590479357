"""However a file is damaged, the reader gives lives or a message, and never a traceback."""

import random
from contextlib import suppress

import numpy as np
import pytest

from ruld.errors import UserError
from ruld.tables import Layout, read_history
from ruld.tables.reader import read_recording

TIMES = [f"2027-01-{day:02} {hour:02}:00:00" for day in range(1, 4) for hour in (0, 8, 16)]
WIDE = [["engine", "cycle", "time", "rpm", "flow", "event", "RUL", "site"]] + [
    [engine, n // 2 + 1, time, 900 * (n % 3 < 2), n * n / 7, int(n == 8), 8 - n, "north"]
    for engine in "AB"
    for n, time in enumerate(TIMES)
]
LONG = [["engine", "time", "tag", "value", "quality"]] + [
    [row[0], row[2], WIDE[0][at], row[at], "Good"] for row in WIDE[1:10] for at in (1, 3, 4, 5)
]
LIST = [["engine", "date", "cycle", "comp"], ["A", TIMES[4], 3, "seal"], ["B", TIMES[8], 5, "shaft"]]
ODD = [
    "",
    "Bad",
    "-1",
    "0",
    "1e300",
    "inf",
    "1.5",
    "failure",
    "Total",
    "2027-01-02",
    "09:30",
    "time",
    "cycle",
    "value",
]
OPTIONS = {
    "running": "rpm > 500",
    "every": ["1d", "2", "row", "cycle"],
    "settle": "1h",
    "fails_at": ["flow > 3", "event == 1", "site == north"],
    "attributes": [("site",), ("rpm",)],
    "ignore": [("cycle",), ("time",), ("flow", "rpm")],
    "file_per_engine": True,
    "outcome_column": "event",
    "component": "seal",
}
FILES = 60


def damaged(table, rng, path):
    rows = [list(row) for row in table]
    for _ in range(rng.randrange(3)):
        column, kind, odd = rng.randrange(len(rows[0])), rng.randrange(5), rng.choice(ODD)
        if kind == 0:
            rng.choice(rows)[column] = odd
        elif kind == 1:
            rows = [rows[0], *([*row[:column], odd, *row[column + 1 :]] for row in rows[1:])]
        elif kind == 2:
            rows = [row[:column] + row[column + 1 :] for row in rows]
        elif kind == 3:
            rows = rows[: rng.randrange(1, 4)]
        else:
            rows = [rows[0], *rng.choices(rows, k=len(rows))]
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return path


@pytest.mark.parametrize("table", [WIDE, LONG], ids=["wide", "long"])
def test_damaged_files(table, tmp_path):
    read = 0
    for seed in range(FILES):
        rng = random.Random(seed)
        options = {
            name: rng.choice(value) if isinstance(value, list) else value
            for name, value in OPTIONS.items()
            if rng.random() < 0.15
        }
        if "component" in options or rng.random() < 0.2:
            options["failures"] = damaged(LIST, rng, tmp_path / "failures.csv")
        reader = rng.choice([read_history, read_recording])
        with suppress(UserError):
            history = reader(damaged(table, rng, tmp_path / "fleet.csv"), Layout(**options), None)
            for life in history.lives:
                assert (np.diff(life.cycles) > 0).all(), seed
                assert life.values.shape == (len(life.cycles), len(history.channels)), seed
            read += 1
    assert FILES / 4 < read < FILES
