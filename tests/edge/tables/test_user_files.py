"""C-MAPSS as people really saved it, held against NASA's own files."""

import numpy as np
import polars as pl
import pytest

from ruld.domain.channels import NASA_SENSORS, NASA_SETTINGS
from ruld.errors import UserError
from ruld.tables import Layout, read_history
from tests.support.tables import parse, run

UNSAID, FAILED = [(None, None)] * 2, [("failed", 192), ("failed", 287)]


@pytest.fixture(scope="module")
def originals(cmapss, tmp_path_factory):
    found = {}
    for part in ("train", "test"):
        lines = (cmapss / f"{part}_FD001.txt").read_text().splitlines(keepends=True)
        path = tmp_path_factory.mktemp("nasa") / "two.txt"
        path.write_text("".join(line for line in lines if line[:2] in ("1 ", "2 ")))
        found[part] = np.loadtxt(path), run("predict", path)
    return found


@pytest.mark.parametrize(
    ("name", "part", "outcomes"),
    [
        ("semicolon_decimal_comma", "train", FAILED),
        ("semicolon_no_header", "train", UNSAID),
        ("float_ids_rul", "train", FAILED),
        ("nasa_symbols_excel", "train", UNSAID),
        ("r_quoted_event", "train", FAILED),
        ("bom_spaces_in_names", "train", UNSAID),
        ("unit_number_op_setting", "train", UNSAID),
        ("pandas_index_rul", "test", [("running", 143), ("running", 147)]),
    ],
)
def test_the_same_as_nasas_file(shared, originals, name, part, outcomes):
    path, (numbers, estimates) = shared / "user-files" / f"{name}.csv", originals[part]
    assert run("predict", path) == estimates
    lives = read_history([path], Layout()).lives
    np.testing.assert_allclose(np.vstack([life.values for life in lives]), numbers[:, 2:], rtol=1e-15)
    assert [(life.outcome, life.failure_cycle) for life in lives] == outcomes


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("sensor1_to_24", "shifted by 3"),
        ("chinese_gbk", "not UTF-8.*--encoding"),
        ("no_cycle_column", "no cycle column"),
    ],
)
def test_refused_with_the_cause(shared, name, message):
    path = shared / "user-files" / f"{name}.csv"
    with pytest.raises(UserError, match=message):
        run("predict", path)
    with pytest.raises(UserError, match=message):
        read_history([path], Layout())


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("name", ["train_FD001.txt", "train_FD004.txt"])
@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([f"Sensor{number}" for number in range(1, 25)], "shifted by 3"),
        (["op0", "op1", "op2", *NASA_SENSORS], "shifted by 1"),
        ([*NASA_SETTINGS, *(f"s{number}" for number in range(21))], "shifted by 1"),
        (["a", "b", "c", *NASA_SENSORS], "operating settings"),
    ],
)
def test_nasas_values_under_wrong_names_are_refused(cmapss, bundle, name, names, message, order):
    rows = np.loadtxt(cmapss / name, max_rows=100)
    table = pl.DataFrame(rows, ["engine", "cycle", *names])
    are_settings_found = names[0] == "a" and order == 1  # by a model, and only in NASA's order
    for spec in (None,) if are_settings_found else (None, bundle.spec):
        with pytest.raises(UserError, match=message):
            read_history(table.select(table.columns[::order]), Layout(), spec)


def test_a_model_finds_nasas_settings_before_its_sensors(shared, caplog):
    arguments = ("predict", shared / "user-files" / "no_cycle_column.csv", "--every", "row")
    renames = [f"--rename=Parameter{number}=setting_{number}" for number in (1, 2, 3)]
    assert run(*arguments) == run(*arguments, *renames)
    assert "'Parameter3' are read as 'setting_1'" in caplog.text


def test_nasas_values_under_unknown_names_fit_only_a_new_model(cmapss, bundle):
    names = tuple(f"tag{number}" for number in range(24))
    table = pl.DataFrame(np.loadtxt(cmapss / "train_FD001.txt", max_rows=100), ["engine", "cycle", *names])
    assert read_history(table, Layout()).channels == names
    with pytest.raises(UserError, match="none of the sensors"):
        read_history(table, Layout(), bundle.spec)


def test_absent_settings_are_flagged_and_named(shared, caplog):
    rows = parse(run("predict", shared / "user-files" / "dropped_sensors.csv"))
    assert len(rows) == 80
    assert all(row["rul"] and "missing:setting_1|missing:setting_2" in row["flags"] for row in rows)
    assert "'setting_1', 'setting_2'" in caplog.text


def test_the_options_that_the_messages_name_do_read_the_file(shared, originals):
    names = {
        "单元序号": "engine",
        "时间": "cycle",
        "飞行高度": "altitude",
        "马赫数": "mach",
        "油门杆角度": "TRA",
    }
    renames = [f"--rename={old}={new}" for old, new in names.items()]
    path = shared / "user-files" / "chinese_gbk.csv"
    assert run("predict", path, "--encoding", "gbk", *renames) == originals["test"][1]


def test_battery_cells(shared):
    history = read_history([shared / "batteries" / "cells.csv"], Layout())
    assert history.channels == ("IR", "QC", "QD", "Tavg", "Tmin", "Tmax", "chargetime")
    assert [life.outcome for life in history.lives] == ["failed"] * 47
    assert (history.lives[0].failure_cycle, history.lives[0].cycles[-1]) == (300, 326)


def test_six_regimes_in_whole_numbers_raise_no_doubt(cmapss, caplog):
    assert len(read_history(cmapss / "train_FD002.txt", Layout()).lives) == 260
    assert not caplog.text
