"""Events whose dates lie away from the readings: long before them, inside an outage, or ahead."""

import pytest

from tests.edge.stream.test_cases import DAY, HOUR, lengths, live, timed
from tests.support.stream import START, event

YEAR = 365 * DAY


@pytest.mark.parametrize("kind", ["overhaul", "failure"])
@pytest.mark.parametrize("comes_first", [False, True])
@pytest.mark.parametrize(("days_before", "is_new"), [(200, False), (5, False), (1, True)])
def test_an_ending_from_before_the_first_reading(gateway, failing, kind, comes_first, days_before, is_new):
    stream, documents = gateway(), timed(failing[0][-35:], START - 100 * HOUR)
    ending = event(kind, time=documents[0]["time"] - days_before * DAY, id="old")
    unaware = stream.send(*documents, engine="8").estimates[-1]
    for each in [ending, *documents] if comes_first else [*documents, ending]:
        stream.send(each)
    estimate = stream.all.retained("rul")
    assert ("joined_late" not in estimate["flags"]) == is_new
    assert is_new or estimate["rul"] == unaware["rul"]
    assert stream.all.retained("alert")["level"] == "critical"
    assert comes_first or stream.all.receipts[0]["detail"] == "life 1 ended before the engine's first reading"


@pytest.mark.parametrize("behind", [2 * DAY, YEAR, 27 * YEAR])
@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("is_late", [False, True])
def test_an_overhaul_by_true_time_where_the_clock_is_behind(gateway, failing, behind, restarts, is_late):
    stream, (old, new) = gateway(), failing[:2]
    new = new if restarts else [each | {"cycle": len(old) + each["cycle"]} for each in new]
    live(stream, timed(old, stream.now + HOUR - behind))
    overhaul = event("overhaul", time=stream.now + 60)
    stream.now += 120
    if not is_late:
        stream.send(overhaul)
    live(stream, timed(new, stream.now + HOUR - behind))
    if is_late:
        stream.send(overhaul)
    assert stream.spans()[0][3] == "preventive" and lengths(stream) == [len(old), len(new)]
    assert stream.all.retained("alert")["level"] == "critical"


def test_a_backlog_from_before_an_overhaul_still_belongs_before_it(gateway, failing):
    stream, life = gateway(), timed(failing[0], START - 30 * DAY)
    stream.send(*life[:50])
    stream.now += 10
    stream.send(event("overhaul", time=stream.now))
    for start in range(50, len(life), 10):
        stream.now += 10
        sent = stream.send(*life[start : start + 10])
        assert all(each["event"] == "overhaul" for each in sent.alerts)
    assert lengths(stream) == [len(life)] and stream.all.retained("alert")["event"] == "overhaul"


@pytest.mark.parametrize(
    ("days_in", "cycle", "is_new"), [(0.5, 100, False), (20.5, 120, False), (38.5, 138, True)]
)
def test_a_failure_inside_an_outage(gateway, failing, days_in, cycle, is_new):
    stream, life = gateway(), timed(failing[0][:150], START - 150 * DAY, DAY)
    stream.send(*life[:100], *life[140:], event("failure", time=life[99]["time"] + days_in * DAY))
    assert stream.lives()[0][0].failure_cycle == cycle
    assert ("joined_late" not in stream.all.retained("rul")["flags"]) == is_new


def test_a_long_stay_in_the_workshop_is_no_outage(gateway, failing):
    stream, life = gateway(), failing[0]
    stream.send(*timed(life[:100], START - 60 * DAY), event("overhaul", time=START - 50 * DAY))
    assert "joined_late" not in stream.send(*timed(life[100:110], START - DAY)).estimates[-1]["flags"]


def test_a_second_failure_just_after_a_repair_is_critical(gateway, failing):
    stream, life = gateway(), timed(failing[0][:102], START - 102 * HOUR)
    stream.send(*life[:100], event("failure", 100))
    stream.send(*life[100:])
    assert stream.all.retained("alert")["level"] == "ok"
    assert stream.send(event("failure", time=START)).alerts[-1]["level"] == "critical"


def test_a_retirement_next_month_leaves_the_alert(gateway, failing):
    stream = gateway()
    stream.send(*timed(failing[0], START - 8 * DAY), event("retire", time=START + 30 * DAY))
    assert stream.all.retained("alert")["level"] == "critical"


@pytest.mark.parametrize("more", [{"event": "accept"}, {"event": "sensor_replaced", "sensor": "sensor_4"}])
def test_no_change_is_excused_from_long_before_the_first_reading(gateway, failing, more):
    stream = gateway()
    stream.send(*timed(failing[0][-35:], START - 2 * DAY))
    sent = stream.send(more | {"time": START - YEAR})
    assert (sent.reasons, sent.estimates, sent.alerts) == (["unused_event"], [], [])


@pytest.mark.parametrize(("hours_after", "holds"), [(-1, False), (1, True)])
def test_an_acknowledgement_from_before_the_level_rose(gateway, failing, hours_after, holds):
    stream, life = gateway(), timed(failing[0], START - 8 * DAY)
    rose = life[stream.send(*life).alerts[-1]["cycle"] - 1]["time"]
    stream.send(event("acknowledge", time=rose + hours_after * HOUR))
    assert bool(stream.all.retained("alert")["acknowledged"]) == holds


@pytest.mark.parametrize("cycles_in", [-500, 20.5])
def test_an_old_overhaul_leaves_the_episode_and_its_acknowledgement(gateway, failing, cycles_in):
    stream, life = gateway(), timed(failing[0], START - 8 * DAY)
    stream.send(*life, event("acknowledge", time=START))
    before = stream.all.retained("alert")
    after = stream.send(event("overhaul", time=life[0]["time"] + cycles_in * HOUR)).alerts[-1]
    assert after["life"] == 2 and before["acknowledged"]
    assert all(after[key] == before[key] for key in ("episode", "since", "acknowledged"))


@pytest.mark.parametrize("more", [{"event": "accept"}, {"event": "sensor_replaced", "sensor": "sensor_4"}])
def test_no_change_is_excused_from_early_in_an_outage(gateway, failing, more):
    stream, life = gateway(), timed(failing[0][:150], START - 150 * DAY, DAY)
    stream.send(*life[:100], *life[140:])
    assert stream.send(more | {"time": life[101]["time"]}).reasons == ["unused_event"]
    assert stream.send(more | {"time": life[139]["time"]}).reasons == []


def test_a_failure_now_where_a_clock_is_ahead_after_a_backlog(gateway, failing):
    stream, life = gateway(), failing[0]
    stream.send(*timed(life[:-12], START + 3 * HOUR - (len(life) - 12) * HOUR))
    live(stream, timed(life[-12:], START + 3 * HOUR + 60, 60), 60)
    stream.send(event("failure", time=stream.now))
    assert lengths(stream) == [len(life)] and stream.all.retained("alert")["event"] == "failure"


def test_an_overhaul_does_not_hide_readings_from_a_clock_that_is_hours_behind(gateway, failing):
    stream, life = gateway(), timed(failing[0], START + 60 - 3 * HOUR, 60)
    live(stream, life[:-20], 60)
    stream.send(event("overhaul", time=stream.now + 1))
    before = len(stream.all.alerts)
    levels = [live(stream, [each], 60)["level"] for each in life[-20:]]
    assert "ok" not in levels[5:] and stream.all.retained("alert")["blind"]
    assert len(stream.all.alerts) - before <= 2
