"""The life rules alone: counters, times and events in, lives out."""

import random
from itertools import product

import numpy as np
import pytest

from ruld.domain.lives import Origin
from ruld.domain.readings import Event
from ruld.history.lives import Arrivals, ArrivedEvent, derive_lives
from ruld.history.lives.arrivals import fingerprints

START, HOUR, DAY = 1_790_000_000.0, 3600, 86_400
TIMED = pytest.mark.parametrize("timed", [True, False], ids=["timed", "untimed"])


def run(first, last, step=1):
    return list(range(first, last + 1, step))


def derive(*input_, timed=True, times=None, order=None, max_gap=50, **marks):
    """Lists of counters and events, as measured. `order` is that in which the readings arrive."""
    counters, events = [], []
    for part in input_:
        if isinstance(part, Event):
            events.append(ArrivedEvent(part, len(counters), START + HOUR * len(counters), **marks))
        else:
            counters += part
    order = np.arange(len(counters)) if order is None else np.array(order)
    real = START + HOUR * np.arange(len(counters))
    times = np.array(times, float) if times is not None else real if timed else real * np.nan
    values = order[:, None] * 1.0
    arrivals = Arrivals(np.array(counters, np.int64)[order], times[order], real, fingerprints(values))
    return derive_lives(arrivals, events, max_gap)


def cycles(derived):
    return [life.cycles.tolist() for life in derived.lives]


def outcomes(derived):
    return [(len(life.rows), life.outcome) for life in derived.lives]


@TIMED
@pytest.mark.parametrize("offset", [1024, 45, -30, 10**9])
@pytest.mark.parametrize("length", [1, 2, 3, 8])
def test_wrong_numbers_that_fill_their_hole_are_put_right(timed, offset, length):
    derived = derive(run(1, 40), run(41 + offset, 40 + length + offset), run(41 + length, 99), timed=timed)
    assert cycles(derived) == [run(1, 99)]
    assert derived.lives[0].rows.tolist() == run(0, 98)


@TIMED
@pytest.mark.parametrize("foreign", [1, 20, 150, 400, 10**6])
@pytest.mark.parametrize("length", [1, 3, 5])
def test_an_engine_that_borrows_the_id_leaves_no_trace(timed, foreign, length):
    derived = derive(run(1, 170), run(foreign, foreign + length - 1), run(171, 190), timed=timed)
    assert cycles(derived) == [run(1, 190)]
    assert derived.strays.tolist() == run(170, 169 + length)


def test_readings_a_little_ahead_are_strays_once_the_counter_returns():
    derived = derive(run(1, 170), run(180, 182), run(171, 190))
    assert (cycles(derived), derived.strays.tolist()) == ([run(1, 190)], [170, 171, 172])


@TIMED
def test_a_counter_that_sticks_goes_on_counting(timed):
    assert cycles(derive(run(1, 50), [50] * 30, timed=timed)) == [run(1, 80)]
    assert cycles(derive(run(1, 50), [50] * 30, run(81, 90), timed=timed)) == [run(1, 90)]
    assert cycles(derive(run(1, 50), [50] * 30, run(51, 60), timed=timed)) == [run(1, 90)]


@TIMED
def test_a_counter_that_slips_back_does_not_end_the_life(timed):
    assert cycles(derive(run(1, 170), run(120, 139), timed=timed)) == [run(1, 190)]
    assert cycles(derive(run(1, 255), run(0, 20), timed=timed)) == [run(1, 276)]
    assert cycles(derive(run(65_500, 65_535), run(0, 20), timed=timed)) == [run(65_500, 65_556)]


@TIMED
def test_a_counter_in_wide_steps_is_used(timed):
    assert cycles(derive(run(100, 3000, 100), timed=timed)) == [run(1, 30)]
    assert cycles(derive(run(1, 20), run(120, 1020, 100), timed=timed)) == [run(1, 30)]
    assert cycles(derive(run(100, 3000, 100), timed=timed, max_gap=200)) == [run(100, 3000, 100)]
    derived = derive(run(100, 900, 100), Event("overhaul", 900), run(100, 300, 100), timed=timed, max_gap=200)
    assert [life.origin for life in derived.lives] == [Origin.FIRST_SEEN, Origin.EVENT]


def test_a_reading_with_no_counter_is_the_next_cycle():
    assert cycles(derive(run(1, 9), [-1, -1], run(12, 15))) == [run(1, 15)]


@TIMED
def test_a_strange_counter_is_held_until_three_agree(timed):
    assert derive(run(1, 90), [1, 2], timed=timed).held.tolist() == [90, 91]
    derived = derive(run(1, 90), [1, 2, 3], timed=timed)
    assert (cycles(derived), derived.lives[1].origin) == ([run(1, 90), [1, 2, 3]], Origin.RESTART)


@pytest.mark.parametrize("seed", range(20))
def test_with_times_the_order_of_arrival_changes_nothing(seed):
    parts = run(151, 190), run(1, 40), [1065, 1066, 1067], run(44, 80), [7], run(81, 90), run(1, 60)
    order = np.random.default_rng(seed).permutation(sum(map(len, parts)))
    derived = derive(*parts, order=order)
    assert cycles(derived) == [run(151, 190), run(1, 90), run(1, 60)]
    assert order[derived.strays].tolist() == [120]


@pytest.mark.parametrize("seed", range(5))
def test_without_times_a_backlog_takes_its_place_in_any_order(seed):
    middle = np.random.default_rng(seed).permutation(run(10, 189)).tolist() if seed else run(10, 189)[::-1]
    assert cycles(derive(run(1, 200), order=[*run(0, 9), *run(190, 199), *middle], timed=False)) == [
        run(1, 200)
    ]
    assert cycles(derive(run(1, 200), order=run(0, 199)[::-1], timed=False)) == [run(1, 200)]


def test_without_times_low_cycles_may_be_history_or_a_restart():
    undecided = derive(run(100, 120), run(1, 30), timed=False)
    assert cycles(undecided) == [run(100, 120), run(1, 30)]
    assert undecided.in_doubt and derive(run(40, 60), run(1, 20), timed=False).in_doubt
    for history in ([run(1, 99)], [run(1, 99), [121]], [run(1, 30), [121]]):
        derived = derive(run(100, 120), *history, timed=False)
        assert (len(derived.lives), derived.in_doubt, len(derived.strays)) == (1, False, 0)
    for first in (40, 100):
        assert cycles(derive(run(first, 120), run(1, 110), timed=False)) == [run(first, 120), run(1, 110)]


@pytest.mark.parametrize("error", [-26 * 365 * DAY, -5.5 * HOUR, 400 * DAY])
@pytest.mark.parametrize("wrong", [slice(50, 51), slice(50, 60), slice(50, None), slice(0, 10)])
def test_a_loggers_wrong_clock_costs_only_the_times(error, wrong):
    times = START + HOUR * np.arange(100)
    times[wrong] += error
    derived = derive(run(1, 100), times=times)
    assert (cycles(derived), derived.lives[0].rows.tolist()) == ([run(1, 100)], run(0, 99))


@pytest.mark.parametrize("error", [-26 * 365 * DAY, -30 * DAY, -30 * HOUR, -4.5 * HOUR, 400 * DAY])
@pytest.mark.parametrize("lost", [0, 1, 7])
@pytest.mark.parametrize("lasts", [30, 999])
def test_a_clock_that_slips_while_readings_are_lost_and_swapped(error, lost, lasts):
    counters = run(1, 60) + run(1, 50) + run(51 + lost, 140)
    times, order = START + HOUR * np.arange(len(counters)), np.arange(len(counters))
    times[110 : 110 + lasts] += error
    order[[120, 121]] = 121, 120
    derived = derive(counters, times=times, order=order)
    assert cycles(derived) == [counters[:60], counters[60:]]


@pytest.mark.parametrize("error", [-26 * 365 * DAY, -30 * DAY, -30 * HOUR])
def test_a_clock_that_is_put_back_at_an_overhaul(error):
    times = START + HOUR * np.arange(150) + error * (np.arange(150) >= 60)
    derived = derive(run(1, 60), Event("overhaul", 60), run(1, 90), times=times)
    assert outcomes(derived) == [(60, "preventive"), (90, "running")]


@pytest.mark.parametrize("clock", ["frozen", "a year ahead"])
def test_an_event_is_placed_by_our_clock_where_the_engines_is_wrong(clock):
    times = START + HOUR * np.arange(100)
    times[40:] = times[40] if clock == "frozen" else times[40:] + 365 * DAY
    derived = derive(run(1, 70), Event("overhaul", time=START + 69.5 * HOUR), run(71, 100), times=times)
    assert outcomes(derived) == [(70, "preventive"), (30, "running")]


@TIMED
@pytest.mark.parametrize("seed", range(5))
def test_a_counter_that_turns_to_noise_is_ignored(timed, seed):
    noise = np.random.default_rng(seed).integers(400, size=60).tolist()
    derived = derive(run(1, 100), noise, timed=timed)
    assert derived.rows[-50:].tolist() == run(110, 159)
    assert (len(derived.lives), len(derived.held)) == (1, 0)


@TIMED
def test_a_leap_that_no_engine_could_run_is_one_cycle(timed):
    assert cycles(derive(run(1, 50), run(10**9, 10**9 + 9), timed=timed)) == [run(1, 60)]


def test_lost_readings_that_happen_to_make_up_for_a_restart_do_not_hide_it():
    counters = run(1, 20) + run(1, 60, 2)
    times = START + HOUR * np.array(run(1, 20) + run(21, 80, 2))
    assert cycles(derive(counters, times=times)) == [run(1, 20), run(1, 60, 2)]


def test_readings_with_and_without_times_mix():
    times = np.where(np.arange(60) % 7 == 0, np.nan, START - 99 * DAY + HOUR * np.arange(60))
    assert cycles(derive(run(1, 40), run(1, 20), times=times)) == [run(1, 40), run(1, 20)]


def test_a_restart_within_one_date():
    times = START + DAY * (np.arange(60) // 6)
    assert cycles(derive(run(1, 39), run(1, 21), times=times)) == [run(1, 39), run(1, 21)]


def test_old_cycles_sent_again_are_repeats():
    counters, again = np.array(run(1, 90) + run(1, 60)), np.r_[0:90, 0:60]
    values = np.random.default_rng(0).normal(size=(90, 3))[again]
    values[90:] = values[90:].astype(np.float32)
    for times in (START + again, START + np.arange(150.0), None):
        derived = derive_lives(Arrivals.of_table(counters, times, values))
        assert (cycles(derived), derived.repeats.tolist()) == ([run(1, 90)], run(90, 149))


@TIMED
@pytest.mark.parametrize("arrives_after", [0, 5, 9, 10, 11, 12, 16])
@pytest.mark.parametrize("next_cycle", [1, 11])
@pytest.mark.parametrize("named", [{"cycle": 10}, {"time": START + 9.5 * HOUR}])
def test_an_event_ends_its_life_whenever_it_arrives(timed, arrives_after, next_cycle, named):
    counters = run(1, 10) + run(next_cycle, next_cycle + 5)
    derived = derive(
        counters[:arrives_after], Event("failure", **named), counters[arrives_after:], timed=timed
    )
    assert outcomes(derived) == [(10, "failed"), (6, "running")]
    assert (derived.lives[0].failure_cycle, derived.lives[1].origin) == (10, Origin.EVENT)


@TIMED
@pytest.mark.parametrize(
    "again", [Event("overhaul", 185), Event("failure", 185), Event("overhaul", 190, id="b")]
)
@pytest.mark.parametrize("at", [1, 10, 150])
def test_an_ending_entered_again_does_not_fire_a_life_later(timed, again, at):
    derived = derive(run(1, 190), Event("overhaul", 190), run(1, at), again, run(at + 1, 230), timed=timed)
    assert outcomes(derived) == [(190, "preventive"), (230, "running")]


@pytest.mark.parametrize("seen", [[], run(150, 160)])
def test_a_retained_event_from_the_life_before_does_nothing(seen):
    derived = derive(seen, Event("overhaul", 190), run(161, 220), retained=True)
    assert outcomes(derived) == [(len(seen) + 60, "running")]


def test_overhauls_at_one_age_each_end_a_life():
    lives = [part for name in "abc" for part in (run(1, 9), Event("overhaul", 9, id=name))]
    assert outcomes(derive(*lives, run(1, 2))) == [(9, "preventive")] * 3 + [(2, "running")]


def test_an_event_that_is_ahead_waits():
    for event in (Event("overhaul", 30), Event("overhaul", time=START + 29.5 * HOUR)):
        assert len(derive(run(1, 20), event, run(21, 25)).lives) == 1
        assert outcomes(derive(run(1, 20), event, run(21, 35))) == [(30, "preventive"), (5, "running")]


def test_a_date_finds_the_restart_of_that_day():
    date = (START + 60 * HOUR) // DAY * DAY
    derived = derive(run(1, 65), run(1, 30), Event("overhaul", time=date, is_date=True))
    assert outcomes(derived) == [(65, "preventive"), (30, "running")]


def test_a_date_with_no_restart_is_that_days_longest_stop():
    midnight = START // DAY * DAY
    times = midnight + HOUR * np.array([*range(-10, 9), *range(14, 40)])
    derived = derive(run(1, 45), Event("failure", time=midnight, is_date=True), times=times)
    assert outcomes(derived) == [(19, "failed"), (26, "running")]


@pytest.mark.parametrize("seed", range(20))
def test_any_nonsense_gives_each_reading_one_place(seed):
    chance = random.Random(seed)
    for _ in range(50):
        parts = []
        for _ in range(chance.randint(1, 14)):
            start = chance.choice([-1, 0, 1, 1, 2, 5, 9, 12, 20, 60, 61, 200, 5000])
            length, step = chance.choice([1, 1, 2, 3, 4, 12]), chance.choice([1, 1, 1, 0, -1, 2, 100])
            kind = chance.choice(["overhaul", "failure", "retire", "restart"])
            place = chance.choice([{"cycle": max(start, 0)}, {"time": START + start * HOUR}])
            readings = [max(-1, start + row * step) for row in range(length)]
            parts.append(Event(kind, **place) if chance.random() < 0.2 else readings)
        count, odds = sum(len(part) for part in parts if isinstance(part, list)), chance.choice([0, 0.1, 1])
        times = [START + HOUR * chance.choice([row] * 9 + [0, 999]) for row in range(count)]
        derived = derive(*parts, times=[np.nan if chance.random() < odds else each for each in times])
        rows = [life.rows for life in derived.lives] + [derived.strays, derived.held, derived.repeats]
        assert sorted(np.concatenate(rows).tolist()) == list(range(count))
        assert all((np.diff(life.cycles) > 0).all() and (life.cycles >= 0).all() for life in derived.lives)


@TIMED
@pytest.mark.parametrize("later", [[2, 3], [4, 57], [58, 59], [59, 60], [60, 1]])
def test_strays_in_pairs_begin_no_life(timed, later):
    ending = [61], Event("overhaul", 61), run(1, 6)
    for earlier in product((1, 2, 3, 4, 57, 58, 59, 10**9), repeat=2):
        derived = derive(run(1, 6), run(57, 59), earlier, [60], later, *ending, timed=timed)
        assert cycles(derived) == [run(1, 6) + run(57, 61), run(1, 6)], earlier


@pytest.mark.parametrize("count", [30, 100, 300])
def test_a_sparse_part_of_a_timed_backlog_has_no_strays(count):
    counters = np.random.default_rng(count).choice(10_000, count, replace=False) + 1
    derived = derive(counters.tolist(), times=START - 10**7 + 60 * counters)
    assert [life.counters.tolist() for life in derived.lives] == [sorted(counters.tolist())]


@TIMED
@pytest.mark.parametrize("length", [50, 5000], ids=["weighed", "quick"])
@pytest.mark.parametrize("times_each", [2, 3])
def test_of_counters_that_each_come_again_the_first_stands(timed, length, times_each):
    life = np.repeat(run(1, length), times_each).tolist()
    derived = derive(life, Event("overhaul", length), life, timed=timed)
    assert cycles(derived) == [run(1, length)] * 2
    assert derived.rows.tolist() == run(0, 2 * len(life) - 1, times_each)
