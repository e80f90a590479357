"""An engine's silence is judged by its own pauses."""

import numpy as np
import pytest

from ruld.alerts.policy import AlertSettings
from ruld.alerts.silence import Pauses

HOUR, DAY = 3600, 86_400
MONDAY = 1_799_020_800


def every(seconds, days):
    return MONDAY + np.arange(0, days * DAY, seconds)


def on_weekdays(moments, hours=(8, 17)):
    day, second = np.divmod(moments - MONDAY, DAY)
    return moments[(day % 7 < 5) & (second >= hours[0] * HOUR) & (second < hours[1] * HOUR)]


def false_alarms(moments):
    pauses, found = Pauses(), []
    for before, moment in zip(moments[:-1].tolist(), moments[1:].tolist(), strict=True):
        pauses.hear(before)
        found += [moment] * (moment - before > pauses.silent_after)
    return found


@pytest.mark.parametrize(
    ("moments", "hours"),
    [
        (every(60, 0), 24),
        (every(60, 1)[:9], 24),
        (every(60, 1), 0.5),
        (every(0.1, 0.01), 0.5),
        (np.delete(every(60, 30), slice(9000, 12000)), 0.5),
        (every(HOUR, 30), 2),
        (every(DAY, 60), 48),
        (every(30 * DAY, 720), 60 * 24),
        (on_weekdays(every(HOUR, 60)), 128),
        (np.concatenate((on_weekdays(every(HOUR, 28)), every(HOUR, 50) + 28 * DAY)), 2),
    ],
)
def test_the_limit_follows_the_pauses_however_they_are_given(moments, hours):
    heard = Pauses()
    for moment in moments.tolist():
        heard.hear(moment)
    assert heard.silent_after == Pauses.of(moments[::-1]).silent_after == hours * HOUR
    assert len(heard.weeks) <= 12


@pytest.mark.parametrize("first_day", range(4))
@pytest.mark.parametrize("step", [600, HOUR, 9 * HOUR])
def test_no_weekend_raises_anything(first_day, step):
    moments = on_weekdays(every(600, 90))
    moments = moments[((moments - MONDAY) % DAY - 8 * HOUR) % step == 0]
    start = MONDAY + first_day * DAY
    assert all(moment < start + 2 * DAY for moment in false_alarms(moments[moments >= start]))


def test_a_setting_overrides_the_pauses():
    pauses = Pauses.of(every(60, 1))
    assert AlertSettings(stale_after_seconds=7).silent_after(pauses) == 7
    assert AlertSettings().silent_after(pauses) == HOUR / 2
