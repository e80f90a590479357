"""`ruld inspect`, saved layouts, and the layout that a bundle remembers."""

import json
import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from ruld.cli import ruld
from ruld.errors import UserError
from ruld.model.bundle import load_bundle
from ruld.tables import Layout, read_history
from tests.support.tables import layout_of, life_rows, parse, run, write_csv

HOURS = 24 * 40 + 3
TAGS = ("--tag-column", "Stelle", "--value-column", "Messwert", "--quality-column", "Güte")
READING = ("--engine-column", "Anlage", *TAGS, "--good-quality", "gut", "--timezone", "Europe/Berlin")
OPTIONS = (*READING, "--every", "6h", "--encoding", "cp1252")
LISTED = ("--failures", "orders.csv", "--failures-where", "Art == Störung")


@pytest.fixture(autouse=True)
def plant(tmp_path, monkeypatch):
    """Hourly from midnight UTC on 1 January 2027, in local time. P1 fails at midnight UTC on the 21st."""
    monkeypatch.chdir(tmp_path)
    rng, hours = np.random.default_rng(0), pl.int_range(HOURS)
    table = pl.concat(
        pl.select(
            Zeit=pl.from_epoch(1798761600 + 3600 * (hours + 1)).dt.to_string("%d.%m.%Y %H:%M"),
            Anlage=pl.lit(engine),
            Stelle=pl.lit(tag),
            Messwert=pl.Series(rng.normal(level, level / 50, HOURS)).round(2) * (hours != 7),
            Güte=pl.when(hours == 7).then(pl.lit("schlecht")).otherwise(pl.lit("gut")),
        )
        for engine in ("P1", "P2")
        for tag, level in (("Druck", 4), ("Wärme", 60))
    )
    (tmp_path / "plant.csv").write_text(table.write_csv(separator=";", decimal_comma=True), "cp1252")
    (tmp_path / "orders.csv").write_text(
        "Anlage,Wann,Art\nP1,21.01.2027 01:00,Störung\nP2,15.01.2027 01:00,Wartung\n", "utf-8"
    )


def test_every_column_row_and_life_is_accounted_for():
    found = json.loads(run("inspect", "plant.csv", *OPTIONS, *LISTED, "--json"))
    assert {each["name"]: each["role"] for each in found["columns"]} == {
        "Zeit": "time",
        "Anlage": "engine",
        "Stelle": "tag",
        "Messwert": "value",
        "Güte": "quality",
        "Druck": "measurement",
        "Wärme": "measurement",
    }
    assert (found["rows"]["read"], found["rows"]["kept"]) == (4 * HOURS, 4 * 24 * 40)
    assert (found["start"][:13], found["end"][:13]) == ("2027-01-01T05", "2027-02-09T23")
    assert [(life["engine"], life["cycles"], life["outcome"]) for life in found["lives"]] == [
        ("P1", 80, "failed"),
        ("P1", 80, "running"),
        ("P2", 160, "running"),
    ]
    assert "4 rows are not good" in found["doubts"][0]
    text = run("inspect", "plant.csv", *OPTIONS, *LISTED)
    assert "failed at cycle 80" in text and "1 of the 2 rows of orders.csv" in text


def test_a_refusal_still_shows_the_columns():
    result = CliRunner().invoke(ruld, ["inspect", "plant.csv", "--encoding", "cp1252", "--json"])
    found = json.loads(result.stdout)
    assert result.exit_code and "--engine-column" in found["refusal"] and len(found["columns"]) == 5


def test_a_saved_layout_stands_for_its_options_from_any_folder(tmp_path):
    direct = run("inspect", "plant.csv", *OPTIONS, *LISTED, "--save", "layout.toml", "--json")
    (tmp_path / "other").mkdir()
    os.chdir("other")
    saved = run("inspect", "../plant.csv", "--layout", "../layout.toml", "--json")
    assert json.loads(saved)["lives"] == json.loads(direct)["lives"]
    assert read_history("../plant.csv", layout_of("--layout", "../layout.toml", "--every", "1d")).rows == 80
    with pytest.raises(UserError, match="exists and is not a layout"):
        run("inspect", "../plant.csv", "--layout", "../layout.toml", "--save", "../orders.csv")


def test_a_bundle_remembers_its_layout_for_tables_and_their_lists():
    trained = CliRunner().invoke(ruld, ["train", "plant.csv", *OPTIONS, "--none-failed", "--out", "model"])
    assert trained.exit_code == 0 and "quality: 'Güte'" in trained.stderr
    estimates = parse(run("predict", "plant.csv", "--model", "model"))
    assert (len(estimates), estimates[0]["time"][:13]) == (320, "2027-01-01T05")
    assert estimates == parse(run("predict", "plant.csv", "--model", "model", *OPTIONS))
    # An hour's error would put this failure after the next cycle's last sample.
    Path("late.csv").write_text("Anlage,Wann\nP1,21.01.2027 05:30\n")
    history = read_history("plant.csv", Layout(failures="late.csv"), load_bundle("model").spec)
    assert history.lives[0].failure_cycle == 80


@pytest.mark.parametrize(
    "option", [("--missing", "65535"), ("--sheet", "A"), ("--ignore", "x"), ("--rename", "x=y")]
)
def test_an_option_with_no_effect_is_an_error(option):
    with pytest.raises(UserError, match=option[0]):
        run("inspect", "plant.csv", *OPTIONS, *option)


@pytest.mark.parametrize("command", ["inspect", "train", "predict", "evaluate", "import", "replay"])
@pytest.mark.parametrize(
    "idle", [("--trust", "sensor_2"), ("--sheet", "A"), ("--attributes", "size"), ("--none-failed",)]
)
def test_every_command_refuses_an_idle_option(bundle, command, idle):
    write_csv(Path("a.csv"), life_rows(bundle.spec, 1, seed=1, outcome="failed"))
    more = {"train": ["--out", "model"], "import": ["--state-dir", "state"]}.get(command, [])
    result = CliRunner().invoke(ruld, [command, "a.csv", *more, *idle])
    assert result.exit_code and idle[0] in f"{result.output}{result.exception}"


@pytest.mark.parametrize("idle", [("--date-order", "dmy"), ("--encoding", "utf-16"), ("--trust", "flow")])
def test_a_clean_file_has_no_use_for(tmp_path, idle):
    rows = "".join(f"A,2027-01-0{day},{day},{day % 3}.5,1.{day % 2}\n" for day in range(1, 9))
    (tmp_path / "a.csv").write_text("engine,date,cycle,flow,label\n" + rows)
    assert CliRunner().invoke(ruld, ["inspect", "a.csv", "--trust", "label"]).exit_code == 0
    result = CliRunner().invoke(ruld, ["inspect", "a.csv", *idle])
    assert f"{idle[0]} has no effect" in f"{result.output}{result.exception}"


def test_an_option_may_serve_only_the_last_kind(tmp_path):
    pumps = (f"P1,{n},{n % 3}.5,{n % 2}.5,,\n" for n in range(1, 9))
    fans = (f"V1,{n},,,{n % 4}.5,{n % 5}.5\n" for n in range(1, 9))
    (tmp_path / "a.csv").write_text("engine,cycle,flow,heat,noise,label\n" + "".join([*pumps, *fans]))
    kinds = json.loads(run("inspect", "a.csv", "--trust", "label", "--json"))["kinds"]
    assert [kind["channels"] for kind in kinds.values()] == [["flow", "heat"], ["noise", "label"]]
    with pytest.raises(UserError, match="no check doubts 'flow'"):
        run("inspect", "a.csv", "--trust", "label,flow")
