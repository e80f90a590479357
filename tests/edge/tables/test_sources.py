"""Frames, state folders, old exports, attributes and columns left out."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from ruld.domain.channels import text_code
from ruld.errors import UserError
from ruld.tables import Layout, read_history
from tests.support.tables import life_rows, run, write_csv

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
    with pytest.raises(UserError, match="no column 'noise', which --ignore names"):
        read(content, ignore=("rul", "heat", "noise"))


def test_a_state_folder_is_read_as_its_export(bundle, tmp_path):
    rows = life_rows(bundle.spec, "017", 1, 12)
    rows[7]["event"] = "failure"
    run("import", write_csv(tmp_path / "fleet.csv", rows), "--state-dir", tmp_path / "state")
    lives = read_history(tmp_path / "state", Layout(engine_column="pump", running="rpm > 500")).lives
    assert [(life.engine, life.cycles[-1], life.outcome) for life in lives] == [
        ("017", 8, "failed"),
        ("017", 12, "running"),
    ]
    assert lives[1].values[-1].tolist() == [rows[-1][name] for name in bundle.spec.channels]


def test_an_export_of_the_first_release_is_in_order_of_cycle(read):
    """Its times may be those of arrival, and nothing in it says so."""
    history = read(
        "engine,life,life_origin,cycle,time,flow,outcome,event,replaced_sensor\n"
        "A,3,restart,1,2027-01-05T09:30:00.000Z,0.1,failed,,\n"
        "A,3,restart,2,2027-01-05T09:50:00.000Z,0.2,failed,,\n"
        "A,3,restart,900,2027-01-05T09:40:00.000Z,0.3,failed,,\n"
        "A,3,restart,901,2027-01-05T09:41:00.000Z,0.4,failed,,\n"
        "A,3,restart,902,2027-01-05T09:42:00.000Z,0.5,failed,,\n"
        "A,3,restart,904,,,failed,failure,\n"
        "A,4,event,1,2027-01-05T10:00:00.000Z,0.6,running,,\n"
    )
    assert [(x.number, x.origin.value, x.cycles.tolist(), x.failure_cycle) for x in history.lives] == [
        (3, "restart", [1, 2, 900, 901, 902], 904),
        (4, "event", [1], None),
    ]
