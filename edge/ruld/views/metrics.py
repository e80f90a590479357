"""The fleet and its track record in Prometheus's text format.

Written by hand, since prometheus_client takes seconds over 10,000 engines' series, and that time is taken
from the stream. No series of an unknown or silent engine has the value of a healthy one: see `_sample`.
"""

from collections.abc import Iterable, Iterator, Sequence
from math import nan
from statistics import median
from typing import NamedTuple

from ruld.alerts.rules import SENSOR_FAULTS
from ruld.domain.levels import LEVELS
from ruld.domain.readings import DAY
from ruld.model.catalog import DEFAULT
from ruld.model.estimates import HEALTH
from ruld.views.source import EngineView
from ruld.views.status import Priority, Status, assess, count, seconds, worst_first
from ruld.views.track_record import TrackRecord


class Sample(NamedTuple):
    """An engine's values, named as its metrics are."""

    urgency: float
    rul_cycles: float
    rul_low_cycles: float
    rul_high_cycles: float
    health: int
    alert_level: float
    silent: int
    regime: float
    cycle: float
    faulty_sensors: int
    last_seen_timestamp_seconds: float


HELP = {
    "urgency": "Sorts the worklist. Its whole part is "
    + ", ".join(f"{priority.value} {priority.word}" for priority in Priority)
    + ".",
    "rul_cycles": "Estimated cycles left, at most the model's cap. NaN when unknown.",
    "rul_low_cycles": "Low end of the 90% interval. NaN when unknown.",
    "rul_high_cycles": "High end of the 90% interval. NaN when unknown.",
    "health": "0 normal, 1 degrading, 2 critical, 3 unknown.",
    "alert_level": "0 ok, 1 warning, 2 critical. NaN in place of ok for an unknown or silent engine.",
    "silent": "1 when the engine has not been heard for too long.",
    "regime": "Operating regime of the newest reading. NaN when it fits none.",
    "cycle": "Cycle of the newest estimate.",
    "faulty_sensors": "Channels that the newest reading has missing, stuck or out of range.",
    "last_seen_timestamp_seconds": "When the newest reading was measured.",
}
# These have no series where they are not known. Each is a field of the estimate, times a factor.
OCCASIONAL = {
    "time_left_seconds": ("days_left", DAY, "From the newest reading to failure, at the recent rate of use."),
    "time_left_low_seconds": ("days_left_low", DAY, "Low end of the time left."),
    "time_left_high_seconds": ("days_left_high", DAY, "High end of the time left."),
    "anomaly": ("anomaly", 1, "Distance from the engine's own healthy state. By default, 1 is a warning."),
}
Labelled = Sequence[tuple[str, Status]]


def render_fleet(views: Sequence[EngineView], now: float, most_engines: int, whole: bool) -> Iterator[str]:
    """One piece of text for each metric. Past `most_engines`, only the most urgent are listed.

    While a restart has yet to restore the whole fleet there are no totals, and the lack of `ruld_engines`
    tells Prometheus's rules to hold the engines that are missing.
    """
    engines = [assess(view, now) for view in views]
    if whole:
        yield from _totals(engines, most_engines)
    if len(engines) > most_engines:
        engines = worst_first(engines)[:most_engines]
    listed = [(_labels(each), each) for machine in engines for each in (machine, *machine.components)]
    labels, samples = [label for label, _ in listed], [_sample(each) for _, each in listed]
    for column, name in enumerate(Sample._fields):
        yield gauge(name, HELP[name], zip(labels, [sample[column] for sample in samples], strict=True))
    yield from _estimated(listed)
    yield from _troubles([(label, each) for label, each in listed if each.priority >= Priority.DEGRADING])


def render_record(record: TrackRecord) -> str:
    results = {"in_time": record.in_time, "late": record.late, "never_warned": record.never_warned}
    failures = [(f'{{result="{result}"}}', number) for result, number in results.items()]
    pieces = [gauge("track_failures", "Failures that ruld watched, by how it warned of them.", failures)]
    lead = record.lead.median if record.lead else None
    for name, description, value in (
        ("lives", "Ended lives that ruld watched.", record.lives),
        ("needless_alerts", "Ended lives that ran on too long after a critical alert.", record.needless),
        ("median_lead_cycles", "From the first critical alert to the failure.", lead),
        ("coverage_ratio", "Share of failed lives' estimates whose interval held.", record.coverage),
        ("alerts", "Times that an alert rose from ok.", record.alerts),
        ("accepted_alerts", "Those alerts whose state was accepted as normal.", record.accepted),
        ("watched_seconds", "How long the machines were watched, all together.", record.watched_seconds),
    ):
        pieces.append(gauge(f"track_{name}", description, [] if value is None else [("", value)]))
    return "".join(pieces)


def _labels(status: Status) -> str:
    """A plant with one kind and no components has the label `engine` alone."""
    text = f'{{engine="{_escaped(status.engine)}"'
    if (kind := status.view.kind) and kind != DEFAULT:
        text += f',kind="{_escaped(kind)}"'
    return f'{text},component="{_escaped(status.part)}"}}' if status.part else f"{text}}}"


def _sample(status: Status) -> Sample:
    estimate, believed, level = None if status.renewed else status.estimate, status.believed, status.level
    rul, low, high = (believed.rul, believed.rul_low, believed.rul_high) if believed else (None, None, None)
    if rul is None or low is None or high is None:
        rul = low = high = nan
    last_seen = status.view.last_seen
    return Sample(
        round(status.urgency, 6),
        rul,
        low,
        high,
        HEALTH.index(status.health),
        LEVELS.index(level) if level != "ok" or Priority.OK <= status.priority < Priority.SILENT else nan,
        int(status.silent),
        nan if estimate is None or estimate.regime is None else estimate.regime,
        estimate.cycle if estimate else nan,
        sum(flag.startswith(SENSOR_FAULTS) for flag in estimate.flags) if estimate and estimate.flags else 0,
        nan if last_seen is None else round(last_seen, 3),
    )


def _estimated(listed: Labelled) -> Iterator[str]:
    believed = [(label, each.believed) for label, each in listed if each.believed]
    for name, (field, factor, description) in OCCASIONAL.items():
        series = [
            (label, value if factor == 1 else round(value * factor))
            for label, estimate in believed
            if (value := getattr(estimate, field)) is not None
        ]
        yield gauge(name, description, series)
    risks = [
        (f'{label[:-1]},horizon="{horizon}"}}', risk)
        for label, estimate in believed
        if estimate.risk
        for horizon, risk in estimate.risk.items()
        if risk is not None
    ]
    yield gauge("risk", "The chance of failure within `horizon` cycles.", risks)


def _troubles(listed: Labelled) -> Iterator[str]:
    """Series that a healthy engine does not have."""
    blind = [(label, 1) for label, each in listed if each.counts_as(Priority.UNKNOWN)]
    yield gauge("blind", "1 while the engine's input gives no estimate, whatever its level.", blind)
    unproven = [(label, 1) for label, each in listed if each.is_unproven]
    yield gauge("unproven", "1 while its alert stands only for want of an estimate.", unproven)
    answered = [
        (label, seconds(each.acknowledged.time) or nan) for label, each in listed if each.acknowledged
    ]
    yield gauge("acknowledged_timestamp_seconds", "When its alert was acknowledged, if that holds.", answered)
    suspects = [
        (f'{label[:-1]},sensor="{_escaped(estimate.suspect)}"}}', estimate)
        for label, each in listed
        if (estimate := each.believed) and estimate.suspect
    ]
    for name, description in (
        ("suspect_reads", "What the sensor that best explains the anomaly reads, in its own unit."),
        ("suspect_expected", "What that sensor was expected to read."),
    ):
        values = ((label, getattr(estimate, name)) for label, estimate in suspects)
        yield gauge(name, description, [(label, value) for label, value in values if value is not None])


def _totals(engines: Sequence[Status], most_engines: int) -> Iterator[str]:
    """These count every engine, listed or not."""
    yield gauge(
        "engines_by_priority",
        "Engines, by priority. One that is worn and also silent or unknown is counted under both.",
        [(f'{{priority="{priority.word}"}}', number) for priority, number in count(engines).items()],
    )
    heard = (each.view.young_distance for each in engines if not each.silent)
    distances = [distance for distance in heard if distance is not None]
    for name, description, value in (
        ("engines", "Engines that are not retired.", len(engines)),
        ("unlisted_engines", "Engines past metrics_max_engines.", max(len(engines) - most_engines, 0)),
        ("young_engines", "Engines too early in their lives to show wear.", len(distances)),
        (
            "young_engine_distance",
            "Median distance of young engines from those in training, in deviations. About 1 is usual.",
            median(distances) if distances else nan,
        ),
    ):
        yield gauge(name, description, [("", value)])


def gauge(name: str, description: str, series: Iterable[tuple[str, float]]) -> str:
    lines = [f"ruld_{name}{labels} {value if value == value else 'NaN'}\n" for labels, value in series]
    return f"# HELP ruld_{name} {description}\n# TYPE ruld_{name} gauge\n{''.join(lines)}"


def _escaped(text: str) -> str:
    return text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
