"""The manual's commands, on public equipment's files as they are."""

import shlex
from collections import Counter
from pathlib import Path

import polars as pl
import pytest

from ruld.tables import read_history
from tests.support.manual import examples
from tests.support.tables import layout_of

COMMANDS = {
    shlex.split(line)[2]: shlex.split(line)[3:-2] for line in examples("docs/tables.md", "sh")[0].splitlines()
}
MACHINES = "machines/PdM_telemetry.csv"


@pytest.fixture(autouse=True)
def in_equipment(shared, monkeypatch):
    if not (shared / "equipment").is_dir():
        pytest.skip("equipment/ is not beside CMAPSS_DIR")
    monkeypatch.chdir(shared / "equipment")


@pytest.mark.parametrize(
    ("table", "engines", "outcomes", "channels", "no_features"),
    [
        ("filters", 100, {"failed": 100}, 7, {"Messpunkt", "Zeit", "RUL"}),
        ("cells", 121, {"failed": 91, "running": 30}, 17, set()),
        ("even-cells", 14, {"failed": 14}, 7, {"column 1", "Total time (s)", "RUL"}),
        ("bearings.csv", 17, {"failed": 17}, 19, set()),
        ("milling.csv", 16, {"failed": 16}, 9, {"column 1", "VB", "time"}),
        ("drives.parquet", 11_984, {"failed": 495, "running": 11_489}, 7, {"outcome"}),
        (MACHINES, 20, {"failed": 15, "preventive": 18, "running": 20}, 4, {"datetime"}),
    ],
)
def test_each_set_in_one_command(table, engines, outcomes, channels, no_features):
    history = read_history(table, layout_of(*COMMANDS[table]))
    assert len({life.engine for life in history.lives}) == engines
    assert Counter(life.outcome for life in history.lives) == outcomes
    assert (len(history.channels), set(history.ignored)) == (channels, no_features)


def test_a_cell_fails_where_its_capacity_first_falls_to_the_limit():
    files = [Path("cells") / folder / "CY25-05_1-#1.csv" for folder in ("NCA", "NCM")]
    lives = read_history(files, layout_of(*COMMANDS["cells"])).lives
    assert [life.engine for life in lives] == ["NCA-CY25-05_1-#1", "NCM-CY25-05_1-#1"]
    for file, life in zip(files, lives, strict=True):
        spent = (pl.read_csv(file)["capacity"] <= 2.8).arg_true()
        assert life.failure_cycle == (spent + 1).min()
    assert {life.outcome for life in lives} == {"failed", "running"}


@pytest.mark.parametrize("component", ["comp1", "comp4", None])
def test_each_listed_failure_ends_a_life_at_its_hour(component):
    lists = ["--failures", "machines/PdM_failures.csv", "--overhauls", "machines/PdM_maint.csv"]
    history = read_history(MACHINES, layout_of(*lists, *(["--component", component] if component else [])))
    listed = pl.read_csv(lists[1], try_parse_dates=True)
    listed = listed.filter(failure=component) if component else listed
    expected = set(zip(listed["machineID"].cast(str), listed["datetime"].dt.epoch("s"), strict=True))
    failed = [life for life in history.lives if life.outcome == "failed"]
    assert {(life.engine, life.times[life.cycles == life.failure_cycle][0]) for life in failed} == expected
