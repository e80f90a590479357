"""Events whose dates lie away from the readings: long before them, inside an outage, or ahead."""

import time

import pytest

from tests.edge.stream.test_cases import DAY, HOUR, lengths, live, timed
from tests.support.stream import START, event
from tests.support.tables import run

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
        stream.send(*life[start : start + 10])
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


def planned(life, now):
    return [*timed(life, now - 8 * DAY), event("overhaul", time=now + 10 * DAY)]


def overhauled_unseen(life, now):
    return [*timed(life[-35:], now - 2 * DAY), event("overhaul", time=now - 200 * DAY)]


def put_back(life, now):
    return [*timed(life[:100], now - 8 * DAY), *timed(life[100:], now - YEAR)]


def reset_at_an_overhaul(life, now):
    earlier = [each | {"cycle": cycle} for cycle, each in enumerate(life[5:65], 1)]  # with other values
    return [*timed(earlier, now - 12 * DAY), event("overhaul", 60), *timed(life, now - 26 * YEAR)]


@pytest.mark.parametrize("story", [planned, overhauled_unseen, put_back, reset_at_an_overhaul])
def test_an_export_moves_the_same_lives_and_alert(gateway, failing, tmp_path, story):
    def state(stream):
        estimate = stream.all.retained("rul")
        return (
            stream.spans(),
            estimate["rul"],
            "joined_late" in estimate["flags"],
            stream.all.retained("alert")["level"],
        )

    old, new = gateway(), gateway()
    old.now = new.now = time.time()
    for each in story(failing[0], old.now):
        old.send(each)
    (tmp_path / "all.csv").write_text(run("export", "--state-dir", old.folder))
    new.journal.close()
    run("import", tmp_path / "all.csv", "--state-dir", new.folder)
    new.start()
    new.connect()
    assert state(new) == state(old) and state(old)[-1] == "critical"
