import random

import pytest

from ruld.domain.lives import Origin
from ruld.errors import UserError
from ruld.wire.fields import seconds_since_1970


def table(cycles, **columns):
    """One engine whose rows all differ. A column is a list, or a dict by row."""
    cells = {name: dict(enumerate(c)) if isinstance(c, list) else c for name, c in columns.items()}
    rows = (
        ["A", cycle, row + 0.5, *(c.get(row, "") for c in cells.values())] for row, cycle in enumerate(cycles)
    )
    return "\n".join(",".join(map(str, row)) for row in [["engine", "cycle", "flow", *columns], *rows])


def reordered(content, order):
    header, *rows = content.split("\n")
    order(rows)
    return "\n".join([header, *rows])


def spans(history):
    return [(life.number, life.origin, life.cycles[0], life.cycles[-1]) for life in history.lives]


def verdicts(history):
    return [(life.outcome, life.failure_cycle) for life in history.lives]


TWO_LIVES = [*range(1, 21), *range(1, 11)]
RESTARTED = [(1, Origin.FIRST_SEEN, 1, 20), (2, Origin.RESTART, 1, 10)]
shuffle = random.Random(0).shuffle


@pytest.mark.parametrize(
    ("written", "read_as"),
    [
        (["17", "017", "9", "A10", "A2"], ["9", "017", "17", "A2", "A10"]),
        (["10.0", "2.0", "1"], ["1", "2", "10"]),
        (["1.0", "1.10", "1.1"], ["1.0", "1.1", "1.10"]),
        (["1", "1.000", "1000"], ["1", "1.000", "1000"]),
        (["'007", '="08"', "NA"], ["007", "08", "NA"]),
    ],
)
def test_ids_are_text_in_natural_order(read, written, read_as):
    content = "engine;cycle;flow\n" + "".join(f"{engine};1;0.5\n" for engine in written)
    assert [life.engine for life in read(content).lives] == read_as


def test_ids_that_look_alike(read, caplog):
    content = "engine,cycle,flow\nP 1,1,0.5\nP\u00a0 1\u200b,2,0.6\np 1,3,0.7\n"
    assert [(life.engine, len(life.cycles)) for life in read(content).lives] == [("P 1", 2), ("p 1", 1)]
    assert "'P 1', 'p 1' differ only in case" in caplog.text


def test_shuffled_rows_and_repeats(read, caplog):
    content = reordered(table(range(14_000, 14_100)) + "\nA,14003,3.5", shuffle)
    (life,) = read(content).lives
    assert life.values[:, 0].tolist() == [row + 0.5 for row in range(100)]
    assert "repeat" in caplog.text


@pytest.mark.parametrize("order", [len, list.reverse])
def test_a_counter_restart_begins_a_life(read, order):
    assert spans(read(reordered(table(TWO_LIVES), order))) == RESTARTED


def test_shuffled_lives_need_a_time_or_a_number(read):
    with pytest.raises(UserError, match="does not tell its lives apart"):
        read(reordered(table(TWO_LIVES), shuffle))
    times = [f"2027-01-{day:02}" for day in range(1, 31)]
    assert spans(read(reordered(table(TWO_LIVES, date=times), shuffle))) == RESTARTED
    numbered = read(reordered(table(TWO_LIVES, life=[1] * 20 + [2] * 10), shuffle))
    assert spans(numbered) == [RESTARTED[0], (2, Origin.EVENT, 1, 10)]


def test_a_life_column_that_counts_down_numbers_no_lives(read):
    assert len(read(table(range(1, 11), life=[*range(9, -1, -1)])).lives) == 1


@pytest.mark.parametrize("stray", [3, 10**12])
def test_a_stray_row_is_left_out_and_named(read, caplog, stray):
    (life,) = read(table([*range(1, 11), stray, *range(11, 20)])).lives
    assert life.cycles.tolist() == list(range(1, 20))
    assert 10.5 not in life.values
    assert "left out: row 12" in caplog.text


def test_a_confirmed_jump_is_a_gap(read):
    assert spans(read(table([1, 2, 3, 500, 501, 502]))) == [(1, Origin.FIRST_SEEN, 1, 502)]


def test_training_asks_what_a_step_of_100_counts(read):
    content = table(range(100, 2000, 100))
    with pytest.raises(UserError, match=r"--max-gap 500.*--every 100"):
        read(content)
    assert read(content, max_gap=500).lives[0].cycles.tolist() == list(range(100, 2000, 100))
    assert read(content, every="100").lives[0].cycles.tolist() == list(range(2, 21))


def test_a_counter_that_sticks_is_counted_on(read, caplog):
    (life,) = read(table([*range(1, 11), *[10] * 5], date=[f"2027-01-{n:02}" for n in range(1, 16)])).lives
    assert (life.cycles.tolist(), life.counters[-1]) == (list(range(1, 16)), 10)
    assert "sticks or slips" in caplog.text


def test_events_end_lives_and_replace_sensors(read):
    content = (
        table(range(1, 31), event={9: "Failure", 24: "overhaul"}, sensor={}) + "\nA,15,,sensor_replaced,Flow"
    )
    history = read(reordered(content, shuffle))
    assert spans(history) == [
        (1, Origin.FIRST_SEEN, 1, 10),
        (2, Origin.EVENT, 11, 25),
        (3, Origin.EVENT, 26, 30),
    ]
    assert verdicts(history) == [("failed", 10), ("preventive", None), (None, None)]
    assert [life.replacements for life in history.lives] == [(), (("flow", 15),), ()]


def test_an_overhaul_resets_a_counter_to_cycles_not_yet_seen(read):
    history = read(table([*range(100, 110), *range(1, 6)], event={9: "overhaul"}))
    assert spans(history) == [(1, Origin.FIRST_SEEN, 100, 109), (2, Origin.EVENT, 1, 5)]


@pytest.mark.parametrize(
    ("columns", "layout", "verdict"),
    [
        ({}, {}, (None, None)),
        ({}, {"all_failed": True}, ("failed", 5)),
        ({}, {"name": "train_FD002.csv"}, ("failed", 5)),
        ({}, {"name": "train.csv"}, (None, None)),
        ({"outcome": ["Failed"] * 5}, {}, ("failed", 5)),
        ({"outcome": {0: "failed"}}, {}, ("failed", 5)),
        ({"outcome": {4: "preventive"}}, {}, ("preventive", None)),
        ({"outcome": ["unknown"] * 5}, {}, ("preventive", None)),
        ({"event": [0, 0, 0, 0, 1]}, {}, ("failed", 5)),
        ({"event": [0] * 5, "RUL": [4, 3, 2, 1, 0]}, {"rul_column": "RUL"}, ("running", None)),
        ({"event": [0] * 5, "lifetime": [5] * 5}, {}, ("running", None)),
        ({"event": ["failure"] * 5}, {}, ("failed", 5)),
        ({"failure": [0, 0, 1, 1, 1], "RUL": [14, 13, 12, 11, 10]}, {}, ("running", 15)),
        ({"is_censored": [0, 0, 0, 0, 1]}, {}, ("running", None)),
        ({"censored": [1, 1, 1, 1, 0]}, {}, ("failed", 5)),
        ({"healthy": ["yes"] * 5}, {"outcome_column": "healthy"}, ("running", None)),
        ({"c": [0] * 5}, {"censored_column": "c"}, ("failed", 5)),
        ({"status": ["OK"] * 4 + ["Broken"]}, {}, (None, None)),
        ({"status": ["OK"] * 4 + ["Broken"]}, {"fails_at": "status == Broken"}, ("failed", 5)),
        ({"status": ["running"] * 5}, {"all_failed": True}, ("failed", 5)),
        ({"code": [2] * 5}, {"fails_at": "code == 2"}, ("failed", 5)),
        ({"mode": ["run", "run", "TRIP", "trip", "run"]}, {"fails_at": "mode == trip"}, ("failed", 3)),
        ({"RUL": [9] * 5}, {"fails_at": "flow > 2"}, ("failed", 3)),
        ({"RUL": [4, 3, 2, 1, 0]}, {"fails_at": "flow > 9"}, ("running", None)),
        ({"RUL": [0.4, 0.3, 0.2, 0.1, 0]}, {}, ("failed", 5)),
        ({"RUL": [90, 80, 70, 60, 50]}, {}, ("running", 10)),
        ({"RUL": [31, 22, 17, 6, 0]}, {}, ("failed", 5)),
        ({"RUL": [-1] * 5}, {}, ("running", None)),
        ({"RUL": [0] * 5}, {}, ("running", None)),
        ({"cycle_life": [-1] * 5}, {}, ("running", None)),
        ({}, {"none_failed": True, "name": "train_FD002.csv"}, ("running", None)),
        ({"event": [0, 0, 0, 0, 1]}, {"outcome_column": "event"}, ("failed", 5)),
        ({"RUL": [3, 3, 2, 1, 0]}, {}, ("failed", 5)),
        ({"RUL": [2, 1, 0, 0, 0]}, {}, ("failed", 3)),
        ({"RUL": [9, 8, 7, 6, 5]}, {"name": "train_FD001.txt"}, ("running", 10)),
        ({"RUL": [5, 4, 3, 2, 1]}, {}, ("failed", 6)),
        ({"RUL": [125] * 5}, {}, ("running", None)),
        ({"left": [4, 3, 2, 1, 0]}, {"rul_column": "left"}, ("failed", 5)),
        ({"cycle_life": [3] * 5}, {}, ("failed", 3)),
        ({"cycle_life": [6] * 5}, {}, ("failed", 6)),
        ({"cycle_life": [60] * 5}, {}, ("running", 60)),
        ({"cycle_life": {}}, {}, ("running", None)),
        ({"max_cycle": [5] * 5}, {}, (None, None)),
    ],
)
def test_outcomes(read, columns, layout, verdict):
    history = read(table(range(1, 6), **columns), **layout)
    assert verdicts(history) == [verdict]
    assert history.channels == ("flow",)


def test_a_stated_outcome_overrules_all_failed(read):
    content = table(range(1, 6), outcome=["running"] * 5)
    with pytest.raises(UserError, match="--all-failed has no effect"):
        read(content, all_failed=True)
    both = "engine,cycle,flow,outcome\nA,1,0.5,running\nB,1,0.6,\n"
    assert verdicts(read(both, all_failed=True)) == [("running", None), ("failed", 1)]


@pytest.mark.parametrize("cycles", [TWO_LIVES, range(1, 31)])
@pytest.mark.parametrize("outcome", [["failed"] * 20 + ["running"] * 10, {19: "failed", 29: "running"}])
def test_an_outcome_ends_a_life_whether_or_not_the_counter_resets(read, cycles, outcome):
    history = read(table(cycles, outcome=outcome))
    assert verdicts(history) == [("failed", 20), ("running", None)]
    assert history.lives[1].origin is Origin.EVENT


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"outcome": {4: "faild"}}, "row 6, column 'outcome': 'faild'"),
        ({"RUL": [9, 4, 3, 8, 1]}, "column 'RUL'.*--ignore"),
        ({"RUL": [4, 3, "two", 1, 0]}, "row 4, column 'RUL'"),
        ({"lifetime": [1, 2, 3, 4, 5]}, "row 3, column 'lifetime'"),
    ],
)
def test_senseless_labels_stop_training_and_not_prediction(read, bundle, columns, message):
    with pytest.raises(UserError, match=message):
        read(table(range(1, 6), **columns))
    content = table(range(1, 6), **columns).replace("flow", "T24")
    with pytest.raises(UserError, match=message):
        read(content, bundle.spec, labels=True)
    assert verdicts(read(content, bundle.spec)) == [(None, None)]


@pytest.mark.parametrize(
    "time",
    [
        *(
            "2027-01-05T09:30:00Z",
            "2027-01-05 09:30",
            "2027-01-05T11:30:00.000+02:00",
            "2027-01-04T22:00-1130",
        ),
        *("2027/01/05 9:30", "05.01.2027 09:30:00", "5 Jan 2027 9:30 AM", '"January 5, 2027 09:30"'),
        *(1799141400, 1799141400000, 1799141400 * 10**6, 1799141400 * 10**9, 46392.3958333333),
        *("05-Jan-27 09:30:00", "2027-01-05T09:30:00.000000000Z", '"Tue, 05 Jan 2027 09:30:00 GMT"'),
    ],
)
def test_times(read, time):
    assert read(table([1], date=[time])).lives[0].times.tolist() == [1799141400]


@pytest.mark.parametrize("time", ["01/02/2027", "06/03/26", "2027-02-30", "2027-01-05 25:00", "46392"])
def test_a_time_without_one_meaning_is_not_guessed(read, time):
    content = table([1], time=[time])
    for layout in ({}, {"time_column": "time"}):
        with pytest.raises(UserError, match=r"row 2, column 'time'.*--ignore 'time'"):
            read(content, **layout)
    assert read(content, ignore=("time",)).lives[0].times is None


def test_a_time_of_day_beside_a_counter_is_left_out(read, caplog):
    assert read(table([1, 2], time=["09:30:00", "09:40:00"])).lives[0].times is None
    assert "'time' holds no dates" in caplog.text


@pytest.mark.parametrize(
    ("dates", "layout"),
    [
        (["05/01/2027 21:30", "13/01/2027"], {}),
        (["1/5/2027 9:30 PM", "1/13/2027"], {}),
        (["05-01-2027 21:30", ""], {"date_order": "dmy"}),
        (["01/05/27 21:30", ""], {"date_order": "mdy"}),
    ],
)
def test_the_column_or_the_user_says_whether_days_come_first(read, dates, layout):
    assert read(table([1, 2], date=dates), **layout).lives[0].times[0] == 1799141400 + 12 * 3600


@pytest.mark.parametrize(
    "time",
    [
        *("2027-01-05T09:30:00.123456Z", "2027-01-05 09:30:00.5", "2027-01-05T09:30:00-03:30"),
        *("1799141400.25", 1799141400250, 1799141400250001, 1799141400250001000, 50_000_000_000),
        *(641, 0, "1970-01-01T00:10:41Z"),
    ],
)
def test_times_are_those_of_mqtt(read, time):
    found = read(table([1], time=[time]) + "\nB,1,0.5,2027-01-06T00:00Z").lives[0].times[0]
    assert found == pytest.approx(seconds_since_1970(time) or float("nan"), abs=1e-6, rel=0, nan_ok=True)


def test_an_engine_with_too_many_lives_is_refused(read):
    with pytest.raises(UserError, match=r"row 2, column 'engine'.*2,000 lives"):
        read(table([1, 2, 3, 4, 5] * 2001))
