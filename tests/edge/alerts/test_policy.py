"""What each kind of estimate does to the level."""

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from ruld.alerts.policy import AlertSettings, level_after, levels_along
from ruld.alerts.reasons import why
from ruld.domain.estimates import Estimate
from ruld.domain.levels import LEVELS, ON_ANOMALY, AlertPolicy
from ruld.errors import UserError
from ruld.model.estimator import Estimator
from tests.support.manual import examples
from tests.support.stream import life_of, shipped

CYCLES = AlertPolicy("rul_low", warning=52, critical=26, hysteresis=25)
SOUND = Estimate("1", 1, 50, 110.0, 90.0, 125.0, False, "normal", 0, (), "m", "t")


def left(rul, low, high, **more):
    return replace(SOUND, rul=rul, rul_low=low, rul_high=high, **more)


def levels(policy, estimates, level="ok"):
    return [level := level_after(policy, level, estimate) for estimate in estimates]


def test_a_level_falls_only_when_clear_by_the_hysteresis():
    found = levels(CYCLES, [left(low + 9, low, low + 20) for low in (53, 52, 26, 51, 52, 77, 78)])
    assert found == ["ok", "warning", "critical", "critical", "warning", "warning", "ok"]


@pytest.mark.parametrize(
    ("flags", "level"),
    [
        (("joined_late",), "ok"),
        (("warming_up", "joined_late"), "critical"),
        (("missing:T30",), "critical"),
        (("never_heard_of",), "critical"),
    ],
)
def test_a_flag_stops_a_fall_unless_it_is_harmless(flags, level):
    assert level_after(CYCLES, "critical", replace(SOUND, flags=flags)) == level


def test_critical_health_in_a_new_condition_is_critical_however_tight_the_bounds():
    tight, worn = replace(CYCLES, warning=20, critical=10), left(29, 25, 34, health="critical")
    in_new_condition = replace(worn, flags=("changed:inlet",))
    assert levels(tight, [worn, in_new_condition]) == ["ok", "critical"]
    assert why(tight, "critical", in_new_condition).endswith("and its health is critical")


def test_an_unknown_estimate_says_nothing():
    unknown = left(None, None, None, health="unknown", flags=("unknown_regime",))
    assert level_after(CYCLES, "warning", unknown) is None
    assert why(CYCLES, "warning", unknown) == "no estimate (unknown_regime)"


@pytest.mark.parametrize(
    ("figures", "flags", "level"),
    [
        ((51, 24, 98), ("warming_up",), "ok"),
        ((51, 24, 98), ("warming_up", "missing:T30"), "ok"),
        ((51, 24, 98), ("warming_up", "joined_late"), "critical"),
        ((90, 45, 125), ("warming_up", "joined_late"), "ok"),
        ((90, 5, 125), ("warming_up", "joined_late"), "critical"),
        ((40, 24, 60), ("warming_up",), "critical"),
        ((20, 5, 110), ("warming_up",), "critical"),
    ],
)
def test_a_wide_first_interval_alone_raises_nothing(figures, flags, level):
    assert level_after(CYCLES, "ok", left(*figures, flags=flags)) == level


def test_an_anomaly_warns_though_much_life_seems_left():
    estimates = [replace(SOUND, anomaly=anomaly) for anomaly in (0.9, 1.0, 9.0, 0.8, 0.6)]
    assert levels(CYCLES, estimates) == ["ok", "warning", "warning", "warning", "ok"]
    assert why(CYCLES, "warning", estimates[2]).endswith("healthy state, with an anomaly of 9")
    assert set(levels(AlertSettings(anomaly_warning=0).policy(CYCLES), estimates)) == {"ok"}


def test_a_bundle_without_failures_alerts_on_anomaly_whatever_figure_is_asked_for():
    estimates = [left(None, None, None, anomaly=anomaly) for anomaly in (0.0, 1.0, 2.0, 1.3, 1.1, 0.5)]
    for policy in (ON_ANOMALY, AlertSettings(on="days_left", warning=9, critical=3).policy(ON_ANOMALY)):
        assert levels(policy, estimates) == ["ok", "warning", "critical", "critical", "critical", "ok"]
        assert why(policy, "critical", estimates[2]).endswith("with an anomaly of 2")


def test_alerts_on_a_risk():
    policy = AlertSettings(on="risk_30", warning=0.1, critical=0.5).policy(CYCLES, (10, 30))
    estimates = [replace(SOUND, risk={"10": 0.0, "30": risk}) for risk in (0.09, 0.1, 0.5, 0.48, 0.2, 0.01)]
    assert levels(policy, estimates) == ["ok", "warning", "critical", "critical", "warning", "ok"]
    assert why(policy, "critical", estimates[2]).endswith("30 cycles, at or over the critical bound of 50%")


def test_a_bundle_that_alerts_on_a_risk_does_so_with_other_horizons():
    policy = AlertSettings().policy(AlertPolicy("risk_4", 0.05, 0.2, 0.02), (10,))
    healths = ("normal", "degrading", "critical", "degrading", "normal")
    estimates = [replace(SOUND, risk={"10": 0.3}, health=health) for health in healths]
    assert levels(policy, estimates) == ["ok", "warning", "critical", "critical", "ok"]
    assert why(policy, "critical", estimates[2]).endswith(", and its health is critical")


def test_alerts_on_days_use_cycles_where_days_are_unknown_or_only_a_floor():
    policy = AlertSettings(on="days_left_low", warning=14, critical=7).policy(CYCLES)
    soon = replace(SOUND, days_left=6.0, days_left_low=5.0, days_left_high=7.0)
    assert level_after(policy, "ok", soon) == "critical"
    assert why(policy, "critical", soon) == "about 6 days left (5 to 7), at or under the critical bound of 7"
    assert level_after(policy, "ok", replace(soon, capped=True)) == "ok"
    assert level_after(policy, "ok", left(20, 10, 30)) == "critical"


@pytest.mark.parametrize(
    ("settings", "of_bundle", "cause"),
    [
        ({"on": "days_left"}, CYCLES, "set alerts.warning and alerts.critical"),
        ({"warning": 10, "critical": 20}, CYCLES, "critical the lower"),
        ({"on": "risk_30", "warning": 0.5, "critical": 0.1}, CYCLES, "critical the higher"),
        ({"on": "risk_30", "warning": 10, "critical": 50}, CYCLES, "write 20% as 0.2"),
        ({"on": "risk_31", "warning": 0.1, "critical": 0.5}, CYCLES, "must include 31"),
        ({"on": "anomaly", "hysteresis": 25}, CYCLES, "could ever clear"),
        ({"warning": 60, "critical": 30}, ON_ANOMALY, "say with alerts.on"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, of_bundle, cause):
    with pytest.raises(UserError, match=cause):
        AlertSettings(**settings).policy(of_bundle, (10, 30))


def test_the_manuals_estimate_has_every_key_and_is_a_warning():
    [example] = examples("docs/estimates.md", "json")
    assert tuple(msgspec.json.decode(example)) == Estimate.__struct_fields__
    assert level_after(CYCLES, "ok", msgspec.json.decode(example, type=Estimate)) == "warning"


def test_each_life_of_a_table_starts_at_ok(bundle):
    spec, values = bundle.spec, life_of(0)
    estimator = Estimator(spec, shipped()[1])
    life = estimator.advance(np.full(len(values), estimator.open()), np.arange(len(values)) + 1, values)
    twice = type(life).join([life, life])
    found = levels_along(spec.alerts, twice, (), np.repeat((7, 8), len(life))).reshape(2, -1)
    assert np.array_equal(*found)
    assert [LEVELS[level] for level in dict.fromkeys(found[1])] == ["ok", "warning", "critical"]
