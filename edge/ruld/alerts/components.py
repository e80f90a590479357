"""Which component speaks for its machine."""

from collections.abc import Mapping
from math import inf

from ruld.alerts.state import Alert
from ruld.domain.estimates import Estimate
from ruld.domain.levels import LEVELS


def worst_alert(alerts: Mapping[str, Alert], shown: str | None) -> Alert:
    """By component. On a tie, the one that is `shown` stays, so that the machine's episode does."""

    def rank(component: str) -> tuple[int, bool, bool, bool, bool]:
        alert = alerts[component]
        unanswered = alert.is_trouble and alert.acknowledged is None
        has_failed = alert.event == "failure"
        return (
            LEVELS.index(alert.level),
            unanswered,
            has_failed,
            has_failed and bool(component),
            component == shown,
        )

    return alerts[max(sorted(alerts), key=rank)]


def worst_estimate(estimates: Mapping[str, Estimate], alert: Alert | None) -> Estimate:
    """That of the component whose alert is the machine's, or at `ok` the one that is nearest to failure."""
    if alert and alert.level != "ok" and alert.component and alert.component in estimates:
        return estimates[alert.component]

    def rank(component: str) -> tuple[float, float, float]:
        estimate = estimates[component]
        if estimate.rul is None or estimate.rul_low is None:
            return inf, inf, -(estimate.anomaly or 0)
        return estimate.capped, estimate.rul_low, estimate.rul

    return estimates[min(sorted(estimates), key=rank)]
