"""C-MAPSS's columns, known by their values where the names are absent, unknown or wrong."""

import io

import numpy as np
import polars as pl
import pytest

from ruld.domain.channels import NASA_CHANNELS, NASA_SENSORS
from ruld.errors import UserError
from ruld.tables.schema.nasa import NASA_RANGES

KEYS = ["engine", "cycle"]
SPANS = np.vstack(list(NASA_RANGES.values()))
VALUES = np.random.default_rng(0).uniform(*SPANS.T, (5, len(SPANS))).round(4)
ROWS = [[7, cycle, *values] for cycle, values in enumerate(VALUES.tolist(), 1)]
LABELLED = [[*row, 5 - row[1]] for row in ROWS]


def text(*rows):
    return "\n".join(",".join(map(str, row)) for row in rows)


def numbered(prefix, count, start=1):
    return [f"{prefix}{number}" for number in range(start, start + count)]


def parquet(names):
    pl.DataFrame(ROWS, schema=names, orient="row").write_parquet(saved := io.BytesIO())
    return saved.getvalue()


COPIES = {
    "numbers, then a label": text([*range(26), "RUL"], *LABELLED),
    "matlab's names": text(numbered("Var", 26), *ROWS),
    "numbers in parquet": parquet(numbered("", 26, start=0)),
    "unknown settings": text([*KEYS, *numbered("Parameter", 3), *NASA_SENSORS], *ROWS),
}


@pytest.mark.parametrize("name", COPIES)
def test_copies_read_alike(read, name):
    history = read(COPIES[name])
    (life,) = history.lives
    assert (history.channels, life.engine) == (NASA_CHANNELS, "7")
    np.testing.assert_array_equal(life.values, VALUES)
    assert (life.outcome == "failed") == (name == "numbers, then a label")


@pytest.mark.parametrize("rows", [LABELLED, [[at, *row] for at, row in enumerate(ROWS)]])
def test_more_columns_than_nasas_need_a_header(read, rows):
    with pytest.raises(UserError, match="no header row"):
        read(text(*rows))


def test_unknown_names_are_mapped_for_the_shipped_model_and_kept_for_a_new_one(read, bundle, caplog):
    content = text([*KEYS, *numbered("tag", 24)], *ROWS)
    assert read(content).channels == tuple(numbered("tag", 24))
    wanted = [NASA_CHANNELS.index(name) for name in bundle.spec.inputs]
    np.testing.assert_array_equal(read(content, bundle.spec).lives[0].values, VALUES[:, wanted])
    assert "'tag1', 'tag2'" in caplog.text


def test_unknown_names_in_another_order_are_not_mapped(read, bundle):
    content = text([*KEYS, *numbered("tag", 24)], *(row[:2] + row[:1:-1] for row in ROWS))
    with pytest.raises(UserError, match="none of the sensors"):
        read(content, bundle.spec)


def test_settings_counted_from_zero_are_refused(read, bundle):
    content = text([*KEYS, *numbered("op", 3, start=0), *NASA_SENSORS], *ROWS)
    for spec in (None, bundle.spec):
        with pytest.raises(UserError, match="holds the values of 'setting_"):
            read(content, spec)


def test_training_says_when_nasas_names_hold_other_values(read, caplog):
    read(text([*KEYS, *NASA_CHANNELS], *ROWS))
    assert not caplog.text
    read(text([*KEYS, *NASA_CHANNELS], *([*row[:-1], row[-1] * 1000] for row in ROWS)))
    assert "'sensor_21' lie far from" in caplog.text
