"""The fleet in Prometheus's text format.

Written by hand, since prometheus_client takes seconds over 10,000 engines' series, and that time is taken
from the stream. No series of an unknown or silent engine has the value of a healthy one: see `_sample`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from math import nan
from statistics import median
from typing import NamedTuple

from ruld.alerts.rules import SENSOR_FAULTS
from ruld.alerts.urgency import Assessment, Priority, assess, worst_first
from ruld.domain.levels import LEVELS
from ruld.domain.readings import DAY
from ruld.fleet.records import EngineView
from ruld.model.estimates import HEALTH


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
    "silent": "1 when the newest reading is older than alerts.stale_after_seconds.",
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
    "anomaly": ("anomaly", 1, "Distance from the engine's own healthy state. A warning begins at 1."),
}


def render_fleet(views: Sequence[EngineView], most_engines: int, whole: bool) -> Iterator[str]:
    """One piece of text for each metric. Past `most_engines`, only the most urgent are listed.

    While a restart has yet to restore the whole fleet there are no totals, and the lack of `ruld_engines`
    tells Prometheus's rules to hold the engines that are missing.
    """
    engines = [assess(view.engine, view.estimate, view.alert, view.last_seen) for view in views]
    if whole:
        yield from _totals(views, engines, most_engines)
    if len(engines) > most_engines:
        engines = worst_first(engines)[:most_engines]
    labels = [f'{{engine="{_escaped(each.engine)}"}}' for each in engines]
    samples = [_sample(each) for each in engines]
    for column, name in enumerate(Sample._fields):
        yield gauge(name, HELP[name], zip(labels, [sample[column] for sample in samples], strict=True))
    believed = [
        (label, estimate) for label, each in zip(labels, engines, strict=True) if (estimate := each.believed)
    ]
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


def _sample(engine: Assessment) -> Sample:
    estimate, believed = None if engine.renewed else engine.estimate, engine.believed
    rul, low, high = (believed.rul, believed.rul_low, believed.rul_high) if believed else (None, None, None)
    if rul is None or low is None or high is None:
        rul = low = high = nan
    level = engine.alert.level if engine.alert else "ok"
    return Sample(
        round(engine.urgency, 6),
        rul,
        low,
        high,
        HEALTH.index(engine.health),
        LEVELS.index(level) if level != "ok" or Priority.OK <= engine.priority < Priority.SILENT else nan,
        int(engine.silent),
        nan if estimate is None or estimate.regime is None else estimate.regime,
        estimate.cycle if estimate else nan,
        sum(flag.startswith(SENSOR_FAULTS) for flag in estimate.flags) if estimate and estimate.flags else 0,
        nan if engine.last_seen is None else round(engine.last_seen, 3),
    )


def _totals(views: Sequence[EngineView], engines: Sequence[Assessment], most_engines: int) -> Iterator[str]:
    """These count every engine, listed or not."""
    priorities = Counter(each.priority for each in engines)
    yield gauge(
        "engines_by_priority",
        "Engines, by the whole part of their urgency.",
        [(f'{{priority="{priority.word}"}}', priorities[priority]) for priority in Priority],
    )
    distances = [view.young_distance for view in views if view.young_distance is not None and not view.stale]
    for name, description, value in (
        ("engines", "Engines that are not retired.", len(views)),
        ("unlisted_engines", "Engines past metrics_max_engines.", max(len(views) - most_engines, 0)),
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
