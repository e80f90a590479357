"""One plain sentence about the engine as it is now."""

import pytest

from ruld.alerts.state import Acknowledgement, Breach
from ruld.views.reasons import reason
from ruld.views.status import assess
from tests.edge.planner.conftest import NOON

DAY = 86400
DAYS = {"days_left": 5.0, "days_left_low": 3.0, "days_left_high": 8.0}


@pytest.fixture
def say(view):
    return lambda *arguments, **more: reason(assess(view(*arguments, **more), NOON))


def test_it_gives_todays_figure_and_when_the_alert_began(say, estimate, alert):
    raised = alert("a", "critical", reason="about 28 cycles left (24 to 32): rul_low is 24 or less")
    assert say(estimate("a", 5, **DAYS), raised) == (
        "Critical since 20 December 2026: it has about 5 cycles left, and may fail from 4 January."
    )


def test_degrading_has_a_reason_too(say, estimate, alert):
    assert say(estimate("a", 70), alert("a", "ok"), health_since=NOON - 3600) == (
        "Degrading since 1 January at 11:00 UTC: it has about 70 cycles left."
    )


def test_critical_health_under_a_warning_gives_its_own_cause_and_date(say, estimate, alert):
    assert say(estimate("a", 25), alert("a", "warning"), health_since=NOON - 3 * DAY) == (
        "Critical since 29 December 2026, though its alert is not critical yet: it has about 25 cycles left."
    )


def test_an_engine_whose_days_ran_out_unheard_is_overdue(say, estimate, alert):
    raised = alert("a", "critical", stale=True, since="2026-11-01T00:00:00.000Z")
    assert say(estimate("a", 9, **DAYS), raised, heard_at=NOON - 40 * DAY) == (
        "Critical since 1 November 2026: it had about 9 cycles left when last heard, "
        "and is overdue since 25 November 2026; "
        "not heard since 22 November 2026."
    )


def test_a_sound_engine_that_stands_idle_is_never_overdue(view, estimate, alert):
    quick = {"days_left": 0.1, "days_left_low": 0.1, "days_left_high": 0.1}
    assert not assess(view(estimate("a", 120, **quick), alert("a", "ok"), NOON - 3 * DAY), NOON).is_overdue


def test_with_no_remaining_life_it_names_the_sensor_and_what_was_expected(say, estimate, alert):
    hot = {"suspect": "oil_temp", "suspect_reads": 71.24, "suspect_expected": 63.0, "anomaly": 1.2}
    assert say(estimate("a", None, health="degrading", **hot), alert("a", "warning", cause="anomaly")) == (
        "Warning since 20 December 2026: oil_temp reads 71.2, where 63.0 was expected."
    )


def test_a_broken_limit_needs_no_model(view, estimate, alert):
    raised = alert("a", "warning", cause="limit", limits=(Breach("oil_temp", 90, 85, "above", "warning"),))
    status = assess(view(estimate("a", None, flags=("recording",)), raised), NOON)
    assert status.priority.word == "warning"
    assert reason(status) == "Warning since 20 December 2026: oil_temp is 90, above its limit of 85."


def test_a_machine_names_its_worst_component_and_is_in_hand_only_when_all_are(view, estimate, alert):
    answer = Acknowledgement(by="Ana", time="2027-01-01T10:00:00.000Z", note=None)
    gearbox = view(estimate("a", 9, component="gearbox"), alert("a", "critical", acknowledged=answer))
    for bearing_answer in (None, answer):
        bearing = view(estimate("a", 40), alert("a", "warning", acknowledged=bearing_answer))
        parts = {"bearing": bearing, "gearbox": gearbox}
        machine = assess(view(gearbox.estimate, gearbox.alert, components=parts), NOON)
        assert [each.part for each in machine.components] == ["gearbox", "bearing"]
        assert reason(machine).endswith("its gearbox has about 9 cycles left.")
        assert machine.acknowledged == bearing_answer


@pytest.mark.parametrize(("worsened", "holds"), [(NOON - DAY, True), (NOON - 60, False)])
def test_an_acknowledged_warning_asks_again_once_health_turns_critical(
    view, estimate, alert, worsened, holds
):
    answer = Acknowledgement(by="Ana", time="2027-01-01T10:00:00.000Z", note=None)
    shown = view(estimate("a", 25), alert("a", "warning", acknowledged=answer), health_since=worsened)
    assert assess(shown, NOON).needs_attention != holds


def test_a_warning_that_only_blindness_raised_is_explained_once(say, estimate, alert):
    began = "2026-12-20T08:00:00.000Z"
    raised = alert("a", "warning", cause="unproven", blind=True, blind_since=began)
    assert say(estimate("a", None), raised) == (
        "No estimate since 20 December 2026, because its readings cannot be used."
    )


def test_an_engine_that_only_limits_watch_is_missed_when_it_falls_silent(say, estimate, alert):
    recorded = estimate("a", None, flags=("recording",))
    assert say(recorded, alert("a", "ok")) == "Only its limits are watched, because it has no model yet."
    assert say(recorded, alert("a", "ok", stale=True)).startswith("Not heard since")
