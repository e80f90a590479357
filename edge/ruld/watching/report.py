"""Says what is watched and how well, as pairs of heading and text."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timezone

import numpy as np

from ruld.domain.channels import without_unit
from ruld.domain.readings import DAY
from ruld.model.screening.limits import NO_LIMIT
from ruld.model.spec import ModelSpec
from ruld.model.watcher.tables import View
from ruld.watching.history import HOUR, Record, usual_interval

Lines = Iterator[tuple[str, str]]

MOST_NAMED = 6
LASTING = 4  # half-lives of the slow mean, by when a step has had its full effect
STEP_GAIN = 0.8  # the share of a step that shows before the recent baseline follows it
HARDLY = 2  # deviations of the sensor's own readings
DRIFTING = 1.5
A_SEASON = 0.8  # years


def columns(spec: ModelSpec, dropped: Mapping[str, str]) -> Lines:
    advice = "none. If load or weather moves the sensors, name those columns with --settings"
    yield "Settings", ", ".join(spec.settings) or advice
    yield "Sensors", ", ".join(spec.sensors)
    for reason in dict.fromkeys(dropped.values()):
        names = ", ".join(name for name, why in dropped.items() if why == reason)
        advice = ". If a change would matter, set a limit in [alerts.limits]" if reason == "constant" else ""
        yield "Dropped", f"{names} ({reason}){advice}"


def machines(spec: ModelSpec, records: Mapping[str, Record], unlearnt: Sequence[str]) -> Lines:
    assert spec.watch
    own, settling = list(spec.watch.machines), spec.watch.scale.settling
    count = len(records) - len(unlearnt)
    readings = sum(record.healthy.sum() for record in records.values())
    yield "Learnt", f"from {readings} healthy readings of {count} machine{'s' * (count != 1)}"
    if own:
        yield "Normal", f"its own for {some(own)}"
    yield "" if own else "Normal", f"any other machine settles in over its first {settling} readings"
    if unlearnt:
        yield "Unlearnt", f"{some(unlearnt)}: no healthy readings with every setting and a sensor"
    if periods := [
        f"{engine} {span(record.times, *rows)}"
        for engine, record in records.items()
        for rows in record.left_out
    ]:
        yield "Left out", f"{some(periods)}: these stand far out from the rest, and may be faults"
    years = [records[engine].years for engine in own]
    if years and min(years) < A_SEASON:
        yield (
            "Seasons",
            "not all were seen, so the bounds are wider. Train again once there is a year of history",
        )


def hearing(spec: ModelSpec, records: Mapping[str, Record], false_alarms: float) -> Lines:
    """The smallest change in one sensor that warns."""
    assert spec.watch
    tables, interval = spec.watch, usual_interval(list(records.values()))
    profiles = {engine: machine.profile for engine, machine in tables.machines.items()}
    if len(profiles) < len(records):
        profiles["any other machine" if profiles else "any machine"] = tables.fleet
    bounds = np.array([profile.bounds.min(axis=1) for profile in profiles.values()])
    lasting = np.minimum(bounds[:, View.SLOW] / STEP_GAIN, bounds[:, View.FIXED])
    hardly = lasting > HARDLY * spec.regimes.deviations
    # A drift in training widens the sensor's own deviation too, but hardly its bound for a leap.
    hardly |= bounds[:, View.FIXED] > DRIFTING * bounds[:, View.SUDDEN]
    unbounded = bounds.min(axis=(0, 1)) >= NO_LIMIT
    hardly[:, unbounded] = False
    duration = _duration(LASTING * tables.scale.slow, interval)
    yield "Hears", f"these changes, with a budget of {false_alarms:g} false alarms a machine-year"
    for at, name in enumerate(spec.sensors):
        unit, sign = (
            name.removeprefix(without_unit(name)).strip(" ()[]"),
            "+" if tables.harmless_falls[at] else "±",
        )
        sudden, held, slow = (
            f"{sign}{_sizes(each[:, at])} {unit}".strip()
            for each in (bounds[:, View.SUDDEN], lasting, bounds[:, View.FIXED])
        )
        changes = f"{held} over {duration}, {sudden} at once, {slow} however slowly"
        yield "", f"{name}: {'it wears, and is judged by its limit' if unbounded[at] else changes}"
    for at in np.flatnonzero(hardly.any(axis=0)).tolist():
        deaf = [engine for engine, flag in zip(profiles, hardly[:, at], strict=True) if flag]
        yield (
            "Weak",
            f"{spec.sensors[at]} is hardly watched on {some(deaf)}. Mark any fault in it with --unhealthy, "
            "or give it a limit in [alerts.limits]",
        )
    if deaf := [engine for engine, flags in zip(profiles, hardly, strict=True) if flags.mean() > 0.5]:
        yield (
            "Weak",
            f"most sensors of {some(deaf)} are hardly watched. Is a setting missing, or a fault unmarked?",
        )


def some(items: Sequence[str]) -> str:
    shown = ", ".join(items[:MOST_NAMED])
    return shown if len(items) <= MOST_NAMED else f"{shown} and {len(items) - MOST_NAMED:,} more"


def span(times: np.ndarray, first: int, last: int) -> str:
    if np.isnan(times[[first, last]]).any():
        return f"from reading {first + 1} to {last + 1}"
    start, end = (datetime.fromtimestamp(times[row], timezone.utc) for row in (first, last))
    return f"from {start:%Y-%m-%d} to {end:%Y-%m-%d}"


def _sizes(sizes: np.ndarray) -> str:
    """The range over the machines that have the sensor."""
    sizes = sizes[sizes < NO_LIMIT / 10] if sizes.min() < NO_LIMIT / 10 else sizes
    return " to ".join(dict.fromkeys(f"{float(f'{size:.2g}'):g}" for size in (sizes.min(), sizes.max())))


def _duration(readings: int, interval: float) -> str:
    for unit, seconds in (("days", DAY), ("hours", HOUR), ("minutes", 60)):
        if readings * interval >= 2 * seconds:
            return f"{readings * interval / seconds:.0f} {unit} of running"
    return f"{readings} readings"
