import io

import msgspec
import pytest
from rich.console import Console

from ruld.alerts.policy import AlertSettings
from ruld.config import Settings
from ruld.watch.board import Board
from ruld.watch.table import daemon_states, fleet_table, plain_line

NOON = 1_798_804_800


@pytest.fixture
def board():
    return Board(Settings.model_construct(alerts=AlertSettings(stale_after_seconds=86400)))


def hear(board, kind, *messages):
    for message in messages:
        board.take(f"engines/{message.engine}/{kind}", msgspec.json.encode(message))


def lines(board, now=NOON, connected=True):
    return [plain_line(row, None) for row in board.rows(now, connected)]


def drawn(board, size):
    console = Console(file=io.StringIO(), width=size[0], height=size[1])
    console.print(fleet_table(board.rows(NOON), daemon_states(board.daemons()), "title", None, size))
    return console.file.getvalue()


def test_the_most_urgent_come_first(board, estimate, alert):
    lefts = {"new": 120, "mid": 70, "warned": 45, "blind": None, "worn": 20, "spent": 8, "latched": 110}
    hear(board, "rul", *(estimate(name, left) for name, left in lefts.items()))
    hear(board, "alert", alert("warned", "warning"), alert("latched", "critical"), alert("blind", "ok"))
    order = [row.engine for row in board.rows(NOON)]
    assert order == ["spent", "worn", "latched", "blind", "warned", "mid", "new"]


@pytest.mark.parametrize("cause", ["age", "stale alert", "daemon lost", "broker lost"])
def test_silence_hides_good_news_and_keeps_bad(board, estimate, alert, cause):
    hear(board, "rul", estimate("well", 120), estimate("worn", 10))
    board.take("ruld/a/status", b'{"state": "online"}')
    assert lines(board)[1] == "engine well: cycle 40, 120 left (115 to 125), ok"
    if cause == "stale alert":
        hear(board, "alert", alert("well", "ok", stale=True), alert("worn", "critical", stale=True))
    if cause == "daemon lost":
        board.take("ruld/a/status", b'{"state": "lost"}')
    worn, well = lines(board, NOON + 10**6 * (cause == "age"), connected=cause != "broker lost")
    assert worn.startswith("engine worn: cycle 40, 10 left (5 to 15), critical; Critical")
    assert "; not heard since 1 January" in worn
    assert well.startswith("engine well: cycle 40, no estimate, silent; Not heard since 1 January")


def test_a_late_estimate_does_not_replace_the_newest(board, estimate):
    hear(board, "rul", estimate("a", 10), estimate("a", 120, cycle=3, flags=("late",)))
    assert board.rows(NOON)[0].estimate.rul == 10


@pytest.mark.parametrize("payload", [b"{", b"\xff", b'{"rul": 125}', b"[" * 10**5])
def test_an_unreadable_estimate_is_unknown(board, estimate, payload):
    hear(board, "rul", estimate("a", 120))
    board.take("engines/a/rul", payload)
    assert lines(board) == [
        "engine a: no reading, no estimate, unknown; No estimate, because its readings cannot be used."
    ]


def test_retired_and_cleared_engines_go(board, estimate, alert):
    hear(board, "rul", estimate("retired", 10), estimate("cleared", 10), estimate("kept", 10))
    hear(board, "alert", alert("retired", "ok", event="retire"))
    board.take("engines/cleared/rul", b"")
    assert [row.engine for row in board.rows(NOON)] == ["kept"]


def test_an_engine_that_runs_on_past_its_retirement_is_shown(board, estimate, alert):
    hear(board, "alert", alert("moved", "ok", event="retire"))
    hear(board, "rul", estimate("moved", 10, cycle=41))
    assert [row.priority.name for row in board.rows(NOON)] == ["CRITICAL"]


def test_ids_and_flags_stay_text(board, estimate):
    hear(board, "rul", estimate("[bold]:x:\x1b[2J", 10, flags=("[/]\n",)))
    for shown in (drawn(board, (120, 24)), lines(board)[0]):
        assert r"[bold]:x:\x1b[2J" in shown
        assert r"[/]\n" in shown


def test_a_large_fleet_fits_the_screen_and_is_counted_whole(board, estimate):
    hear(board, "rul", *(estimate(f"well-{n}", 120) for n in range(500)), estimate("zz-blind", None))
    board.take("ruld/a/status", b'{"state": "online"}')
    board.take("ruld/b/status", b'{"state": "lost"}')
    screen = drawn(board, (80, 24))
    assert len(screen.splitlines()) < 24
    assert "zz-blind" in screen
    assert "1 unknown, 500 ok" in screen
    assert "1 of 2 daemons online: b is lost" in screen


@pytest.mark.parametrize("width", [80, 120])
def test_long_ids_and_many_flags_leave_room_for_the_reason(board, estimate, width):
    flags = tuple(f"missing:sensor_{number}" for number in range(1, 13))
    hear(board, "rul", *(estimate(f"{'long-' * 20}{number}", 120, flags=flags) for number in (901, 902)))
    rows = [line for line in drawn(board, (width, 24)).splitlines() if line.startswith("long")]
    assert [row.split()[0][-3:] for row in rows] == ["901", "902"]
    assert all("115 to 125" in row and "12 channels" in row for row in rows)


def test_an_overhauled_engine_is_judged_by_its_new_life_alone(board, estimate, alert):
    hear(board, "rul", estimate("a", 10))
    hear(board, "alert", alert("a", "ok", life=2, event="overhaul", reason="overhauled at cycle 40"))
    reason = "It was overhauled on 20 December 2026, and has not run since."
    assert lines(board) == [f"engine a: cycle 40, no estimate, silent; {reason}"]
    hear(board, "rul", estimate("a", 120, life=2, cycle=1))
    assert lines(board) == ["engine a: cycle 1, 120 left (115 to 125), ok"]


def test_days_risk_and_anomaly_are_shown(board, estimate):
    hear(
        board,
        "rul",
        estimate(
            "a", 20, days_left=41.0, days_left_low=30.0, risk={"10": 0.0, "30": 0.93, "100": 1.0}, anomaly=1.4
        ),
    )
    outlook = "41 days, <1% within 10, 93% within 30, >99% within 100, anomaly 1.40"
    assert lines(board)[0].startswith(
        f"engine a: cycle 40, 20 left (15 to 25), critical; {outlook}; Critical"
    )
    assert all(text in drawn(board, (120, 24)) for text in ("Fails from", "31 Jan", "Risk 30", "93%", "1.40"))


def test_with_no_rul_the_anomaly_stands_in_and_recording_says_so(board, estimate):
    hear(board, "rul", estimate("a", None, health="degrading", anomaly=1.4))
    hear(board, "rul", estimate("b", None, flags=("recording",)))
    assert lines(board) == [
        "engine a: cycle 40, anomaly 1.40, degrading; Degrading: its sensors have left their healthy state.",
        "engine b: cycle 40, no estimate, recording; It is only being recorded, because it has no model yet.",
    ]
    assert "Left" not in drawn(board, (80, 24))
    assert "1.40" in drawn(board, (80, 24))


def test_a_blind_engine_does_not_look_well_between_its_bad_readings(board, estimate, alert):
    hear(board, "rul", estimate("a", 120))
    hear(board, "alert", alert("a", "ok", blind=True, blind_reason="recent readings are rejected"))
    assert lines(board) == [
        "engine a: cycle 40, no estimate, unknown; No estimate, because recent readings are rejected."
    ]


def test_an_engine_that_failed_without_warning_shows_no_life_left(board, estimate, alert):
    hear(board, "rul", estimate("a", 120))
    hear(board, "alert", alert("a", "critical", event="failure", reason="failed at cycle 40"))
    assert lines(board) == [
        "engine a: cycle 40, no estimate, critical; It failed on 20 December 2026, and has not run since."
    ]
