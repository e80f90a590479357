"""An export, imported into a new folder, gives the same lives and alert, and goes on as the old one does."""

import time

import pytest

from tests.edge.stream.test_cases import DAY, HOUR, RUNS, lengths, live_runs, timed
from tests.edge.stream.test_dated_events import YEAR
from tests.edge.stream.test_import import fill, recorded
from tests.support.stream import event
from tests.support.tables import run


@pytest.fixture
def pair(gateway):
    def opened(**options):
        old, new = gateway(**options), gateway(**options)
        old.now = new.now = time.time()  # `ruld import` goes by the true clock
        return old, new

    return opened


def move(old, new):
    (table := old.folder / "all.csv").write_text(run("export", "--state-dir", old.folder))
    new.journal.close()
    report = run("import", table, "--state-dir", new.folder)
    new.start()
    new.connect()
    return report


def state(stream):
    estimate, level = stream.all.retained("rul"), stream.all.retained("alert")["level"]
    outcomes = [life.outcome for life, _ in stream.lives()]
    return lengths(stream), outcomes, estimate["rul"], "joined_late" in estimate["flags"], level


def planned(life, now):
    return [*timed(life, now - 8 * DAY), event("overhaul", time=now + 10 * DAY)]


def overhauled_unseen(life, now):
    return [*timed(life[-35:], now - 2 * DAY), event("overhaul", time=now - 200 * DAY)]


def put_back(life, now):
    return [*timed(life[:100], now - 8 * DAY), *timed(life[100:], now - YEAR)]


def reset_at_an_overhaul(life, now):
    earlier = [each | {"cycle": cycle} for cycle, each in enumerate(life[5:65], 1)]  # with other values
    return [*timed(earlier, now - 12 * DAY), event("overhaul", 60), *timed(life, now - 26 * YEAR)]


def once_ahead(life, now):
    return [*timed(life[:60], now + 300 * DAY), *timed(life[60:], now - 8 * DAY)]


def failed_beyond_a_backlog(life, now):
    return [*timed(life[:60], now - 30 * DAY), event("failure", time=now), *timed(life, now - 30 * DAY)[60:]]


def undone_for_a_component(life, now):
    undo = event("undo", of="overhaul", component="fan")
    return [
        *timed(life[:60], now - 8 * DAY),
        event("overhaul", 50, component="fan"),
        undo,
        *timed(life, now - 8 * DAY)[60:],
    ]


@pytest.mark.parametrize("still_to_come", [0, 20])
@pytest.mark.parametrize("story", [once_ahead, failed_beyond_a_backlog, undone_for_a_component])
def test_the_new_folder_goes_on_as_the_old_one_does(pair, failing, story, still_to_come):
    old, new = pair()
    documents = story(failing[0], old.now)
    for each in documents[: len(documents) - still_to_come]:
        old.send(each)
    move(old, new)
    for stream in (old, new):
        stream.send(*documents[len(documents) - still_to_come :])
    assert state(new) == state(old) and state(old)[-1] == "critical"


@pytest.mark.parametrize("story", [planned, overhauled_unseen, put_back, reset_at_an_overhaul])
def test_the_same_lives_and_alert(pair, failing, story):
    old, new = pair()
    for each in story(failing[0], old.now):
        old.send(each)
    move(old, new)
    assert state(new) == state(old) and state(old)[-1] == "critical"


def test_history_that_was_imported_behind_rulds_own_numbers(pair, failing):
    old, new = pair(cycles=RUNS)
    life = timed(failing[0], old.now - (len(failing[0]) - 11) * HOUR)
    live_runs(old, life[-10:])
    fill(old, recorded(1, life[:-10]))
    old.connect()
    move(old, new)
    assert lengths(new) == lengths(old) == [len(life)]
    assert "Added 0 readings" in move(old, new)
    (table := old.folder / "own.csv").write_text(run("export", "--state-dir", old.folder))
    old.journal.close()
    assert "Added 0 readings" in run("import", table, "--state-dir", old.folder)
