"""The fleet in Prometheus's text format.

Written by hand, since prometheus_client takes seconds over 10,000 engines' series, and that time is taken
from the stream. No series of an unknown or silent engine has the value of a healthy one: see `_sample`.
"""

from collections.abc import Iterable, Iterator, Sequence
from math import nan
from statistics import median
from typing import NamedTuple

from ruld.alerts.rules import SENSOR_FAULTS
from ruld.alerts.urgency import Priority, judge
from ruld.domain.levels import LEVELS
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
    + ", ".join(f"{priority.value} {priority.name.lower()}" for priority in Priority)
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


def render_fleet(views: Sequence[EngineView], most_engines: int, whole: bool) -> Iterator[str]:
    """One piece of text for each metric. Past `most_engines`, only the most urgent are listed.

    While a restart has yet to restore the whole fleet there are no totals, and the lack of `ruld_engines`
    tells Prometheus's rules to hold the engines that are missing.
    """
    rows = [(_sample(view), view.engine) for view in views]
    if whole:
        yield from _totals(views, [sample for sample, _ in rows], most_engines)
    if len(rows) > most_engines:
        rows.sort(key=lambda row: (-row[0].urgency, row[1]))
        del rows[most_engines:]
    labels = [f'{{engine="{_escaped(engine)}"}}' for _, engine in rows]
    for column, name in enumerate(Sample._fields):
        yield _gauge(name, HELP[name], labels, [sample[column] for sample, _ in rows])


def _sample(view: EngineView) -> Sample:
    level = view.level or "ok"
    priority, health, urgency = judge(view.estimate, level, view.stale, view.renewed)
    estimate = None if view.renewed and level == "ok" else view.estimate
    rul, low, high = (estimate.rul, estimate.rul_low, estimate.rul_high) if estimate else (None, None, None)
    if health == "unknown" or rul is None or low is None or high is None:
        rul = low = high = nan
    return Sample(
        round(urgency, 6),
        rul,
        low,
        high,
        HEALTH.index(health),
        nan if level == "ok" and priority >= Priority.SILENT else LEVELS.index(level),
        int(view.stale),
        nan if estimate is None or estimate.regime is None else estimate.regime,
        estimate.cycle if estimate else nan,
        sum(flag.startswith(SENSOR_FAULTS) for flag in estimate.flags) if estimate and estimate.flags else 0,
        nan if view.last_seen is None else round(view.last_seen, 3),
    )


def _totals(views: Sequence[EngineView], samples: Sequence[Sample], most_engines: int) -> Iterator[str]:
    """These count every engine, listed or not."""
    priorities = [int(sample.urgency) for sample in samples]
    yield _gauge(
        "engines_by_priority",
        "Engines, by the whole part of their urgency.",
        [f'{{priority="{priority.name.lower()}"}}' for priority in Priority],
        [priorities.count(priority) for priority in Priority],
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
        yield _gauge(name, description, [""], [value])


def _gauge(name: str, description: str, labels: Iterable[str], values: Iterable[float]) -> str:
    lines = [
        f"ruld_{name}{label} {value if value == value else 'NaN'}\n"
        for label, value in zip(labels, values, strict=True)
    ]
    return f"# HELP ruld_{name} {description}\n# TYPE ruld_{name} gauge\n{''.join(lines)}"


def _escaped(text: str) -> str:
    return text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
