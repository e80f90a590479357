"""Long tables, and wide ones with many rows for each cycle."""

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace

from ruld.domain.channels import text_code
from ruld.domain.cycle_rule import CycleRule
from ruld.errors import UserError
from ruld.tables import Layout, read_history
from tests.support.manual import examples
from tests.support.tables import advised, layout_of, life_rows, parse, run, write_csv

START, HOUR = 1799107200, 3600


def pump(cycles=4, engine="A", start=START):
    """Each run is three hours, with a flow of its number on average. An idle hour follows it."""
    hours = np.arange(4 * cycles)
    cycle, hour = hours // 4 + 1, hours % 4
    flow = np.where(hour < 3, cycle + (hour - 1) / 2, 99)
    columns = {"time": start + HOUR * hours, "cycle": cycle, "rpm": 900.0 * (hour < 3), "flow": flow}
    return pl.DataFrame({"engine": engine, **columns})


def as_long(table, keys=("engine", "time")):
    return table.cast(dict.fromkeys(set(table.columns) - set(keys), str)).unpivot(
        index=keys, variable_name="tag"
    )


def by_exception(long):
    return long.filter(pl.col("value").ne_missing(pl.col("value").shift().over("engine", "tag")))


def flows(history):
    return [life.values[:, history.channels.index("flow")].round(9).tolist() for life in history.lives]


def read(table, *options, spec=None):
    return read_history(table, layout_of(*options), spec)


RUNNING = ("--running", "rpm > 500")
FORMS = {
    "wide": lambda table: table,
    "newest first": lambda table: table.reverse(),
    "long": as_long,
    "long, by exception": lambda table: by_exception(as_long(table)),
    "long, shuffled and repeated": lambda table: as_long(pl.concat([table] * 2)).sample(
        fraction=1, shuffle=True, seed=0
    ),
    "long, with a cycle column": lambda table: as_long(table, ("engine", "time", "cycle")),
    "engines in the tags": lambda table: as_long(table).select(
        "time", "value", tag=pl.format("{}/{}", "engine", "tag")
    ),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (RUNNING, [1, 2, 3, 4]),
        ((*RUNNING, "--settle", "1h"), [1.25, 2.25, 3.25, 4.25]),
        ((*RUNNING, "--every", "6h"), [1.5]),
        ((), [25.5, 26.25, 27, 27.75]),
    ],
)
def test_every_form_gives_the_same_cycles(form, options, expected):
    history = read(FORMS[form](pl.concat([pump(), pump(engine="B")])), *options)
    assert [life.engine for life in history.lives] == ["A", "B"]
    assert [each[: len(expected)] for each in flows(history)] == [expected] * 2
    assert history.channels == ("rpm", "flow")


def test_the_manuals_historian(tmp_path):
    (path := tmp_path / "historian.csv").write_text(examples("docs/tables.md", "csv")[1])
    history = read(path, *RUNNING)
    assert (history.channels, history.cycle_rule) == (("rpm", "vibration"), CycleRule("rpm > 500"))
    assert [(life.engine, life.values.tolist()) for life in history.lives] == [("P017", [[1450, 4.75]])]
    path.write_text(examples("docs/tables.md", "csv")[0])
    assert read(path).lives[0].failure_cycle == 2


def test_noisy_runs_sent_by_exception_give_the_clean_tables_estimates(bundle, tmp_path):
    rows = life_rows(bundle.spec, "E1", 1, 60) + life_rows(bundle.spec, "E2", 2, 45)
    clean, channels = pl.DataFrame(rows), bundle.spec.channels
    noise = {0: 3.0, 1: 0.01, 2: -0.01, 3: -0.5}  # warming up, two halves of a run, and idle
    wide = pl.concat(
        clean.select(
            "engine",
            *(pl.col(name) * (1 + share * (name in bundle.spec.sensors)) for name in channels),
            time=START + pl.col("cycle") * 6 * HOUR + part * 600,
            running=pl.lit("on" if part < 3 else "off"),
        )
        for part, share in noise.items()
    ).sort("time")
    by_exception(as_long(wide)).write_csv(tmp_path / "historian.csv")
    found = parse(run("predict", tmp_path / "historian.csv", "--running", "running", "--settle", "10m"))
    expected = parse(run("predict", write_csv(tmp_path / "clean.csv", rows)))
    assert [(row["engine"], row["cycle"], row["flags"]) for row in found] == [
        (row["engine"], row["cycle"], row["flags"]) for row in expected
    ]
    assert [float(row["rul"]) for row in found] == pytest.approx(
        [float(row["rul"]) for row in expected], abs=0.101
    )


def test_a_bundle_applies_its_rule_to_samples_and_not_to_cycles(bundle):
    spec = replace(bundle.spec, cycles=CycleRule("rpm > 500"))
    at, samples = spec.channels.index("sensor_2"), pump().rename({"flow": "T24"})
    for table in (samples, samples.drop("cycle"), as_long(samples)):
        assert read(table, spec=spec).lives[0].values[:, at].tolist() == [1, 2, 3, 4]
    assert read(samples.gather_every(4), spec=spec).lives[0].values[:, at].tolist() == [0.5, 1.5, 2.5, 3.5]
    with pytest.raises(UserError, match=r"no 'rpm'.*--every row"):
        read(samples.drop("cycle", "rpm"), spec=spec)
    assert read(samples.drop("cycle", "rpm"), "--every", "row", spec=spec).rows == 16


@pytest.mark.parametrize("form", ["wide", "long, by exception"])
@pytest.mark.parametrize(
    ("column", "options"),
    [
        ({"outcome": {7: "failed", 15: "running"}}, ()),
        ({"outcome": {5: "failed", 6: "running", 15: "running"}}, ("--every", "cycle")),
        ({"event": {7: "failure"}}, ("--none-failed",)),
        ({"trip": dict.fromkeys(range(16), "0") | {7: "1"}}, ("--outcome-column", "trip")),
    ],
)
def test_a_failure_in_an_idle_row_ends_the_run_before_it(form, column, options):
    ((name, cells),) = column.items()
    table = pump().with_columns(pl.Series(name, [cells.get(row) for row in range(16)]))
    history = read(FORMS[form](table), *options, *(() if "--every" in options else RUNNING))
    assert [(life.outcome, life.failure_cycle) for life in history.lives] == [
        ("failed", 2),
        ("running", None),
    ]
    assert history.channels == ("rpm", "flow")


@pytest.mark.parametrize("word", [pl.lit("failed"), pl.when(pl.int_range(16) == 15).then(pl.lit("failed"))])
def test_every_failed_life_keeps_its_outcome(word):
    lives = [pump(), pump(start=START + 100 * HOUR), pump(engine="B")]
    history = read(pl.concat(life.with_columns(outcome=word) for life in lives), *RUNNING)
    assert [(life.outcome, life.failure_cycle) for life in history.lives] == [("failed", 4)] * 3


@pytest.mark.parametrize("form", ["wide", "long"])
def test_a_limit_is_held_against_running_samples_and_not_their_mean(form):
    (life,) = read(FORMS[form](pump()), *RUNNING, "--fails-at", "flow >= 3.5").lives
    assert (life.outcome, life.failure_cycle) == ("failed", 3)
    (life,) = read(FORMS[form](pump()), *RUNNING, "--fails-at", "flow < 1", "--settle", "1h").lives
    assert life.outcome == "running"


@pytest.mark.parametrize("options", [RUNNING, ("--every", "4h", "--trust", "rpm")])
def test_a_failure_in_the_unfinished_last_cycle_is_kept(options):
    table = pump().head(14).with_columns(wear=pl.int_range(14) ** 2)
    (life,) = read(table, *options, "--fails-at", "wear > 150").lives
    assert (life.cycles[-1], life.outcome, life.failure_cycle) == (3, "failed", 3)


def test_wear_that_is_sent_at_each_step_of_a_deadband_is_no_clock():
    times = START + np.cumsum(np.arange(60, 30, -1)) * 600
    table = pl.DataFrame({"engine": "A", "time": times, "tag": "wear", "value": np.arange(30) * 0.5})
    assert read(table, "--every", "1d").channels == ("wear",)


@pytest.mark.parametrize("form", ["wide", "long, by exception"])
def test_labels_attributes_and_clocks_are_not_averaged(form):
    table = pump(8).with_columns(
        steel=pl.lit("S235"), hours=pl.int_range(32) * 0.5, RUL=pl.int_range(31, -1, -1), note=pl.lit("fine")
    )
    history = read(FORMS[form](table), *RUNNING, "--attributes", "steel")
    (life,) = history.lives
    assert (history.channels, life.failure_cycle) == (("rpm", "flow", "steel"), 8)
    assert set(life.values[:, 2]) == {text_code("S235")}
    assert history.texts[text_code("S235")] == "S235"


@pytest.mark.parametrize("form", ["wide", "long"])
def test_a_bad_sample_is_missing_and_no_sample_holds(form):
    cells = {4: "Bad", 5: "Bad", 6: "I/O Timeout", 8: None, 9: None, 10: None}
    flow = [cells.get(row, str(value)) for row, value in enumerate(pump()["flow"])]
    table = FORMS[form](pump().with_columns(flow=pl.Series(flow)))
    (life,) = read(table if form == "wide" else table.drop_nulls(), *RUNNING).lives
    np.testing.assert_array_equal(life.values[:, 1], [1, np.nan, 99, 4])
    assert life.held[:, 1].tolist() == [False, False, True, False]


@pytest.mark.parametrize(
    ("good", "bad", "options"), [("Good", "Bad", ()), ("192", "0", ()), ("0", "1", ("--good-quality", "0"))]
)
def test_quality(good, bad, options):
    table = as_long(pump(1)).with_columns(
        quality=pl.when(value="1.5").then(pl.lit(bad)).otherwise(pl.lit(good))
    )
    assert flows(read(table, *RUNNING, *options)) == [[0.75]]
    if options:
        with pytest.raises(UserError, match="--good-quality"):
            read(table, *RUNNING)


def test_a_running_state_in_words():
    table = pump().with_columns(
        state=pl.when(pl.col("rpm") > 0).then(pl.lit("RUN")).otherwise(pl.lit("STOP"))
    )
    with pytest.raises(UserError, match=r"no finished cycle.*'RUN'"):
        read(table, "--running", "state")
    assert flows(read(table, "--running", "state == run")) == [[1, 2, 3, 4]]


@pytest.mark.parametrize(
    "time",
    [
        None,
        pl.format("2027-01-1{}", pl.int_range(pl.len()) // 6),
        (pl.int_range(pl.len()) % 3 * 0.5),
        pl.int_range(pl.len()) * 0.5,
    ],
    ids=["none", "dates", "within the cycle", "elapsed"],
)
@pytest.mark.parametrize("is_long", [False, True])
def test_samples_without_a_clock_count_equally(time, is_long):
    table = (
        pl.concat([pump(4), pump(3)])
        .filter(rpm=900)
        .with_columns(pl.col("flow") + (pl.int_range(21) > 11) * 10)
    )
    table = table.drop("time") if time is None else table.with_columns(time=time)
    keys = [name for name in ("engine", "cycle", "time") if name in table.columns]
    assert flows(read(as_long(table, keys) if is_long else table)) == [[1, 2, 3, 4], [11, 12, 13]]


def test_times_that_lost_their_seconds_lose_no_samples():
    table = pump().drop("cycle").with_columns(pl.col("time") // (2 * HOUR) * 2 * HOUR)
    with pytest.raises(UserError, match="only rounded") as refusal:
        read(table, *RUNNING)
    assert flows(read(table, *RUNNING, *advised(refusal)[0])) == [[1, 2, 3, 4]]


def test_rows_that_may_be_lives_or_samples_are_asked_about():
    two = pl.concat([pump(8), pump(4).with_columns(pl.col("flow") + 2)]).gather_every(4)
    for table in (two.drop("time").sort("cycle"), two.with_columns(pl.col("time") + 60)):
        with pytest.raises(UserError, match=r"2 different rows for cycle 1.*--every cycle"):
            read(table)
        assert flows(read(table, "--every", "cycle"))[0][:5] == [1.5, 2.5, 3.5, 4.5, 4.5]


def test_fleets_with_the_same_ids_and_dates_are_not_averaged():
    one = pump(8).gather_every(4).with_columns(time=pl.format("2027-01-0{}", "cycle"))
    with pytest.raises(UserError, match=r"7 more have another's engine, cycle and time"):
        read(pl.concat([one, one.with_columns(pl.col("flow") + 20)]))


def test_rows_with_times_and_no_counter(bundle):
    table = pump(2).drop("cycle").rename({"flow": "T24"})
    assert read(pl.concat([table, table[3:5]]).reverse()).lives[0].cycles.tolist() == list(range(1, 9))
    with pytest.raises(UserError, match=r"no cycle column.*--every row"):
        read(table, spec=bundle.spec)
    with pytest.raises(UserError, match=r"no 'cycle'.*--every row"):
        read(as_long(table))
    for each in (table, as_long(table)):
        assert read(each, "--every", "row", spec=bundle.spec).lives[0].cycles.tolist() == list(range(1, 9))


def test_a_spreadsheets_dates_are_not_taken_for_seconds():
    table = pump().with_columns(pl.col("time") / 86_400 + 25_569)
    with pytest.raises(UserError, match="number for a date") as refusal:
        read(table, *RUNNING)
    assert read(table, *RUNNING, *advised(refusal)[0]).lives[0].times[0] == START + 2 * HOUR


def test_a_name_beside_a_value_may_be_the_engines():
    table = pl.concat([pump(), pump(engine="B")]).select("engine", "cycle", name="engine", value="flow")
    assert read(table).channels == ("value",)


@pytest.mark.parametrize(
    ("path", "channels"), [("plant/{}/{}.PV", ("flow.PV", "rpm.PV")), ("a.b.{}.{}", ("flow", "rpm"))]
)
def test_the_engines_part_of_a_tags_path_is_asked_about(path, channels):
    long = as_long(pl.concat([pump(), pump(engine="B")]).select("engine", "time", "flow", "rpm"))
    long = long.select("time", "value", tag=pl.format(path, "engine", "tag"))
    with pytest.raises(UserError, match="if 'A' is an engine") as refusal:
        read(long, "--every", "4h")
    history = read(long, "--every", "4h", *advised(refusal)[0])
    assert ([*history.by_engine()], history.channels) == (["A", "B"], channels)


@pytest.mark.parametrize("names", [("tag", "value"), ("channel", "value"), ("Stelle", "Messwert")])
@pytest.mark.parametrize("tags", [(101, 102), (1.0, 2.0), ("1.1", "1.10"), ("07", "7")])
def test_tags_that_are_numbers_are_channels_under_those_numbers(names, tags):
    """A live feed gives them the same names."""
    table = pl.concat(
        pump().select("engine", "time", pl.lit(tag).alias(names[0]), pl.col(source).alias(names[1]))
        for tag, source in zip(tags, ("flow", "rpm"), strict=True)
    )
    channels, options = tuple(str(tag).removesuffix(".0") for tag in tags), []
    if names[0] != "tag":
        with pytest.raises(UserError, match="--tag-column") as refusal:
            read(table, "--every", "4h")
        options = [["--tag-column", names[0]], ["--value-column", names[1]]]
        assert "1.1" in tags or advised(refusal)[:2] == options
    history = read(table, "--running", f"{channels[1]} > 500", *np.ravel(options))
    assert history.channels == channels
    assert history.lives[0].values.tolist() == [[cycle, 900] for cycle in (1, 2, 3, 4)]


def test_a_meter_with_fractions():
    table = pump(5).drop("cycle", "time").with_columns(meter=pl.int_range(20) * 0.25, cycle_life=4.5)
    with pytest.raises(UserError, match="--every N"):
        read(table, "--cycle-column", "meter")
    history = read(table, "--cycle-column", "meter", "--every", "2")
    assert (history.lives[0].cycles.tolist(), history.lives[0].failure_cycle) == ([1, 2, 3], 3)
    assert history.cycle_rule == CycleRule(every_count=2, counter="meter")


def test_the_daemons_config_gives_the_rule_and_the_tags(tmp_path):
    (config := tmp_path / "ruld.toml").write_text(
        '[cycles]\nrunning = "rpm > 500"\n[feed]\ntag_pattern = "(?P<tag>.+)@(?P<engine>.+)"\n[feed.tags]\n'
        'FT101 = ["flow", {channel = "peak", aggregate = "max", scale = 2}]\n'
    )
    long = as_long(pump().rename({"flow": "FT101"})).select(
        "time", "value", tag=pl.format("{}@{}", "tag", "engine")
    )
    with pytest.raises(UserError, match="--tag-pattern"):
        read(long, *RUNNING)
    history = read_history(long, Layout(feed_config=config, sensors=("flow", "peak")))
    assert (history.lives[0].engine, history.channels) == ("A", ("flow", "peak"))
    assert history.lives[0].values.tolist() == [[1, 3], [2, 5], [3, 7], [4, 9]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--every", "soon"), "has a unit"),
        (("--running", "speed > 5"), "no 'speed'"),
        (("--fails-at", "flow is high"), "no .*'flow is high'"),
        (("--fails-at", "flow >> 3"), "one comparison"),
        (("--all-failed", "--none-failed"), "contradict"),
        (("--value-column", "flow"), "needs --tag-column"),
    ],
)
def test_mistakes_in_options(options, message):
    with pytest.raises(UserError, match=message):
        read(pump(), *options)
