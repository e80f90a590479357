"""What an alert says, from estimates, limits, events and answers."""

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace
from pydantic import ValidationError

from ruld.alerts.acknowledging import acknowledge, withdraw
from ruld.alerts.components import worst_alert, worst_estimate
from ruld.alerts.limits import ChannelLimits
from ruld.alerts.policy import AlertSettings
from ruld.alerts.rules import AlertRules
from ruld.alerts.state import AlertState, Standing
from ruld.config import load_settings
from ruld.domain.estimates import RECORDING, Estimate
from ruld.domain.levels import ON_ANOMALY, AlertPolicy
from ruld.domain.readings import Event, readings_from_rows, timestamp
from tests.support.manual import examples
from tests.support.stream import START, shipped

CYCLES = AlertPolicy("rul_low", warning=50, critical=24, hysteresis=10)
OIL = {"oil_temp": {"warning_above": 85, "critical_above": 95}, "oil_pressure": {"critical_below": 1.2}}
ANSWER = Event("acknowledge", by="planner", note="ordered")
LATER = 600  # readings arrive this long after they were measured


class Engine:
    """Drives the rules as the daemon does."""

    def __init__(self, policy=CYCLES, limits=OIL, component=None):
        self.rules = AlertRules(shipped()[0].spec, policy, 5, "pump", component)
        self.limits = ChannelLimits(AlertSettings(limits=limits).limits, 5)
        self.state, self.estimate, self.cycle, self.sent = AlertState(), None, 0, []

    alert = property(lambda self: self.state.sent)
    levels = property(lambda self: [alert.level for alert in self.sent])

    def send(self, alert):
        if alert:
            self.state.record(alert)
            self.sent.append(alert)
        self.state = msgspec.msgpack.decode(msgspec.msgpack.encode(self.state), type=AlertState)
        return alert

    def announce(self, drift=None, **changes):
        self.state = replace(self.state, **changes)
        return self.send(
            self.rules.next_alert("7", self.state, self.estimate, drift, START + self.cycle + LATER)
        )

    def read(self, low=None, values=None, **more):
        self.cycle += 1
        figures = (None,) * 3 if low is None else (low + 4, low, low + 8)
        about = False, "normal", 0, (), "m", timestamp(START + self.cycle)
        self.estimate = replace(Estimate("7", 1, self.cycle, *figures, *about), **more)
        if self.estimate.flags != RECORDING:
            self.state.evidence = self.rules.weigh(self.state.evidence, self.estimate)
        if values:
            readings = readings_from_rows(np.ones(1, int), tuple(values), np.array([[*values.values()]]), 0)
            self.state.limits = self.limits.weigh(self.state.limits, *self.limits.measure(readings))
        return self.announce(np.eye(len(self.rules.spec.sensors))[0])

    def record(self, **values):
        return self.read(values=values, health="unknown", flags=RECORDING)

    def acknowledge(self):
        return self.send(acknowledge(self.state, ANSWER, START))


@pytest.fixture
def engine():
    return Engine()


def test_a_worn_engine_says_why_and_since_which_reading(engine):
    alert = engine.read(24)
    assert alert.reason.startswith("about 28 cycles left (24 to 32), at or under the critical bound of 24;")
    assert (alert.cause, alert.since, alert.kind) == ("wear", timestamp(START + 1), "pump")
    engine.read(20)
    for stale in (True, False):
        later = engine.announce(stale=stale)
        assert (later.since, later.cycle, later.episode) == (alert.since, 1, alert.episode)


def test_one_anomaly_is_one_warning_and_one_critical_and_names_its_sensor():
    engine = Engine(ON_ANOMALY)
    for anomaly in (0.2, 1.1, 0.8, 1.2, 1.6, 1.0, 1.7, 0.9, 1.5, 0.3):
        engine.read(anomaly=anomaly, suspect="bearing", suspect_reads=71.23, suspect_expected=61.0)
    assert engine.levels == ["ok", "warning", "critical", "ok"]
    assert {(each.cause, each.reason) for each in engine.sent[1:3]} == {
        ("anomaly", "bearing reads 71.2, where 61.0 was expected")
    }


def test_wear_takes_over_from_an_anomaly_once(engine):
    for low in (90, 49, 55, 49, 55):
        engine.read(low, anomaly=2.0)
    assert [each.cause for each in engine.sent] == ["anomaly", "wear"]
    assert len({each.episode for each in engine.sent}) == 1


def test_limits_need_no_model(engine):
    assert engine.record(speed=3) is None
    assert engine.record(oil_temp=60).reason == "within its limits"
    alert = engine.record(**{"Oil Temp": 96})
    assert (alert.level, alert.cause) == ("critical", "limit")
    assert alert.reason == "oil_temp is 96, above its limit of 95"
    alert = engine.record(oil_temp=86, oil_pressure=1.1)
    assert [(each.channel, each.side, each.bound) for each in alert.limits] == [
        ("oil_pressure", "below", 1.2),
        ("oil_temp", "above", 85),
    ]


@pytest.mark.parametrize(
    ("temperatures", "levels"),
    [
        ([96, 94, 96, 93, 94, 94, 94, 97] * 5, ["critical"]),
        ([96, 94, 94, 94, 94, 94], ["critical", "warning"]),
        ([96, 90], ["critical", "warning"]),
        ([96, 60], ["critical", "ok"]),
        ([85, 86, 84, 86, 96], ["ok", "warning", "critical"]),
        ([96, *[np.nan] * 4], ["critical"]),
    ],
)
def test_a_limit_does_not_flicker(engine, temperatures, levels):
    for temperature in temperatures:
        engine.record(oil_temp=temperature)
    assert engine.levels == levels


def test_a_noisy_channel_near_its_limit_soon_stays_in_one_episode(engine):
    for temperature in np.random.default_rng(0).normal(78, 4, 2000).tolist():
        engine.record(oil_temp=temperature)
    assert 3 <= engine.levels.count("ok") <= 10
    for _ in range(400):
        engine.record(oil_temp=60)
    engine.record(oil_temp=90)
    assert engine.record(oil_temp=60).level == "ok"


def test_a_limit_of_zero_does_not_flicker():
    engine = Engine(limits={"flow": {"warning_below": 0}})
    for flow in (-1, 1) * 9:
        engine.record(flow=flow)
    assert engine.levels == ["warning"]


def test_an_engine_is_not_ok_by_a_limit_whose_channel_has_stopped(engine):
    engine.record(oil_temp=60)
    for _ in range(9):
        engine.record(speed=3)
    assert [(each.level, each.blind, each.failed_sensors) for each in engine.sent] == [
        ("ok", False, ()),
        ("warning", True, ("oil_temp",)),
    ]


def test_a_changed_limit_judges_the_next_reading(engine):
    engine.record(oil_temp=96)
    engine.limits = Engine(limits={"oil_temp": {"critical_above": 97}}).limits
    assert engine.record(oil_temp=96).level == "ok"


def test_the_worse_of_wear_and_a_limit_is_the_cause(engine):
    assert engine.read(90, {"oil_temp": 90}).cause == "limit"
    assert engine.read(10, {"oil_temp": 90}).cause == "wear"
    assert engine.read(10, {"oil_temp": 20}).level == "critical"


@pytest.mark.parametrize(
    "limits",
    [
        {"a": {}},
        {"a": {"warning_above": 9, "critical_above": 8}},
        {"a": {"above": 1}},
        {"a b": OIL["oil_temp"], "A_B": OIL["oil_temp"]},
    ],
)
def test_limits_that_cannot_work_are_refused(limits):
    with pytest.raises(ValidationError):
        AlertSettings(limits=limits)


def test_the_manuals_limits(tmp_path):
    (config := tmp_path / "ruld.toml").write_text(examples("docs/alerts.md", "toml")[1])
    engine = Engine(limits=load_settings(config).alerts.limits)
    assert engine.record(oil_pressure=1.4).level == "warning"


@pytest.mark.parametrize(("low", "level", "cause"), [(90, "warning", "unproven"), (10, "critical", "wear")])
def test_an_unproven_engine_is_blind_and_never_ok(engine, low, level, cause):
    before = engine.read(low)
    engine.state.unproven = "its runs never end"
    alert = engine.announce()
    assert (alert.level, alert.cause, alert.blind, alert.blind_since) == (level, cause, True, alert.time)
    assert alert.blind_reason == "its runs never end" and alert.blind_reason in alert.reason
    engine.state.unproven = None
    alert = engine.announce()
    assert (alert.level, alert.blind, alert.blind_reason) == (before.level, False, None)


def test_readings_that_give_no_estimate_end_ok(engine):
    engine.read(90)
    for _ in range(9):
        engine.read(health="unknown", flags=("unknown_regime",))
    assert engine.levels == ["ok", "warning"]
    assert engine.alert.since == engine.alert.blind_since == timestamp(START + 6)


def test_an_overhaul_does_not_hide_blindness(engine):
    engine.read(10)
    engine.state.unproven = "its runs never end"
    assert engine.announce(standing=Standing(2, Event("overhaul", 1))).level == "warning"


def test_an_acknowledgement_lasts_until_the_alert_rises_or_clears(engine):
    engine.read(90)
    assert engine.acknowledge() is None
    warning = engine.read(40)
    answered = engine.acknowledge()
    assert (answered.acknowledged.by, answered.level, answered.episode) == (
        "planner",
        "warning",
        warning.episode,
    )
    assert answered.id != warning.id
    assert engine.announce(stale=True).acknowledged
    assert engine.read(10).acknowledged is None
    engine.acknowledge()
    assert engine.read(40).acknowledged
    assert engine.read(90).acknowledged is None


def test_a_silent_engine_can_be_acknowledged_until_it_is_heard(engine):
    engine.read(90)
    engine.announce(stale=True)
    assert engine.acknowledge().acknowledged
    assert engine.announce(stale=False).acknowledged is None


@pytest.mark.parametrize("standing", [Standing(2), Standing(1, Event("failure", 1))])
def test_a_new_life_or_a_failure_needs_a_new_acknowledgement(engine, standing):
    engine.read(10)
    engine.acknowledge()
    alert = engine.announce(standing=standing)
    assert (alert.level, alert.acknowledged) == ("critical", None)


def test_only_the_standing_acknowledgement_can_be_undone(engine):
    engine.read(10)
    engine.acknowledge()
    assert withdraw(engine.state, ANSWER, START - 1, START) is None
    assert withdraw(engine.state, ANSWER, START, START + 1).acknowledged is None


@pytest.mark.parametrize("ending", [Standing(2, Event("overhaul", 1)), Standing(1, Event("failure", 1))])
def test_an_ending_that_is_undone_leaves_the_alert_as_it_was(engine, ending):
    engine.read(10)
    before = engine.acknowledge()
    assert engine.announce(standing=ending).since == timestamp(START + 1)  # that of the cycle it names
    after = engine.announce(standing=Standing(1))
    assert before.sensors and replace(after, id=before.id, time=before.time) == before


def test_a_machine_shows_its_worst_component_and_keeps_it_on_a_tie():
    parts = {name: Engine(component=name) for name in ("bearing", "gearbox")}

    def shown(before, **lows):
        for name, low in lows.items():
            parts[name].read(low)
        alert = worst_alert({name: part.alert for name, part in parts.items()}, before)
        return alert.component, worst_estimate(
            {name: part.estimate for name, part in parts.items()}, alert
        ).rul_low

    assert shown(None, bearing=100, gearbox=90) == ("bearing", 90)
    assert parts["bearing"].alert.id != parts["gearbox"].alert.id
    assert shown("bearing", gearbox=40) == ("gearbox", 40)
    assert shown("gearbox", bearing=30) == ("gearbox", 40)
    parts["gearbox"].acknowledge()
    assert shown("gearbox") == ("bearing", 30)


def test_the_state_that_version_0_2_stored_goes_on_in_the_same_episode(engine):
    sent = {
        "id": "a",
        "episode": "e",
        "engine": "7",
        "life": 1,
        "cycle": 9,
        "level": "critical",
        "stale": False,
    }
    sent |= {"reason": "", "sensors": [], "failed_sensors": [], "blind": False, "event": None, "time": "then"}
    ending = ["overhaul", 3, None, None, None, None, None, False]
    stored = {
        "tally": {"wear": "critical"},
        "standing": {"life": 1, "event": ending},
        "serial": 3,
        "sent": sent,
    }
    engine.state = msgspec.msgpack.decode(msgspec.msgpack.encode(stored), type=AlertState)
    assert engine.state.standing.event == Event("overhaul", 3)
    engine.state.standing = Standing(1)
    alert = engine.read(10)
    assert (alert.level, alert.episode, alert.since) == ("critical", "e", "then")
