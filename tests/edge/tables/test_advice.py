"""A refusal's advice is followed through the command line, with no other file to give an option a use."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from ruld.errors import UserError
from tests.support.tables import advised, imported, lives, run, saved

DAYS = pl.datetime_range(pl.datetime(2025, 10, 1, 12), pl.datetime(2025, 10, 28, 12), "1d", eager=True)
HOURS = pl.datetime_range(pl.datetime(2025, 10, 1), pl.datetime(2025, 10, 5), "1h", eager=True)
ROWS, DAILY = ("--every", "row"), ("--every", "1d")


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pump(times, form="%F %T", level=60.0):
    heat = np.random.default_rng(int(level)).normal(level, 0.5, len(times)).round(3)
    return pl.DataFrame({"engine": "P1", "time": times.dt.strftime(form), "heat": heat})


def inspected(*arguments):
    return json.loads(run("inspect", *arguments, "--json"))


def advice(*arguments):
    with pytest.raises(UserError) as refusal:
        run("import", *arguments, "--state-dir", "refused")
    return {flag: (flag, value) for flag, value in advised(refusal)}


def heats(rows):
    return [float(row["heat"]) for row in rows]


@pytest.mark.parametrize(
    ("form", "zone", "hour"),
    [("%F %T CET", "Europe/Berlin", 11), ("%a %b %d %T EST %Y", "America/New_York", 17)],
)
def test_a_zones_name(form, zone, hour):
    with pytest.raises(UserError, match="--timezone"):
        inspected(name := saved(pump(DAYS, form)), *ROWS)
    assert imported(name, *ROWS, "--timezone", zone)[0]["time"].startswith(f"2025-10-01T{hour}")


@pytest.mark.parametrize(
    ("form", "true", "false"),
    [
        ("%d.%m.%Y %R", ("--date-order", "dmy"), ("--date-order", "mdy")),
        ("%d %b %Y %R", ("--date-order", "dmy"), ("--date-order", "ymd")),
        ("%F %T", ("--date-order", "ymd"), ("--date-order", "dmy")),
        ("%FT%T+02:00", ("--timezone", "Europe/Berlin"), ("--timezone", "Asia/Tokyo")),
        ("%FT%TZ", ("--timezone", "UTC"), ("--timezone", "Europe/Berlin")),
        ("%F %T", ("--encoding", "cp1252"), ("--encoding", "utf-16")),
        ("%F %T", ("--encoding", "utf-8-sig"), ("--encoding", "utf-32")),
        ("%F %T", ("--missing", "NaN"), ("--missing", "65535")),
    ],
)
def test_an_option_may_confirm_how_a_file_is_written(form, true, false):
    name = saved(pump(DAYS, form))
    assert inspected(name, *ROWS, *true) == inspected(name, *ROWS)
    with pytest.raises(UserError, match=f"{false[0]} has no effect"):
        inspected(name, *ROWS, *false)


@pytest.mark.parametrize("name", ["status", "Status", "label", "fault", "Gültig"])
@pytest.mark.parametrize(("good", "bad", "count"), [("Ja", "Gestört", 5), (0, 2, 5), (1, 0, 1)])
def test_no_name_hides_a_column_that_goes_with_odd_values(name, good, bad, count):
    is_bad = pl.int_range(pl.len()).is_between(30, 29 + count)
    grade = pl.when(is_bad).then(pl.lit(bad)).otherwise(pl.lit(good)).alias(name)
    saved(pump(HOURS).with_columns(grade, heat=pl.when(is_bad).then(0).otherwise("heat")))
    found = advice("a.csv", *DAILY)
    rows = imported("a.csv", *DAILY, *found["--quality-column"], *found["--good-quality"])
    assert heats(rows) == pytest.approx([60] * 4, abs=0.5)


@pytest.mark.parametrize("overlap", [3, 20])
def test_overlapping_exports_that_round_differently(overlap):
    table = pump(DAYS)
    later = table.tail(4 + overlap).with_columns(pl.col("heat").round(1))
    report = inspected(saved(table.head(24)), saved(later, "b.csv"), *ROWS)
    assert (report["cycles"], len(report["lives"])) == (28, 1)


def test_rows_of_one_time_with_other_values():
    table = pump(DAYS)
    earlier, later = table.head(24), table.tail(6).with_columns(pl.col("heat") + 2)
    for names in ([saved(earlier), saved(later, "b.csv")], [saved(pl.concat([earlier, later]), "c.csv")]):
        assert inspected(*names, *ROWS, *advice(*names, *ROWS)["--trust"])["cycles"] == 30


@pytest.mark.parametrize("count", [2, 12])
def test_machines_with_numbers_for_ids(count):
    rng = np.random.default_rng(count)
    seconds = np.sort(rng.integers(0, 4 * 86400, 100 * count))
    table = pump(pl.Series(seconds * 10**6).cast(pl.Datetime) + (HOURS[0] - HOURS[0].replace(1970, 1, 1)))
    table = table.drop("engine").with_columns(Pumpe=101 + rng.integers(0, count, len(table)))
    found = advice(saved(table), *DAILY, "--file-per-engine")
    assert len(inspected("a.csv", *DAILY, *found["--engine-column"])["engines"]) == count


def test_whole_numbers_that_flicker_are_a_measurement():
    table = pump(HOURS).with_columns(rpm=1450 + np.random.default_rng(0).integers(0, 2, len(HOURS)))
    assert inspected(saved(table), *DAILY)["channels"] == ["heat", "rpm"]


def test_a_machine_that_mostly_stands_still():
    runs = pl.Series(HOURS).dt.hour().is_between(6, 13)
    state = pl.when(runs).then(pl.lit("EIN")).otherwise(pl.lit("AUS"))
    saved(pump(HOURS).with_columns(Betrieb=state, heat=pl.col("heat") / pl.when(runs).then(1).otherwise(9)))
    rows = imported("a.csv", *advice("a.csv", *DAILY)["--running"])
    assert heats(rows) == pytest.approx([60] * 4, abs=0.5)


@pytest.mark.parametrize(("form", "wrong", "right"), [("%y/%m/%d", "dmy", "ymd"), ("%d/%m/%y", "ymd", "dmy")])
def test_days_that_would_be_years(form, wrong, right):
    with pytest.raises(UserError, match=f"whole years.*--date-order {right}"):
        inspected(name := saved(pump(DAYS, form)), *ROWS, "--date-order", wrong)
    assert inspected(name, *ROWS, "--date-order", right)["end"].startswith("2025-10-28")


@pytest.mark.parametrize("options", [(), ("--all-failed",)])
def test_a_countdown_under_an_unknown_name(options):
    with pytest.raises(UserError) as refusal:
        inspected(name := saved(lives()), *options)
    report = inspected(name, *options, *advised(refusal)[0])
    assert [life["failure_cycle"] for life in report["lives"]] == [31, 36, 42, 47, 55, 60]
    assert report["channels"] == ["heat"]


@pytest.mark.parametrize("options", [DAILY, (*DAILY, "--time-column", "Zeit")])
def test_a_spreadsheets_numbers_for_dates(options):
    name = saved(pump(HOURS).drop("time").with_columns(Zeit=45931 + np.arange(len(HOURS)) / 24))
    found = advice(name, *options)
    assert "--ignore" not in found
    assert [row["time"][:10] for row in imported(name, *options, *found["--rename"])][-1] == "2025-10-04"


def test_doing_without_times_is_offered_only_where_it_works():
    name = saved(pump(DAYS, "%y/%m/%d"))
    Path("f.csv").write_text("engine,date\nP1,2025-10-20\n")
    assert not advice(name, *DAILY) | advice(name, *ROWS, "--failures", "f.csv")
    assert len(imported(name, *ROWS, *advice(name, *ROWS)["--ignore"])) == 28


@pytest.mark.parametrize(
    ("entries", "doubt"),
    [
        ("engine,date\nP1,2025-10-10\n\nWartungen\nengine,date\nP1,2025-10-20\n", "'Wartungen' may begin"),
        ("engine,date,Art\nP1,2025-10-10,Preventive\nP1,2025-10-20,Preventive\n", "may be no failures"),
    ],
)
def test_planned_work_in_a_list_of_failures(entries, doubt):
    Path("f.csv").write_text(entries)
    options = (saved(pump(DAYS)), *ROWS, "--failures", "f.csv")
    with pytest.raises(UserError, match=doubt) as refusal:
        inspected(*options)
    assert len(inspected(*options, *advised(refusal)[0])["lives"]) == 3


def test_a_word_in_every_entry_is_shown():
    Path("f.csv").write_text("engine,date,Art\nP1,2025-10-10,Wartung\n")
    assert "'Art' holds 'Wartung'" in run("inspect", saved(pump(DAYS)), *ROWS, "--failures", "f.csv")
