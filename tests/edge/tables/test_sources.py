"""Frames, attributes and columns left out."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from ruld.domain.channels import text_code
from ruld.errors import UserError
from ruld.tables import Layout, read_history

FLEET = {
    "engine": ["A", "A", "B"],
    "cycle": [1, 2, 1],
    "steel": ["S235", None, " s355 "],
    "flow": [0.5, None, 0.7],
    "load": [3, 3, 4],
}


def pandas_with_an_index(columns):
    times = pd.to_datetime(["2027-01-05 10:30"] * 3).tz_localize("Europe/Berlin")
    return pd.DataFrame(columns).assign(time=times).convert_dtypes().set_index(["engine", "cycle"])


@pytest.mark.parametrize("frame", [pl.DataFrame, pl.LazyFrame, pd.DataFrame, pandas_with_an_index])
def test_a_frame_with_attributes(frame):
    history = read_history(frame(FLEET), Layout(attributes=("steel", "load"), none_failed=True))
    assert (history.channels, history.attributes) == (("flow", "steel", "load"), ("steel", "load"))
    one, other = history.lives
    np.testing.assert_array_equal(one.values, [[0.5, text_code("S235"), 3], [np.nan, text_code("S235"), 3]])
    assert history.texts[other.values[0, 1]] == "s355"
    assert (one.outcome, other.outcome) == ("running", "running")
    assert one.times is None or one.times[0] == 1799141400


def test_what_is_no_table_is_refused():
    with pytest.raises(UserError, match="but got dict"):
        read_history(FLEET, Layout())


def test_any_column_can_be_left_out(read):
    content = "engine,cycle,flow,heat,RUL\nA,1,0.5,7,0.9\nA,2,0.6,x,0.3\nA,3,0.6,8,9\nA,4,0.6,8,4\n"
    history = read(content, ignore=("rul", "Heat"))
    assert (history.channels, history.lives[0].outcome) == (("flow",), None)
    assert history.ignored == {"heat": "ignored", "RUL": "ignored"}
    with pytest.raises(UserError, match="--ignore names 'noise'"):
        read(content, ignore=("rul", "heat", "noise"))
