"""Someone has an alert in hand. That holds until it gets worse, clears, or a new life begins."""

from msgspec.structs import replace

from ruld.alerts.state import Acknowledgement, Alert, AlertState, identified
from ruld.domain.levels import LEVELS
from ruld.domain.readings import CLOCK_SKEW, DAY, Event, timestamp


def acknowledge(state: AlertState, event: Event, received: float) -> Alert | None:
    """The next alert, or None if there is nothing to acknowledge."""
    if state.sent is None or not state.sent.is_trouble or _is_of_an_earlier(state.sent, event, received):
        return None
    return _resent(state.sent, state.serial, _acknowledgement(event, received), received)


def withdraw(state: AlertState, event: Event, received: float, now: float) -> Alert | None:
    """Undoes `acknowledge` with that event and that `received`. None if it no longer stands anyway."""
    if state.sent is None or state.sent.acknowledged != _acknowledgement(event, received):
        return None
    return _resent(state.sent, state.serial, None, now)


def carried_over(before: Alert, after: Alert) -> Acknowledgement | None:
    is_worse = LEVELS.index(after.level) > LEVELS.index(before.level)
    has_failed = after.event == "failure" != before.event
    has_cleared = not after.is_trouble or after.level == "ok" != before.level
    return None if is_worse or has_failed or has_cleared or after.life != before.life else before.acknowledged


def _is_of_an_earlier(alert: Alert, event: Event, received: float) -> bool:
    """One that was made before the level rose, and only comes now, has ended already."""
    made = received if event.time is None else event.time + DAY * event.is_date
    return made < received - CLOCK_SKEW and timestamp(made) < (alert.since or alert.time)


def _acknowledgement(event: Event, received: float) -> Acknowledgement:
    return Acknowledgement(event.by, timestamp(received if event.time is None else event.time), event.note)


def _resent(sent: Alert, serial: int, acknowledged: Acknowledgement | None, now: float) -> Alert:
    return identified(replace(sent, acknowledged=acknowledged, time=timestamp(now)), serial)
