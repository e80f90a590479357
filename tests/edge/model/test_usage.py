"""Days left follow an engine's own calendar, and a gap is a step longer than its usual one."""

import numpy as np
import pytest

from ruld.model.estimator import Estimator
from tests.support.stream import START, life_of

DAY = 86_400


def hundred_left(inputs):
    return np.tile(np.float32((100, 80, 120)), (len(inputs["window"]), 1))


@pytest.fixture
def follow(spec):
    """Estimates of one engine whose readings come on these days, fed in so many batches."""

    def followed(days, cycles=None, batches=1):
        estimator, count = Estimator(spec, hundred_left), len(days)
        slots, values = np.full(count, estimator.open()), life_of(0)[np.arange(count) % 131]
        cycles = np.arange(count) + 1 if cycles is None else cycles
        times = START + DAY * np.asarray(days, float)
        parts = [
            estimator.advance(slots[at], cycles[at], values[at], times=times[at])
            for at in np.array_split(np.arange(count), batches)
        ]
        return type(parts[0]).join(parts)

    return followed


def calendar(weeks, weekdays, hours):
    return np.array(
        [7 * week + day + hour / 24 for week in range(weeks) for day in weekdays for hour in hours]
    )


def pace(found):
    return found.days[:, 0] / found.rul


def test_days_and_their_bounds_are_cycles_at_the_engines_rate(follow):
    found = follow(np.arange(40) / 4)
    assert np.isnan(found.days[:3]).all()
    np.testing.assert_allclose(found.days[3:], np.c_[found.rul, found.low, found.high][3:] / 4, atol=0.006)


@pytest.mark.parametrize(
    ("weekdays", "hours"),
    [(range(5), [9]), (range(5), range(8, 16)), (range(5), range(24)), ((5, 6), (9, 12, 15)), ([2], [9])],
)
def test_weekends_count_on_whichever_day_one_asks(follow, weekdays, hours):
    week = len(weekdays) * len(hours)
    np.testing.assert_allclose(pace(follow(calendar(10, weekdays, hours)))[-week:], 7 / week, rtol=0.15)


@pytest.mark.parametrize(("step", "idle"), [(1 / 24, 14), (1, 14), (1, 90), (7, 90), (30, 400)])
@pytest.mark.parametrize("after", [1, 40])
def test_a_lay_up_does_not_count(follow, step, idle, after):
    days = step * np.arange(60) + idle * (np.arange(60) >= after)
    np.testing.assert_allclose(pace(follow(days))[7:], step, rtol=0.01)


def test_a_new_rate_takes_over(follow):
    days = np.concatenate((np.arange(100), 100 + np.arange(100) / 4))
    assert pace(follow(days))[[99, -1]] == pytest.approx((1, 0.25), rel=0.06)


def test_lost_readings_and_untimed_ones_leave_the_rate_alone(follow):
    cycles = np.concatenate((np.arange(1, 30), np.arange(70, 100)))
    days = np.where(cycles % 10 < 3, np.nan, cycles / 2)
    np.testing.assert_allclose(pace(follow(days, cycles))[8:], 0.5, rtol=0.01)


def test_an_outage_whose_backlog_has_only_a_time_of_arrival_leaves_the_rate_alone(follow):
    days = np.arange(70.0)
    days[40], days[41:55] = 54, np.nan
    np.testing.assert_allclose(pace(follow(days))[3:], 1, rtol=0.01)


@pytest.mark.parametrize("days", [np.full(20, np.nan), np.zeros(20), -np.arange(20.0)])
def test_days_are_unknown_without_advancing_times(follow, days):
    assert np.isnan(follow(days).days).all()


def test_a_backlog_gives_what_live_readings_give(follow):
    days = calendar(5, range(5), (8, 14))
    days[[7, 8, 30]] = np.nan
    np.testing.assert_array_equal(follow(days).days, follow(days, batches=len(days)).days)


@pytest.mark.parametrize("step", [1, 2, 100])
def test_a_gap_is_a_step_longer_than_usual(follow, step):
    cycles = 1 + step * np.delete(np.arange(40), [20, 30, 31, 33])
    flags = follow(np.arange(len(cycles)), cycles, batches=9).flags
    assert [row for row in range(5, len(flags)) if "gap" in flags[row]] == [20, 29, 30]
