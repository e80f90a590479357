"""The checks on a table's shape, under names that ruld does not know. Each refusal's advice is followed."""

import numpy as np
import polars as pl
import pytest

from ruld.errors import UserError
from ruld.tables import read_history
from ruld.tables.schema import mixtures
from tests.support.tables import advised, layout_of

START, HOUR, DAY, SCANS = 1798761600, 3600, 86400, 24 * 10 + 1
DAILY = ("--every", "1d")
SCAN = pl.int_range(SCANS)


def machine(late=0, **levels):
    """Ten days of hourly samples. A float is a measurement's level, and anything else is written as it is."""
    rng = np.random.default_rng(late)
    columns = {
        name: pl.Series(level * rng.normal(1, 0.02, SCANS)) if isinstance(level, float) else pl.lit(level)
        for name, level in levels.items()
    }
    return pl.select(time=START + late + HOUR * SCAN, engine=pl.lit("P1"), **columns)


def read(table, *options):
    return read_history(table, layout_of(*options))


def refusal(table, *options):
    """The options that it advises, by their flag."""
    with pytest.raises(UserError) as raised:
        read(table, *options)
    return {flag: (flag, value) for flag, value in advised(raised)}


def levels(history):
    values = np.vstack([life.values for life in history.lives])
    return dict(zip(history.channels, np.nanmean(values, axis=0).tolist(), strict=True))


@pytest.mark.parametrize("rule", [DAILY, ("--every", "row")])
@pytest.mark.parametrize("places", [("A", "B"), (1, 2)])
@pytest.mark.parametrize("late", [0, 60])
def test_two_places_at_nearly_one_level(rule, places, late):
    one, other = machine(0, x=60.0, y=3.0, ort=places[0]), machine(late + 1, x=66.0, y=3.0, ort=places[1])
    table = pl.concat([one, other.with_columns(pl.col("time") - 1)])
    advice = refusal(table, *rule)
    found = levels(read(table, *rule, *advice["--tag-column"]))
    assert [found[f"{place}_x"] for place in places] == pytest.approx([60, 66], rel=0.01)
    engines = read(table, *rule, *advice["--engine-column"]).by_engine()
    assert [*engines] == [f"P1-{place}" for place in places]


def test_a_tag_that_is_seldom_sent():
    table = pl.concat([machine(x=3.0, punto="a"), machine(60, x=4.0, punto="b").gather_every(12)])
    advice = refusal(table, *DAILY)
    history = read(table, *DAILY, *advice["--tag-column"], *advice["--value-column"])
    assert levels(history) == pytest.approx({"a": 3, "b": 4}, rel=0.02)


@pytest.mark.parametrize(("good", "bad"), [("god", "feil"), (0, 8)])
def test_a_quality_in_unknown_codes(good, bad):
    is_bad = SCAN.is_between(50, 60)
    table = machine(x=60.0, y=3.0).with_columns(
        pl.col("x", "y") * ~is_bad, flagg=pl.when(is_bad).then(pl.lit(bad)).otherwise(pl.lit(good))
    )
    advice = refusal(table, *DAILY)
    history = read(table, *DAILY, *advice["--quality-column"], *advice["--good-quality"])
    assert levels(history) == pytest.approx({"x": 60, "y": 3}, rel=0.01)
    assert levels(read(table, *DAILY, *advice["--ignore"]))["x"] < 58


def test_a_quality_for_each_sensor_is_named_one_by_one():
    table = machine(heat=60.0, flow=3.0)
    for name, start in (("heat", 50), ("flow", 100)):
        is_bad = SCAN.is_between(start, start + 10)
        table = table.with_columns(pl.col(name) * ~is_bad, (1 + 2 * is_bad).alias(f"{name}_güte"))
    options = DAILY
    for _ in range(2):
        advice = refusal(table, *options)
        options = (*DAILY, *advice["--quality-column"], *advice["--good-quality"])
    assert levels(read(table, *options)) == pytest.approx({"heat": 60, "flow": 3}, rel=0.01)


def test_qualities_that_stand_before_their_measurements():
    grades = pl.when(SCAN.is_between(50, 60)).then(pl.lit("Bad")).otherwise(pl.lit("Good"))
    table = machine(q1="Good", heat=60.0, q2="Good", flow=3.0)
    table = table.with_columns(q2=grades, flow=pl.col("flow") * (grades == "Good"))
    with pytest.raises(UserError, match="after its measurement"):
        read(table, *DAILY, "--quality-column", "q1,q2")
    history = read(table, *DAILY, "--rename", "q1=heat quality", "--rename", "q2=flow quality")
    assert levels(history) == pytest.approx({"heat": 60, "flow": 3}, rel=0.01)


def test_words_that_go_with_nothing_stop_nothing():
    crews, routes = pl.Series(["A", "B", "C"]).gather(np.arange(SCANS) // 8 % 3), (SCAN % 5).cast(str) + "x"
    assert read(machine(x=60.0).with_columns(crew=crews), *DAILY).channels == ("x",)
    flights = machine(x=60.0).with_columns(pl.col("time") // DAY * DAY, cycle=SCAN + 1, route=routes)
    assert read(flights).rows == SCANS


@pytest.mark.parametrize(("hours", "count"), [(1, 24), (8, 3), (24, 7)])
@pytest.mark.parametrize("suffix", [None, "x"])
def test_an_hour_a_shift_or_a_weekday_is_no_sensor(hours, count, suffix):
    turn = SCAN % count
    table = machine(x=60.0).with_columns(
        pl.col("x") + 20 * (turn == 1),
        time=START + hours * HOUR * SCAN,
        takt=turn.cast(str) + suffix if suffix else turn,
    )
    assert read(table, "--every", "row").rows == SCANS


@pytest.mark.parametrize("days", [-9000, -5, 15, 4000])
def test_one_stray_time_among_rows_in_order(days, caplog):
    history = read(machine(x=60.0).with_columns(pl.col("time") + (SCAN == 30) * days * DAY), *DAILY)
    assert history.lives[0].cycles.tolist() == list(range(1, 11))
    assert "are not believed: row 31" in caplog.text


def test_a_clock_that_was_reset_for_good():
    table = machine(x=60.0).with_columns(pl.col("time") - (SCAN > 150) * 9000 * DAY)
    with pytest.raises(UserError, match=r"row 152.*clock was reset") as raised:
        read(table, *DAILY)
    assert read(table, *DAILY, *advised(raised)[0]).rows > 8


def test_columns_whose_names_hold_their_engines():
    table = machine(**{"P1.x": 60.0, "P1.y": 3.0, "P2.x": 70.0, "P2.y": 4.0}).drop("engine")
    history = read(table, *DAILY, *refusal(table, *DAILY)["--tag-pattern"])
    assert (history.channels, [*history.by_engine()]) == (("x", "y"), ["P1", "P2"])
    assert history.lives[1].values.mean(axis=0) == pytest.approx([70, 4], rel=0.01)


def test_a_date_in_han_characters():
    table = machine(x=60.0).with_columns(pl.from_epoch("time").dt.to_string("%Y年%m月%d日 %H:%M"))
    assert read(table, "--every", "row").lives[0].times[1] == START + HOUR


@pytest.mark.parametrize("name", ["{}_2027-{:02}.csv", "{}/2027-{:02}.csv"])
def test_an_engines_file_for_each_period(tmp_path, name):
    for engine in ("T1", "T2"):
        for number, part in enumerate(machine(x=60.0).drop("engine").iter_slices(100), 1):
            (path := tmp_path / name.format(engine, number)).parent.mkdir(exist_ok=True)
            part.write_csv(path)
    with pytest.raises(UserError, match="it begins where") as raised:
        read(tmp_path, "--file-per-engine", *DAILY)
    history = read(tmp_path, "--file-per-engine", *DAILY, *advised(raised)[0])
    assert [(life.engine, len(life.cycles)) for life in history.lives] == [("T1", 10), ("T2", 10)]
    assert len(read(tmp_path, "--file-per-engine", *DAILY, *advised(raised)[1]).by_engine()) == 6


def test_a_file_of_several_engines_is_not_made_one():
    table = machine(x=60.0).with_columns(engine=pl.format("P{}", SCAN // 100))
    advice = refusal(table, "--file-per-engine", *DAILY)
    assert [*read(table, *DAILY, *advice["--engine-column"]).by_engine()] == ["P0", "P1", "P2"]


def test_a_mark_on_the_bad_rows_alone():
    is_bad = SCAN.is_between(50, 60)
    table = machine(x=60.0).with_columns(pl.col("x") * ~is_bad, fehler=pl.when(is_bad).then(pl.lit("X")))
    history = read(table, *DAILY, *refusal(table, *DAILY)["--quality-column"])
    assert levels(history) == pytest.approx({"x": 60}, rel=0.01)


def test_units_that_differ_between_engines_or_cells():
    other = machine(tag="p", value=400.0, yksikkö="kPa").with_columns(engine=pl.lit("P2"))
    table = pl.concat([machine(tag="p", value=4.0, yksikkö="bar"), other])
    assert read(table, *DAILY, *refusal(table, *DAILY)["--tag-column"]).channels == ("p_bar", "p_kPa")
    with pytest.raises(UserError, match=r"column 'p': '4.* bar' is not a number alone"):
        read(table.select("time", "engine", x="value", p=pl.format("{} {}", "value", "yksikkö")), *DAILY)


@pytest.mark.parametrize("form", ["%y%m%d", "%d%m%Y"])
def test_digits_that_are_a_date_in_another_form(form):
    table = machine(x=60.0).gather_every(24).rename({"time": "date"})
    with pytest.raises(UserError, match="2027-01-05T09:30:00Z"):
        read(table.with_columns(pl.from_epoch("date").dt.to_string(form)), *DAILY)


def test_unix_time_under_an_unknown_name(caplog):
    read(machine(x=60.0).rename({"time": "zeit"}), "--every", "row")
    assert "--time-column 'zeit'" in caplog.text


def test_files_at_the_same_times_are_joined_only_where_they_agree(caplog):
    table = machine(x=60.0, z=3.0)
    for parts in ([table, table.tail(200)], [table.drop("x"), table.drop("z")]):
        (life,) = read(parts, *DAILY).lives
        np.testing.assert_allclose(np.sort(life.values), np.sort(read(table, *DAILY).lives[0].values))
    assert "separate fleets" not in caplog.text
    assert len(read([table, machine(1, x=60.0, z=3.0)], *DAILY).lives) == 2
    assert "separate fleets" in caplog.text


def test_a_channel_that_is_renamed_between_files(caplog):
    table = machine(x=60.0)
    parts = [table.head(100), table.tail(-100).rename({"x": "w"})]
    assert read(parts, *DAILY).channels == ("x", "w") and "only some of the files" in caplog.text
    assert read(parts, *DAILY, "--rename", "w=x").channels == ("x",)


def test_a_counter_under_an_unknown_name():
    table = machine(x=60.0).with_columns(zyklus=SCAN // 20 + 1)
    assert read(table, *refusal(table)["--cycle-column"]).rows == 13


def test_tags_that_look_alike():
    table = pl.concat([machine(tag="T-1", value=60.0), machine(tag="t1", value=3.0)])
    with pytest.raises(UserError, match="'T-1', 't1' would be one channel") as raised:
        read(table, *DAILY)
    assert [*levels(read(table, *DAILY, *advised(raised)[0])).values()] == pytest.approx([60, 3], rel=0.01)


def test_a_mixture_is_found_far_into_a_long_file(monkeypatch):
    monkeypatch.setattr(mixtures, "PROBED_ROWS", 100)
    table = pl.concat([machine(x=60.0, ort="A"), machine(60, x=62.0, ort="B").tail(100)])
    assert "--tag-column" in refusal(table, *DAILY)


def test_a_list_names_engines_by_two_columns_as_its_table_does(tmp_path):
    table = pl.concat([machine(x=60.0, werk="N"), machine(x=66.0, werk="S")])
    (listed := tmp_path / "failures.csv").write_text("werk,engine,date\nS,P1,2027-01-04\n")
    lives = read(table, *DAILY, *refusal(table, *DAILY)["--engine-column"], "--failures", listed).lives
    assert [(life.engine, life.failure_cycle) for life in lives] == [
        ("P1-N", None),
        ("P1-S", 4),
        ("P1-S", None),
    ]


def test_a_pattern_may_not_merge_two_tags():
    table = pl.concat([machine(tag="K1.in.x", value=70.0), machine(1800, tag="K1.out.x", value=270.0)])
    with pytest.raises(UserError, match=r"'K1\.in\.x', 'K1\.out\.x' would be one channel"):
        read(table.drop("engine"), *DAILY, "--tag-pattern", r"(?P<engine>\w+)\.\w+\.(?P<tag>.+)")


def test_a_point_that_may_mark_thousands():
    table = pl.DataFrame({"engine": "A", "cycle": [1, 2, 3], "rpm": ["998", "1.000", "1.002"]})
    with pytest.raises(UserError, match="--decimal"):
        read(table)
    assert read(table, "--decimal", ",").lives[0].values[:, 0].tolist() == [998, 1000, 1002]
    with pytest.raises(UserError, match="--decimal has no effect"):
        read(table.with_columns(heat=pl.lit("60.72")), "--decimal", ",")


def test_a_counter_that_starts_anew_in_each_file():
    parts = [
        part.with_columns(cycle=pl.int_range(1, pl.len() + 1)) for part in machine(x=60.0).iter_slices(100)
    ]
    advice = refusal(parts)
    assert len(read(parts, *advice["--ignore"], *advice["--every"]).lives) == 1
    assert len(read(parts, *advice["--trust"]).lives) == 3


def test_a_code_under_which_one_sensor_is_dead():
    is_bad = SCAN % 12 == 0
    table = machine(x=60.0, z=3.0).with_columns(pl.col("x") * ~is_bad, stav=8 * is_bad)
    advice = refusal(table, *DAILY)
    history = read(table, *DAILY, *advice["--quality-column"], *advice["--good-quality"])
    assert levels(history) == pytest.approx({"x": 60, "z": 3}, rel=0.01)
    assert "stav" in read(table, *DAILY, *advice["--trust"]).channels


def test_days_and_months_that_changed_places():
    dates = pl.date_range(pl.date(2026, 1, 1), pl.date(2026, 3, 31), eager=True)
    written = [f"{day:%m/%d/%Y}" if day.day <= 12 else f"{day:%d/%m/%Y}" for day in dates]
    with pytest.raises(UserError, match="day and month change places"):
        read(machine(x=60.0).head(90).with_columns(time=pl.Series(written)), "--every", "row")


@pytest.mark.parametrize(
    ("offset", "zone", "hours"), [("+01:00", None, 1), ("-03:30", "America/St_Johns", -3.5)]
)
def test_an_offset_in_a_column_of_its_own(offset, zone, hours):
    table = machine(x=60.0, versatz=offset).with_columns(pl.from_epoch("time"))
    for given in (table, table.with_columns(versatz=pl.when(SCAN != 9).then("versatz"))):
        advice = refusal(given, "--every", "row").get("--timezone", ("--timezone", zone))
        assert read(given, "--every", "row", *advice).lives[0].times[0] == START - hours * HOUR


def test_an_offset_in_the_header():
    table = machine(x=60.0).with_columns(pl.from_epoch("time")).rename({"time": "Date Time, GMT-05:00"})
    history = read(table, "--every", "row", *refusal(table, "--every", "row")["--timezone"])
    assert history.lives[0].times[0] == START + 5 * HOUR


def test_words_on_the_last_rows_alone():
    ending = pl.when(SCAN == SCANS - 1).then(pl.col("word"))
    lives = [
        machine(x=60.0, word=w).with_columns(engine=pl.lit(w), word=ending) for w in ("kaputt", "Revision")
    ]
    table = pl.concat(lives).with_columns(cycle=pl.int_range(pl.len()).over("engine") + 1)
    advice = refusal(table, "--all-failed")
    history = read(table, "--fails-at", advice["--fails-at"][1].replace("VALUE", "kaputt"))
    assert {life.engine: life.outcome for life in history.lives} == {
        "kaputt": "failed",
        "Revision": "running",
    }
    assert len(read(table, "--all-failed", *advice["--ignore"]).lives) == 2


@pytest.mark.parametrize("marker", [850, -99])
def test_a_marker_that_is_no_known_pattern(marker):
    table = machine(x=40.0).with_columns(x=pl.when(SCAN % 40 == 7).then(marker).otherwise("x"))
    with pytest.raises(UserError, match="may stand for a missing value") as raised:
        read(table, *DAILY)
    assert levels(read(table, *DAILY, *advised(raised)[0])) == pytest.approx({"x": 40}, rel=0.01)


@pytest.mark.parametrize(
    ("cell", "count", "advice"),
    [("<1", 5, "limit, 1,"), (">100", 200, "limit, 100,"), ("4.02 bar", 5, "unit")],
)
def test_a_real_value_is_never_called_missing(cell, count, advice):
    table = machine(x=60.0, z=3.0).with_columns(x=pl.when(count > SCAN).then(pl.lit(cell)).otherwise("x"))
    with pytest.raises(UserError, match=advice) as raised:
        read(table, *DAILY)
    assert "--missing" not in str(raised.value)


def dated(first, last, form):
    days = pl.date_range(pl.lit(first).str.to_date(), pl.lit(last).str.to_date(), eager=True)
    return machine(x=60.0).head(len(days)).with_columns(time=days.dt.to_string(form))


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y"])
def test_a_file_that_does_not_show_its_order_of_dates_is_asked_about(form):
    unclear, clear = dated("2026-03-01", "2026-03-08", form), dated("2026-02-01", "2026-02-28", form)
    with pytest.raises(UserError, match="--date-order"):
        read([unclear, clear], *DAILY)
    history = read([unclear, clear], *DAILY, "--date-order", "dmy" if form[1] == "d" else "mdy")
    assert history.lives[0].cycles.tolist() == list(range(1, 37)) and history.account.rows == 36


def test_probes_that_are_read_in_turn_keep_the_last_day():
    table = pl.concat([machine(7, tag="a", value=60.0).head(72), machine(14, tag="b", value=3.0).head(72)])
    assert read(table, *DAILY).rows == 3
    assert read(table.filter(pl.col("time") < START + 71 * HOUR), *DAILY).rows == 2


def test_am_and_pm_in_a_column_of_their_own_and_a_total_in_any_language():
    time = pl.from_epoch("time").dt
    table = machine(x=60.0).select("engine", "x", t=time.to_string("%F %I:%M"), ap=time.to_string("%p"))
    total = pl.DataFrame({"engine": ["Mittelwert"], "x": [60.0]})
    (life,) = read(pl.concat([table, total], how="diagonal"), "--every", "row").lives
    assert life.times.tolist() == [START + HOUR * scan for scan in range(SCANS)]


@pytest.mark.parametrize("apart", [6.0, 100.0])
@pytest.mark.parametrize("count", [2, 3, 6])
def test_numbered_machines_that_share_one_clock(apart, count):
    number = pl.Series(np.random.default_rng(count).integers(count, size=SCANS))
    table = machine(x=60.0, y=3.0).with_columns(pl.col("x") + apart * number, aggregat=101 + number)
    history = read(table, "--every", "2d", *refusal(table, "--every", "2d")["--engine-column"])
    found = {name: np.mean(lives[0].values[:, 0]) for name, lives in history.by_engine().items()}
    assert found == pytest.approx({f"P1-{101 + n}": 60 + apart * n for n in range(count)}, abs=1)


@pytest.mark.parametrize("seed", range(10))
def test_whole_numbers_that_go_with_nothing_are_a_measurement(seed):
    starts = pl.Series(np.random.default_rng(seed).integers(3, size=SCANS))
    history = read(machine(seed, x=60.0, y=3.0).with_columns(starts=starts), *DAILY)
    assert history.channels == ("x", "y", "starts")


@pytest.mark.parametrize(
    ("times", "flag"), [(46_000 + SCAN / 24, "--rename"), (START + HOUR * SCAN, "--time-column")]
)
def test_times_as_numbers_with_the_newest_row_first(times, flag, caplog):
    table = pl.select(engine=pl.lit("P1"), zeitpunkt=times, x=(SCAN + 0.5) ** 2)
    rows = ("--every", "row")
    [life] = read(table.reverse(), *rows, *refusal(table.reverse(), *rows)[flag]).lives
    assert life.values.T.tolist() == [table["x"].to_list()]
    read(table, *rows)
    assert "'zeitpunkt' may hold times" in caplog.text


@pytest.mark.parametrize("ignored", [(), ("--ignore", "fecha")])
@pytest.mark.parametrize("form", ["%d. Mär %Y %H Uhr", "%Y-W%U", "%d-%b", "%Y. %m. %d. 오후 %I:%M", "KW %U"])
def test_dates_that_cannot_be_read_still_show_that_the_newest_row_is_first(form, ignored):
    dates = pl.from_epoch(START + DAY * SCAN).dt.strftime(form)
    table, options = machine(x=60.0).drop("time").with_columns(fecha=dates), ("--every", "row", *ignored)
    assert read(table, *options).lives[0].values[:, 0].tolist() == table["x"].to_list()
    advice = refusal(table.reverse(), *options)
    assert read(table.reverse(), *options, *advice["--trust"]).lives[0].values[0, 0] == table["x"][-1]


def test_a_counter_under_an_unknown_name_with_the_newest_row_first():
    table = machine(x=60.0).drop("time").with_columns(zyklus=SCAN + 1)
    [life] = read(table.reverse(), *refusal(table.reverse(), "--every", "row")["--cycle-column"]).lives
    assert life.values[:, 0].tolist() == table["x"].to_list()


@pytest.mark.parametrize("clock", ["%H", "%Hh%M"])
def test_a_clock_that_cannot_be_read_makes_no_means(clock):
    written = {"jour": "%Y-%m-%d", "heure": clock}
    table = machine(x=60.0).with_columns(
        **{n: pl.from_epoch("time").dt.strftime(f) for n, f in written.items()}
    )
    with pytest.raises(UserError, match="Write 'heure' like 09:30"):
        read(table.drop("time"), "--time-column", "jour,heure", "--every", "row")


@pytest.mark.parametrize(("unit", "is_same"), [("°F", False), ("[deg C]", True)])
def test_units_in_a_row_under_the_header(tmp_path, unit, is_same):
    files = [tmp_path / "1.csv", tmp_path / "2.csv"]
    for file, own, part in zip(files, ("°C", unit), machine(x=60.0).iter_slices(121), strict=True):
        file.write_text(f"time,engine,x\n,,{own}\n{part.write_csv(include_header=False)}", "utf-8")
    if is_same:
        assert levels(read(files, *DAILY)) == pytest.approx({"x": 60}, rel=0.01)
    else:
        with pytest.raises(UserError, match="'x' has the units '°C', '°F'"):
            read(files, *DAILY)


@pytest.mark.parametrize(
    ("title", "name", "cell"),
    [
        ("", "time", "America/Chicago"),
        ("Zone: America/Chicago\n", "time", "a"),
        ("Time zone: UTC-06:00\n", "time", "a"),
        ("", "Time (CST)", "a"),
    ],
)
def test_a_zone_that_the_file_states(tmp_path, title, name, cell):
    table = machine(x=60.0, tz=cell).with_columns(pl.from_epoch("time")).rename({"time": name})
    (file := tmp_path / "a.csv").write_text(title + table.write_csv())
    with pytest.raises(UserError, match="--timezone"):
        read(file, "--every", "row")
    assert read(file, "--every", "row", "--timezone", "America/Chicago").lives[0].times[0] == START + 6 * HOUR


def test_a_status_that_says_failed_in_mid_table():
    table = machine(x=60.0).with_columns(
        status=pl.when(SCAN == 99).then(pl.lit("FAILED")).otherwise(pl.lit("OK"))
    )
    options = ("--every", "row", "--all-failed")
    with pytest.raises(UserError, match="runs on after 'FAILED'") as raised:
        read(table, *options)
    history = read(table, "--every", "row", *advised(raised)[0])
    assert [(len(life.cycles), life.outcome) for life in history.lives] == [(100, "failed"), (141, "running")]


def test_last_words_after_a_usual_one():
    def life(name, last):
        word = pl.when(SCAN == SCANS - 1).then(pl.lit(last)).otherwise(pl.lit("Betrieb"))
        return machine(x=60.0).with_columns(engine=pl.lit(name), cycle=SCAN + 1, zustand=word)

    table = pl.concat([life("A", "Ausfall"), life("B", "Revision")])
    with pytest.raises(UserError, match="lives end with 'Ausfall', 'Revision'"):
        read(table, "--all-failed")
    assert [each.outcome for each in read(table, "--fails-at", "zustand == Ausfall").lives] == [
        "failed",
        "running",
    ]


def test_one_fleets_sensors_in_two_files(caplog):
    table = machine(x=60.0, y=3.0).drop("time").with_columns(cycle=SCAN + 1)
    read([table.drop("x"), table.drop("y")])
    assert "the same ids and cycles, and other channels" in caplog.text
