"""Lists of failures and overhauls, and folders with a file for each engine."""

import gzip

import click
import numpy as np
import polars as pl
import pytest

from ruld.errors import UserError
from ruld.tables import read_history, read_moment, read_periods
from tests.support.tables import advised, layout_of

JANUARY_1 = 1798761600
# Two engines, with a reading every 6 hours from 1 to 10 January 2027.
FLEET = pl.DataFrame(
    {
        "engine": np.repeat(["017", "B"], 40),
        "cycle": np.tile(np.arange(1, 41), 2),
        "time": np.tile(JANUARY_1 + 6 * 3600 * np.arange(40), 2),
        "flow": np.random.default_rng(0).normal(size=80),
    }
)
UNTOUCHED = ("B", 40, "running")
FAILED_AT_18 = [("017", 18, "failed"), ("017", 40, "running"), UNTOUCHED]


@pytest.fixture
def lives(tmp_path):
    def lives(failures, *options, overhauls=None, fleet=FLEET):
        for name, content in (("failures", failures), ("overhauls", overhauls)):
            if content is not None:
                (tmp_path / f"{name}.csv").write_text(content)
                options += (f"--{name}", tmp_path / f"{name}.csv")
        history = read_history(fleet, layout_of(*options))
        return [(life.engine, life.counters[-1], life.outcome) for life in history.lives]

    return lives


@pytest.mark.parametrize(
    "content",
    [
        "engine,time\n017,2027-01-05T08:00:00Z\n",
        "engine,cycle\n017,18\n",
        "engine,date\n017,46392.34\n",
        "pump;failure_cycle\n17;18\n",
        "Asset ID\tFailed on\tCost\n017\t05.01.2027 08:00\t1.200,50\nTotal\t\t1.200,50\n",
        "Failures in 2027\n\nUnit,Date,Time,Cause\n017,2027-01-05,08:00,seal\n017,2027-01-05,08:00,bearing\n",
        f"engine,ts\n017,{(JANUARY_1 + 104 * 3600) * 10**9}\n",
        "Pumpe,Wann,Bemerkung\n017,2027-01-05 08:00,Lager der Pumpe defekt\n",
        '[{"engine": "017", "time": "2027-01-05T09:00+01:00"}]',
    ],
)
def test_a_failure_splits_its_engines_rows(lives, content):
    assert lives(content) == FAILED_AT_18


@pytest.mark.parametrize(
    ("name", "failed", "other"),
    [
        ("mode", "CM", "PM"),
        ("failed", "1", "0"),
        ("type", "Breakdown", "Inspection"),
        ("種別", "故障", "点検"),
        ("x", "X", ""),
    ],
)
def test_a_column_of_kinds_is_asked_about(lives, name, failed, other):
    content = f"engine,date,{name}\n017,2027-01-05 08:00,{failed}\nB,2027-01-07 18:00,{other}\n"
    with pytest.raises(UserError, match=f"'{name}' holds.*--failures-where"):
        lives(content)
    assert lives(content, "--failures-where", f"{name} == {failed}") == FAILED_AT_18
    assert [outcome for *_, outcome in lives(content, "--failures-where", "all")].count("failed") == 2
    with pytest.raises(UserError, match="no row meets"):
        lives(content, "--failures-where", f"{name} == typo")


def test_remarks_that_repeat_are_kinds(lives):
    rows = (f"B,2027-01-0{day},{word}\n" for day, word in enumerate(["Broke down", "Planned"] * 2, 2))
    with pytest.raises(UserError, match="some rows may be no failures"):
        lives("engine,date,remark\n" + "".join(rows))


def test_an_overhaul_for_a_failure_is_one_ending(lives):
    overhauls = "engine,time\n017,2026-06-01 08:00\n017,2027-01-05 11:00\nB,2027-01-03 01:00\n"
    found = lives("engine,time\n017,2027-01-05 08:00\n", overhauls=overhauls)
    assert found == [*FAILED_AT_18[:2], ("B", 9, "preventive"), UNTOUCHED]
    assert [outcome for *_, outcome in lives(None, overhauls=overhauls)] == ["preventive", None] * 2


def test_a_date_means_the_days_stop_or_else_its_end(lives):
    content = "engine,date\n017,2027-01-05\n"
    assert lives(content)[0] == ("017", 20, "failed")
    assert lives(content, fleet=FLEET.filter(~pl.col("cycle").is_between(19, 19)))[0] == FAILED_AT_18[0]
    restarted = FLEET.with_columns((pl.col("cycle") - 1) % 18 + 1).head(30)
    assert lives(content, fleet=restarted) == [FAILED_AT_18[0], ("017", 12, "running")]
    assert lives("engine,date\n017,2027-01-10\n") == [("017", 40, "failed"), UNTOUCHED]


def test_failures_that_end_no_life_are_named(lives, caplog):
    content = "engine,date\n017,2026-01-05\n017,2027-06-01\nC,2027-01-05\nB,2027-01-11\n"
    assert lives(content) == [("017", 40, "running"), ("B", 40, "failed")]
    assert "no engine 'C'" in caplog.text
    assert "left out: row 2, 3" in caplog.text


def test_cycles_in_a_list_fit_a_counter_that_restarts(lives):
    fleet = FLEET.head(40).with_columns((pl.col("cycle") - 1) % 15 + 1)
    ends = [("017", 15, "failed"), ("017", 15, "failed")]
    assert lives("engine,cycle\n017,15\n017,15\n", fleet=fleet) == [*ends, ("017", 10, "running")]
    assert lives("engine,cycle\n017,15\n017,15\n017,10\n", fleet=fleet) == [*ends, ("017", 10, "failed")]
    assert lives("engine,cycle\n017,15\n017,15\n", fleet=fleet.head(30)) == ends


def test_an_empty_list_says_that_none_failed(lives):
    assert lives("engine,date\n") == [("017", 40, "running"), UNTOUCHED]


def test_one_components_entries(lives):
    failures = "engine,cycle,mode\n017,18,Seal\nB,30,bearing\n"
    assert (
        lives(failures, "--component", "seal", overhauls="engine,cycle,part\nB,9,bearing\n") == FAILED_AT_18
    )
    assert lives(failures, "--component", "seal", overhauls="engine,cycle\nB,9\n")[2] == (
        "B",
        9,
        "preventive",
    )
    with pytest.raises(UserError, match=r"no component 'shaft'. It has 'Seal', 'bearing'"):
        lives(failures, "--component", "shaft")


def test_of_two_dates_the_user_chooses(lives):
    content = "engine,opened,closed\n017,2027-01-05 08:00,2027-01-09 08:00\n"
    with pytest.raises(UserError, match="could each be the time") as refusal:
        lives(content)
    assert lives(content, *advised(refusal)[0]) == FAILED_AT_18


@pytest.mark.parametrize(
    ("content", "fleet", "message"),
    [
        ("engine,date\nP-17,2027-01-05\n", FLEET, "the table has none of them"),
        ("engine,date\n017,05/01/2027\n", FLEET, "--date-order"),
        ("engine,date\nB,2027-01-05\n017,\n", FLEET, "row 3: engine '017' has no time or cycle"),
        ("engine,time\n017,46392.34\n", FLEET, "--rename 'time=date'"),
        ("engine,cause\n017,seal\n", FLEET, "a time or cycle column"),
        ("engine,date\n017,2027-01-05\n", FLEET.drop("time"), "have none"),
    ],
)
def test_a_failure_never_vanishes(lives, content, fleet, message):
    with pytest.raises(UserError, match=message):
        lives(content, fleet=fleet)


def test_a_folder_with_a_file_for_each_engine(tmp_path):
    files = {
        "north/p1.csv": "n,flow,RUL\n" + "".join(f"{n + 7},{n * 0.3},{24 - n}\n" for n in range(25)),
        "south/p1.csv": "n,flow,RUL\n1,0.5,\n2,,\n3,0.7,\n",
        "south/p2.csv.gz": "cycle,flow,RUL\n5,0.5,\n7,0.6,\n",
        "README.txt": "Three pumps",
        ".old/p3.csv": "",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(gzip.compress(content.encode()) if "gz" in name else content.encode())
    with pytest.raises(UserError, match="--file-per-engine"):
        read_history(tmp_path, layout_of())
    history = read_history(tmp_path, layout_of("--file-per-engine"))
    assert history.channels == ("flow",)
    assert [(life.engine, life.cycles[-1], life.outcome) for life in history.lives] == [
        ("north-p1", 25, "failed"),
        ("south-p1", 3, "running"),
        ("p2", 7, "running"),
    ]


def test_a_date_that_was_taken_for_a_cycle_ends_no_life(lives, caplog):
    assert lives("engine,cycle\n017,46392\n") == [("017", 40, "running"), UNTOUCHED]
    assert "left out: row 2" in caplog.text


def test_periods_and_moments_are_in_the_layouts_zone(tmp_path):
    layout, midnight = layout_of("--timezone", "Europe/Berlin"), JANUARY_1 - 3600
    (path := tmp_path / "periods.csv").write_text("Pumpe;von;bis\n17;01.01.2027;02.01.2027\nB;01.01.2027;\n")
    assert read_periods(path, layout, ["017", "B"]) == [
        ("017", midnight, midnight + 2 * 86400),
        ("B", midnight, np.inf),
    ]
    assert read_moment("2027-01-01", layout) == midnight
    with pytest.raises(UserError, match="is not a time"):
        read_moment("soon", layout)


def test_one_kind_of_order_for_each_engine_and_a_misspelt_value(lives):
    content = "engine,date,Art\n017,2027-01-05 08:00,PM01\nB,2027-01-07 18:00,PM02\n"
    with pytest.raises(UserError, match="some rows may be no failures"):
        lives(content)
    with pytest.raises(UserError, match="a value that is not there"):
        lives(content, "--failures-where", "Art != PM2")
    assert lives(content, "--failures-where", "Art != PM02") == FAILED_AT_18


@pytest.mark.parametrize(
    ("real", "planned", "condition"),
    [
        ("CM-100{}", "PM-100{}", "extra == CM*"),
        ("CM-100{}", "PM-100{}", "extra != pm-*"),
        ("", "PM100{}", 'extra == ""'),
        ("", "Work order {} was cancelled by the planner", "extra != Work*"),
    ],
)
def test_kinds_that_only_the_form_of_a_cell_shows(lives, real, planned, condition):
    rows = [("017", 18, real), ("017", 25, planned), ("B", 9, planned), ("B", 30, real)]
    content = "engine,cycle,extra\n" + "".join(f"{e},{c},{x.format(n)}\n" for n, (e, c, x) in enumerate(rows))
    with pytest.raises(UserError, match="some rows may be no failures"):
        lives(content)
    found = lives(content, "--failures-where", condition)
    assert found == [*FAILED_AT_18[:2], ("B", 30, "failed"), UNTOUCHED]


def test_a_second_list_is_never_lost(lives, tmp_path):
    (second := tmp_path / "more.csv").write_text("engine,time\nB,2027-01-05T08:00:00Z\n")
    with pytest.raises(click.BadParameter, match="give it once"):
        lives("engine,cycle\n017,18\n", "--failures", second)
    with pytest.raises(UserError, match="If it is a second list"):
        lives("engine,cycle\n017,18\n", fleet=[FLEET, second])
