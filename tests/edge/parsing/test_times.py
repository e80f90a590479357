"""Files and feeds read each time alike."""

import subprocess
import sys
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from ruld.parsing.time_columns import TimeError, looks_like_dates, looks_like_times, read_times, with_clock
from ruld.parsing.times import TimeReader, seconds_since_1970
from ruld.parsing.zones import zone

BERLIN = "Europe/Berlin"


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=timezone.utc).timestamp()


@pytest.mark.parametrize(
    ("written", "zone_name", "meant"),
    [
        ("2027-01-05T09:30:00Z", BERLIN, "2027-01-05 09:30"),
        ("2027-01-05 09:30:00,25", None, "2027-01-05 09:30:00.250"),
        ("2027-01-05T09:30:00-03:30", BERLIN, "2027-01-05 13:00"),
        ("2027-01-05 09:30:00 +0100", None, "2027-01-05 08:30"),
        ("2027-01-05T09:30+01:00[Europe/Berlin]", None, "2027-01-05 08:30"),
        ("2027-01-05 09:30 GMT+3", None, "2027-01-05 06:30"),
        ("2027-01-05 09:30 UTC", BERLIN, "2027-01-05 09:30"),
        ("2027-07-05 09:30:00", BERLIN, "2027-07-05 07:30"),
        ("2027-01-05", BERLIN, "2027-01-04 23:00"),
        ("2027/1/5 9:30", None, "2027-01-05 09:30"),
        ("2027-01-05 24:00", None, "2027-01-06 00:00"),
        ("2027-01-05T24:00:00", BERLIN, "2027-01-05 23:00"),
        ("05.01.2027 09:30:00", None, "2027-01-05 09:30"),
        ("13/01/2027 09:30", None, "2027-01-13 09:30"),
        ("1/13/2027 12:30:00 AM", None, "2027-01-13 00:30"),
        ("1/13/2027 9:30 p.m.", None, "2027-01-13 21:30"),
        ("13/01/2027 9:30:00 p. m.", None, "2027-01-13 21:30"),
        ("13/01/2027 12:30\u00a0a.\u00a0m.", None, "2027-01-13 00:30"),
        ("17 Nov 2025 06:00", None, "2025-11-17 06:00"),
        ("05-Jan-27 09:30:00", None, "2027-01-05 09:30"),
        ("January 5, 2027", None, "2027-01-05 00:00"),
        ("05JAN2027:09:30:00", None, "2027-01-05 09:30"),
        ("Tue, 05 Jan 2027 09:30:00 GMT", None, "2027-01-05 09:30"),
        ("Wed Oct 01 12:00:00 EDT 2025", "America/New_York", "2025-10-01 16:00"),
        ("2025-10-26 02:30:00 CEST", BERLIN, "2025-10-26 00:30"),
        ("2025-10-26 02:30:00 CET", BERLIN, "2025-10-26 01:30"),
        ("26.10.2025 02:30 MESZ", BERLIN, "2025-10-26 00:30"),
        ("20251001", None, "2025-10-01 00:00"),
        (20251001, BERLIN, "2025-09-30 22:00"),
        (202510010930, None, "2025-10-01 09:30"),
        (20251001093015.0, None, "2025-10-01 09:30:15"),
        ("20251001093015250", None, "2025-10-01 09:30:15.250"),
        ("20251001T093015Z", BERLIN, "2025-10-01 09:30:15"),
        (1799141400, BERLIN, "2027-01-05 09:30"),
        ("1799141400250", BERLIN, "2027-01-05 09:30:00.250"),
        (1799141400250000000, None, "2027-01-05 09:30:00.250"),
    ],
)
def test_a_time_means_the_same_in_a_feed_and_in_a_column(written, zone_name, meant):
    assert seconds_since_1970(written, zone_name) == pytest.approx(utc(meant), abs=1e-6, rel=0)
    for rows in (1, 100):
        found = read_times(pl.Series([written] * rows), timezone=zone_name).seconds
        assert found.tolist() == pytest.approx([utc(meant)] * rows, abs=1e-6, rel=0)


@pytest.mark.parametrize(
    ("written", "needs"),
    [
        *((each, "date_order") for each in ("01/02/2027", "06/03/26", "13.01.27 10:00")),
        *((each, "timezone") for each in ("2025-10-01 12:00 CET", "Wed Oct 01 12:00:00 EST 2025")),
        *((each, None) for each in ("2027-02-30", "2027-13-01", "2027-01-05 25:00", "2027-01-05 24:01")),
        *((each, None) for each in ("09:30", "Jan 2027", "5 May", "soon", "46392", "20251301", "1970-01-01")),
        *((each, None) for each in ("2027-01-05 09:30 +99:00", "2027-01-05 09:300", "9" * 200)),
    ],
)
def test_what_is_no_time_or_could_be_two_is_not_read(written, needs):
    assert seconds_since_1970(written) is None
    with pytest.raises(TimeError) as raised:
        read_times(pl.Series(["", "", written]))
    assert (raised.value.row, raised.value.needs) == (2, needs)


def test_a_zones_name_must_belong_to_the_zone():
    with pytest.raises(TimeError, match="not a time of Europe/Berlin"):
        read_times(pl.Series(["2025-10-01 12:00 EST"]), timezone=BERLIN)
    for name in ("Berlin", "Europe", "../x", ""):
        with pytest.raises(ValueError, match="not a time zone"):
            zone(name)


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M %p", "%Y-%m-%dT%H:%M:%S.%f+00:00"])
def test_a_long_column_settles_its_own_order(form):
    moments = [datetime(2027, 1, 1, tzinfo=timezone.utc) + timedelta(hours=5 * step) for step in range(400)]
    cells, meant = [each.strftime(form) for each in moments], [each.timestamp() for each in moments]
    assert read_times(pl.Series(cells)).seconds.tolist() == meant
    cells[1], cells[2], cells[3] = "", "1970-01-01 00:00:05", "Jan 1 2027 15:00"
    found = read_times(pl.Series(cells))
    np.testing.assert_array_equal(found.seconds, [meant[0], np.nan, np.nan, *meant[3:]])
    assert found.forms == (cells[0], cells[3])


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M:%S%z", "%a %b %d %H:%M:%S %Z %Y", "%Y%m%d%H%M%S"])
def test_a_long_column_passes_from_winter_to_summer(form):
    meant = [utc("2027-01-01 11:00") + 86_400 * day for day in range(200)]
    cells = pl.Series([datetime.fromtimestamp(each, ZoneInfo(BERLIN)).strftime(form) for each in meant])
    found = read_times(cells, timezone=BERLIN)
    assert (found.seconds.tolist(), found.has_offset) == (meant, "%z" in form.lower())


def test_the_order_is_not_guessed_from_dates_that_read_alike_both_ways():
    cells = pl.Series(["01/01/2027 10:00"] * 199 + ["01/02/2027 10:00"])
    with pytest.raises(TimeError, match="day or the month first"):
        read_times(cells)
    assert read_times(cells, date_order="mdy").seconds[-1] == utc("2027-01-02 10:00")


def test_a_column_says_what_its_cells_state():
    found = read_times(pl.Series(["2027-01-05", "2027-01-05T09:30+02:00"]))
    assert found.date_only.tolist() == [True, False]
    assert (found.states_zone, found.lacks_zone, found.has_offset) == (True, True, True)
    assert read_times(pl.Series([46392.5]), serial_dates=True).seconds[0] == utc("2027-01-05 12:00")
    assert read_times(pl.Series([datetime(2027, 1, 5, 1)]), timezone=BERLIN).seconds[0] == utc("2027-01-05")
    joined = with_clock(pl.Series(["2027-01-05 00:00:00"]), pl.Series(["24:00"]))
    assert read_times(joined).seconds[0] == utc("2027-01-06")
    assert np.isnan(read_times(pl.Series(["", None]), timezone=BERLIN).seconds).all()


def test_times_are_known_by_their_values():
    assert looks_like_dates(pl.Series(["17 Nov 2025 06:00"]))
    assert looks_like_times(pl.Series([20251001]))
    assert not looks_like_dates(pl.Series(["20251001"]))
    for cells in (["12.5"], ["P1"], ["1.2.3"], ["May"], ["Mar 12"], ["12345678"], ["WO-2025-001"], ["1 2 3"]):
        assert not looks_like_times(pl.Series(cells))


def autumn(minutes):
    times = np.arange(utc("2025-10-25 22:00"), utc("2025-10-26 04:00"), 60 * minutes)
    return times, [datetime.fromtimestamp(each, ZoneInfo(BERLIN)).strftime("%F %T") for each in times]


@pytest.mark.parametrize("minutes", [1, 10, 25, 60])
@pytest.mark.parametrize("direction", [1, -1])
def test_the_order_of_rows_tells_the_repeated_hour_apart(minutes, direction):
    times, cells = (np.repeat(each, 2)[::direction] for each in autumn(minutes))
    found = read_times(pl.Series(cells.tolist()), timezone=BERLIN, series=np.arange(len(times)) % 2)
    assert found.seconds.tolist() == times.tolist()
    assert not len(found.doubtful_rows)


def test_a_lone_time_in_a_repeated_or_skipped_hour_is_doubted():
    cells = pl.Series(["2025-03-30 02:30", "2025-06-01 02:30", "2025-10-26 02:30"])
    assert read_times(cells, timezone=BERLIN).doubtful_rows.tolist() == [0, 2]


@pytest.mark.parametrize(("minutes", "delay"), [(10, 2), (60, 2), (10, -100), (10, 900), (10, 86_400)])
def test_a_feed_passes_through_the_repeated_hour_live_or_late(minutes, delay):
    reader = TimeReader(BERLIN)
    for time, cell in zip(*autumn(minutes), strict=True):
        assert [reader.seconds(cell, tag, time + delay) for tag in "ab"] == [time, time]


def test_the_daemon_does_not_load_polars_for_this():
    program = "import sys, ruld.parsing.times, ruld.parsing.conditions; sys.exit('polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
