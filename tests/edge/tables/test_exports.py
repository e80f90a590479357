"""Exports from historians, loggers and maintenance systems. Each is read rightly, or stops with advice."""

import shlex
from collections import Counter

import numpy as np
import pytest

from ruld.domain.readings import timestamp
from ruld.errors import UserError
from ruld.tables import read_history
from ruld.tables.reader import read_recording
from tests.support.tables import layout_of

DAILY = "daily.csv --every row --failures"
MONTHS = "month_2026-01.csv month_2025-10.csv month_2025-12.csv month_2025-11.csv"
HMI = "hmi_log.csv --file-per-engine --every 1h"
HMI_TAGS = "--tag-column 'VarName' --value-column 'VarValue'"
RUNS = '--running "rpm > 500"'
BERLIN = "--timezone Europe/Berlin"


@pytest.fixture(autouse=True)
def in_cases(shared, monkeypatch):
    if not (shared / "cases" / "tables").is_dir():
        pytest.skip("cases/tables is not beside CMAPSS_DIR")
    monkeypatch.chdir(shared / "cases" / "tables")


@pytest.fixture(params=["training", "import"])
def read(request):
    def read(command, *advice):
        """Each piece of advice is (what the refusal must say, what the user then adds)."""
        for said, added in advice:
            with pytest.raises(UserError) as refusal:
                read(command)
            assert said in str(refusal.value)
            command += f" {added or said}"
        words = shlex.split(command)
        count = next((at for at, word in enumerate(words) if word.startswith("--")), len(words))
        reader = read_history if request.param == "training" else read_recording
        return reader(words[:count], layout_of(*words[count:]), None)

    return read


def course(history, channel, life=0):
    return history.lives[life].values[:, history.channels.index(channel)]


def follow(advice):
    return advice, None


@pytest.mark.parametrize(
    ("command", "advice", "levels"),
    [
        (
            HMI,
            [follow(HMI_TAGS)],
            {"Vibration": 3, "Temperature": 60, "Speed": 1450},
        ),
        (f"{HMI} {HMI_TAGS} --good-quality 1", [], {"Vibration": 3, "Temperature": 60, "Speed": 1450}),
        (
            "entity_history.csv --file-per-engine --every 1d",
            [follow("--tag-column 'entity_id' --value-column 'state'")],
            {
                "sensor.pump1_vibration": 3,
                "sensor.pump1_temperature": 60,
                "sensor.pump2_vibration": None,
                "sensor.pump2_temperature": None,
            },
        ),
        (
            "flux_same_field.csv --every 1d",
            [follow("--tag-column '_measurement,_field'")],
            {"bearing_temperature": 80, "ambient_temperature": 20, "bearing_vibration": 3},
        ),
        ("flux_field_value.csv --every 1d", [], {"vibration": 3, "temperature": 60}),
        ("quality_wide.csv --every 1d --good-quality Good", [], {"temperature": 60, "vibration": 3}),
        ("quality_wide.csv --every 1d", [], {"temperature": 60, "vibration": 3}),
        ("quality_per_sensor.csv --every 1d", [], {"temperature": 60, "vibration": 3}),
        ("quality_good_column.csv --every 1d", [], {"temperature": 60, "vibration": 3}),
        ("typed_values.csv --every 1d", [], {"temperature": 60, "speed": 1450}),
    ],
)
def test_each_series_is_a_channel_of_good_values(read, command, advice, levels):
    if command == HMI:
        advice = [*advice, follow("--good-quality '1'")]
    history = read(command, *advice)
    assert history.channels == tuple(levels)
    for name, level in levels.items():
        assert level is None or course(history, name) == pytest.approx(level, rel=0.05)


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        (f"{DAILY} failures.csv", []),
        (
            f"{DAILY} work_orders.csv",
            [
                (
                    "'WORKTYPE == VALUE and STATUS == VALUE'",
                    '--failures-where "WORKTYPE == EM and STATUS == CLOSE"',
                )
            ],
        ),
        (f"{DAILY} work_types.csv", [("'Corrective' (8)", '--failures-where "type == Corrective"')]),
        (f"{DAILY} notifications.csv", [("'Breakdown' holds", '--failures-where "Breakdown == X"')]),
        (f"{MONTHS} --every row --failures failures.csv", []),
        ("compact_date.csv --every row --failures failures.csv", []),
        (f"{DAILY} compact_failures.csv", []),
        (f"{DAILY} two_dates.csv", [follow("--rename 'Failure date=datetime'")]),
        (f"{DAILY} remark_semicolon.csv", []),
        (f"{DAILY} hour_24_failures.csv", []),
        ("half_swapped.csv --every row --failures failures.csv", [follow("--date-order dmy")]),
        ("zone_name.csv --every row --failures failures.csv", [("--timezone", BERLIN)]),
        (
            "java_dates.csv --every row --failures failures.csv",
            [("--timezone", "--timezone America/New_York")],
        ),
    ],
)
def test_the_same_lives_as_the_control(read, command, advice):
    history, control = read(command, *advice), read(f"{DAILY} failures.csv")
    assert Counter(life.outcome for life in history.lives) == {"failed": 8, "running": 8}
    assert (history.lives[0].engine, history.lives[0].failure_cycle) == ("P1", 52)
    for life, expected in zip(history.lives, control.lives, strict=True):
        np.testing.assert_array_equal(life.values, expected.values)


@pytest.mark.parametrize(
    ("command", "cycles"),
    [
        ("compact_time.csv --every 1d", range(1, 7)),
        ("stray_future.csv --every 1d", range(1, 7)),
        ("stray_2000.csv --every 1d", range(1, 7)),
        ("meter_blips.csv --cycle-column hours --every 24", range(51, 72)),
        ("meter_blips_daily.csv --cycle-column hours --every 24", range(51, 72)),
        ("cell7.txt --file-per-engine", range(6)),
        ("one_cycle.csv --file-per-engine", [1]),
        ("month_name.csv --every 1d", range(1, 4)),
        ("month_name_quoted.csv --every 1d", range(1, 4)),
        ("hour_24.csv --every 1d", range(1, 7)),
        ("rig.lvm --file-per-engine", range(1, 31)),
    ],
)
def test_cycles(read, command, cycles):
    (life,) = read(command).lives
    assert life.cycles.tolist() == list(cycles)


def test_days_and_months_that_a_spreadsheet_swapped(read):
    with pytest.raises(UserError, match="day and month change places"):
        read("half_swapped.csv --every row --failures failures.csv")


@pytest.mark.parametrize(
    ("name", "zone"), [("zone_name", "Europe/Berlin"), ("java_dates", "America/New_York")]
)
def test_a_zones_name_with_no_list_beside_it(read, name, zone):
    history = read(f"{name}.csv --every 1d", ("--timezone", f"--timezone {zone}"))
    assert [len(life.cycles) for life in history.lives] == [100] * 8


def test_a_time_for_each_tag(read):
    advice = follow("--time-column 'vibration time,temperature time'")
    history = read("time_per_tag.csv --file-per-engine --every 1d", advice)
    assert course(history, "temperature")[:6].tolist() == [60, 65, 70, 75, 80, 85]


def test_dates_written_as_digits(read):
    assert timestamp(read("compact_date.csv --every row").lives[0].times[0]).startswith("2025-10-01")


def test_nan_among_samples_is_missing(read):
    assert np.isnan(course(read("nan_wide.csv --every 1d"), "vibration")).tolist() == [False] * 2 + [True] * 4


@pytest.mark.parametrize("options", ["--every 3h", "--every 1d --engine-column asset"])
def test_a_unit_that_changes(read, options):
    with pytest.raises(UserError, match=r"'bar'.*'kPa'|'kPa'.*'bar'"):
        read(f"unit_changes.csv {options}")
    history = read(f"unit_changes.csv {options}", follow("--tag-column 'tag,unit'"))
    assert [life.engine for life in history.lives] == ["P1"]
    assert history.channels == ("pressure_bar", "vibration_mm/s", "pressure_kPa")


@pytest.mark.parametrize("limit", ["", '--fails-at "temperature >= 95"'])
def test_sentinels(read, limit):
    history = read(f"sentinel.csv {RUNS} {limit}", follow("--missing '65535,3276.7'"))
    assert course(history, "temperature") == pytest.approx([60] * 4, abs=0.5)
    assert history.lives[0].outcome != "failed"


def test_the_repeated_autumn_hour(read):
    history = read(f"autumn_hour.csv {RUNS}", ("--timezone", BERLIN))
    assert course(history, "vibration") == pytest.approx([3, 3, 7, 7], abs=0.2)


def test_a_list_with_no_offset_beside_readings_with_one(read):
    advice = "--timezone", "--timezone America/Los_Angeles"
    life = read("offset.csv --every 1h --failures offset_failures.csv", advice).lives[0]
    assert (life.outcome, len(life.cycles)) == ("failed", 58)


def test_two_orders_for_one_breakdown(read, caplog):
    read(f"{DAILY} two_orders_one_failure.csv")
    assert "8 failures end a very short life" in caplog.text


def test_labels_are_no_sensors(read):
    assert read("labelled_rig.csv --file-per-engine --every 5m --none-failed").channels == ("current", "flow")


@pytest.mark.parametrize("config", ["", "--feed-config cycler.toml"])
def test_a_limit_on_a_value_that_restarts_each_cycle(read, config):
    with pytest.raises(UserError, match="holds from the first cycle"):
        read(f'cycler.csv --fails-at "Discharge_Capacity <= 0.88" {config}')
    history = read('cycler.csv --fails-at "capacity <= 0.88" --feed-config cycler.toml')
    assert (history.lives[0].engine, history.lives[0].failure_cycle) == ("C0", 29)


def test_a_spreadsheet_in_xml(read):
    with pytest.raises(UserError, match="save it as xlsx"):
        read(f"{DAILY} orders.xls")


def test_one_machines_log_needs_no_engine_column(read):
    history = read(
        "Turbine_1.csv --file-per-engine --every 1d --failures Status_1.csv",
        follow("--rename 'Timestamp start=datetime'"),
        ("'Forced outage'", '--failures-where "IEC category == Forced outage"'),
    )
    assert (history.lives[0].engine, history.lives[0].outcome) == ("Turbine_1", "failed")
    assert timestamp(history.lives[0].times[-1]).startswith("2016-01-1")
