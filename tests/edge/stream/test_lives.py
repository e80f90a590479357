"""Promises 2, 4 and 5, case by case."""

import pytest

from ruld.domain.lives import Origin
from ruld.domain.readings import timestamp
from tests.support.stream import START, estimate_alone, event, fingerprint, reading, readings


@pytest.mark.parametrize("first", [0, 1, 150, 14_000])
def test_the_first_reading_gets_an_estimate_whatever_its_counter_says(stream, first):
    (estimate,) = stream.send(reading(first)).estimates
    assert (estimate["life"], estimate["cycle"], estimate["time"]) == (1, first, timestamp(START))
    assert estimate["rul"] is not None
    assert ("joined_late" in estimate["flags"]) == (first > 1)


def test_a_repeat_changes_nothing_however_it_is_spelt(stream):
    stream.send(*readings(1, 5))
    respelt = {key.replace("sensor_", "S"): value for key, value in reversed(reading(3).items())}
    assert not stream.send(reading(3), respelt | {"note": "resent"}).messages
    assert stream.processor.totals.repeats == 2


def test_a_repeat_from_the_life_before_is_not_the_next_cycle(stream):
    stream.send(*readings(1, 9), event("overhaul", 9), *readings(1, 3, seed=1))
    assert not stream.send(*readings(4, 8)).messages
    assert stream.send(reading(4, seed=1)).places == [(2, 4)]


def test_a_late_reading_is_not_retained_and_the_newest_is_recomputed(stream):
    stream.send(*readings(1, 3), *readings(5, 8))
    sent = stream.send(reading(4))
    own, newest = sent.estimates
    assert (own["cycle"], own["flags"][-1], sent.messages[0].retain) == (4, "late", False)
    assert own["rul"] == estimate_alone(readings(1, 4), fingerprint)["rul"]
    assert newest == sent.retained("rul")
    assert (newest["cycle"], newest["rul"]) == (8, estimate_alone(readings(1, 8), fingerprint)["rul"])


@pytest.mark.parametrize("cycles", [range(4, 30), range(29, 3, -1), [9, 20, 5, 6, 25, 4]])
def test_a_run_of_late_readings_has_the_newest_recomputed_once(open_stream, cycles):
    singly, together = open_stream(), open_stream()
    for each in (singly, together):
        each.send(*readings(1, 3), *readings(30, 33))
    for cycle in cycles:
        singly.send(reading(cycle))
    sent = together.send(*map(reading, cycles))
    assert sent.places == [(1, cycle) for cycle in (*sorted(cycles), 33)]
    assert sent.estimates[-1] == singly.all.retained("rul")


def test_a_backlog_from_before_the_first_reading_is_history(stream):
    stream.send(*readings(100, 104), *readings(1, 99))
    assert stream.spans() == [(1, 1, 104, "running")]
    assert stream.all.retained("rul")["flags"] == []


@pytest.mark.parametrize("first", [40, 100])
def test_low_cycles_that_were_measured_later_are_a_restart(stream, first):
    stream.send(*readings(first, first + 4, time=START - 100), *readings(1, 3, time=START))
    assert stream.spans() == [(1, first, first + 4, None), (2, 1, 3, "running")]


@pytest.mark.parametrize(("cycle", "reason"), [(0, "stray_cycle"), (2, "conflict"), (10**9, "stray_cycle")])
def test_a_stray_is_held_and_then_rejected(stream, cycle, reason):
    stream.send(*readings(1, 9))
    assert not stream.send(reading(cycle, seed=1)).messages
    stream.restart()
    sent = stream.send(reading(10))
    assert (sent.places, sent.reasons) == ([(1, 10)], [reason])


def test_a_stray_that_comes_first_does_not_freeze_the_life(stream):
    sent = stream.send(reading(999_999), *readings(1, 3))
    assert (stream.spans(), sent.reasons) == ([(1, 1, 3, "running")], ["stray_cycle"])
    assert sent.retained("rul")["flags"] == ["warming_up"]


def test_three_ascending_conflicts_begin_a_life_across_restarts_of_the_daemon(stream):
    stream.send(*readings(1, 9))
    for cycle in (1, 2):
        assert not stream.send(reading(cycle, seed=1)).messages
        stream.restart()
    sent = stream.send(reading(3, seed=1))
    assert sent.places == [(2, 1), (2, 2), (2, 3)]
    assert all("counter_restart" in estimate["flags"] for estimate in sent.estimates)


def test_a_restart_survives_a_stray_a_swap_and_a_hole_in_the_old_life(stream):
    stream.send(*readings(1, 2), *readings(4, 20))
    stream.send(*(reading(cycle, seed=1) for cycle in (2, 1, 10**6, 3, 4, 5, 6)))
    assert [len(stored) for _, stored in stream.lives()] == [19, 6]
    assert stream.all.reasons == ["stray_cycle"]


@pytest.mark.parametrize("marked", [True, False])
def test_strays_that_are_sent_again_do_not_make_a_restart(stream, marked):
    stream.send(*readings(1, 9))
    batch = [reading(1, seed=1), reading(10), reading(2, seed=1), reading(11), reading(3, seed=1)]
    stream.send(*batch)
    stream.restart()
    stream.send(*batch, reading(12), redelivered=marked)
    assert stream.spans() == [(1, 1, 12, "running")]


def test_a_redelivered_stray_does_not_join_the_life_that_has_begun_since(stream):
    stream.send(*readings(1, 9))
    batch = [reading(2, seed=2), reading(10), event("overhaul", 10), reading(1, seed=1)]
    stream.send(*batch)
    assert not stream.send(*batch, redelivered=True).messages


def test_a_long_gap_is_confirmed_by_three(stream):
    stream.send(*readings(1, 9))
    sent = stream.send(*readings(100, 102))
    assert sent.places == [(1, 100), (1, 101), (1, 102)]
    assert "gap" in sent.estimates[0]["flags"]


@pytest.mark.parametrize("arrives_after", [0, 5, 9, 10, 11, 12, 16])
@pytest.mark.parametrize("next_cycle", [1, 11])
def test_an_event_applies_once_and_to_its_cycle_whenever_it_arrives(stream, arrives_after, next_cycle):
    new_life = readings(next_cycle, next_cycle + 5, seed=1)
    documents = readings(1, 10) + new_life
    documents.insert(arrives_after, event("overhaul", 10))
    stream.send(*documents)
    assert not stream.send(event("overhaul", 10)).messages
    assert stream.spans() == [(1, 1, 10, "preventive"), (2, next_cycle, next_cycle + 5, "running")]
    expected = estimate_alone(new_life, fingerprint, Origin.EVENT)
    assert expected.items() <= stream.all.retained("rul").items()


def test_an_event_for_a_cycle_that_is_never_logged_applies_when_the_counter_resets(stream):
    sent = stream.send(*readings(1, 9), event("failure", 12), *readings(1, 20, seed=1))
    assert stream.spans() == [(1, 1, 9, "failed"), (2, 1, 20, "running")]
    assert "counter_restart" not in sent.retained("rul")["flags"]


@pytest.mark.parametrize("overhauled_at", [9, 10])
def test_a_failure_and_its_overhaul_are_one_ending(stream, overhauled_at):
    stream.send(*readings(1, 9), event("failure", 9), event("overhaul", overhauled_at), *readings(1, 15, 1))
    assert stream.spans() == [(1, 1, 9, "failed"), (2, 1, 15, "running")]


@pytest.mark.parametrize("arrives_after", [9, 14])
def test_overhauls_at_a_fixed_interval_each_end_a_life(stream, arrives_after):
    documents = readings(1, 9, seed=1) + readings(1, 5, seed=2)
    documents.insert(arrives_after, event("overhaul", 9))
    stream.send(*readings(1, 9), event("overhaul", 9), *documents)
    assert [outcome for *_, outcome in stream.spans()] == ["preventive", "preventive", "running"]


def test_a_repeated_event_does_not_end_a_life_that_runs_on(stream):
    stream.send(
        *readings(1, 9), event("overhaul", 9), *readings(1, 9, 1), event("overhaul", 9), reading(10, 1)
    )
    assert stream.spans()[-1] == (2, 1, 10, "running")


@pytest.mark.parametrize("readings_first", [0, 3])
def test_a_retained_event_from_a_life_never_seen_does_not_end_this_one(stream, readings_first):
    stream.send(*readings(1, readings_first))
    stream.send(event("overhaul", 80), retained=True)
    stream.send(*readings(readings_first + 1, 90))
    stream.send(event("overhaul", 80), retained=True)
    assert stream.spans() == [(1, 1, 90, "running")]


@pytest.mark.parametrize("readings_between", [0, 5])
def test_events_out_of_order_split_an_earlier_life_and_renumber(stream, readings_between):
    stream.send(*readings(1, 90), event("overhaul", 90), *readings(91, 90 + readings_between))
    stream.send(event("failure", 20), *readings(91 + readings_between, 96))
    assert stream.spans() == [(1, 1, 20, "failed"), (2, 21, 90, "preventive"), (3, 91, 96, "running")]
    assert stream.all.retained("rul")["life"] == stream.all.retained("alert")["life"] == 3


def test_a_late_reading_of_an_ended_life_goes_there(stream):
    stream.send(*readings(1, 17), *readings(19, 20), event("overhaul", 20), *readings(1, 3, seed=1))
    assert stream.send(reading(18)).places == [(1, 18), (2, 3)]


def test_a_wide_hole_in_an_ended_life_does_not_swallow_the_open_one(stream):
    stream.send(*readings(1, 5), *readings(40, 45), event("overhaul", 45), *readings(1, 3, seed=1))
    assert stream.send(*readings(15, 16, seed=1)).places == [(2, 15), (2, 16)]


def test_a_replaced_sensor_reaches_the_estimator_even_late(stream):
    stream.send(*readings(1, 40))
    revised = stream.send(event("sensor_replaced", 38, sensor="T24")).retained("rul")
    expected = estimate_alone(readings(1, 40), fingerprint, replacements=[("sensor_2", 38)])
    assert expected.items() <= revised.items()


def test_a_second_reading_with_one_cycle_and_time_is_reported(stream):
    stream.send(*(each | {"time": START + each["cycle"]} for each in readings(1, 9)))
    sent = stream.send(reading(9, seed=1, time=START + 9))
    assert (sent.places, sent.reasons) == ([], ["conflict"])


def test_a_reading_with_a_time_and_no_cycle_is_the_next_of_an_engine_that_has_readings(stream):
    uncounted = {name: value for name, value in reading(4, time=START + 4).items() if name != "cycle"}
    assert stream.send(uncounted).reasons == ["bad_cycle"]
    stream.send(*(each | {"time": START + each["cycle"]} for each in readings(1, 3)))
    assert stream.send(uncounted).places == [(1, 4)]


def test_an_engine_that_never_gave_a_reading_falls_silent(stream):
    assert not stream.send(*[b"{"] * 5).retained("alert")["stale"]
    assert stream.maintain(2 * 86_400).retained("alert")["stale"]
