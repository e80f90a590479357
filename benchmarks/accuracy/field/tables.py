"""The scores of watching as Markdown tables, each figure beside its rivals' and its target."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

from benchmarks.accuracy.anomaly import SUBSETS
from benchmarks.accuracy.field.made_faults import RAMPS, SIZES
from benchmarks.accuracy.field.rivals import OWN_BOUNDS, RIVALS
from benchmarks.accuracy.field.sets import KEPT_OUT
from benchmarks.accuracy.measured import Scores
from benchmarks.accuracy.tables import markdown

Machines = Sequence[Scores]


def tables(scores: Sequence[Any]) -> Iterator[str]:
    def having(key: str) -> list[Scores]:
        return [each for each in scores if isinstance(each, dict) and key in each]

    fields = {each["field"]: each["methods"] for each in having("field")}
    rows = [row for name, methods in fields.items() for row in _field_rows(name, methods)]
    for each in having("f1"):
        figures = f"{each['f1']:.2f} at {each['false_alarms']:.0%}"
        rows.append(["pump rig: F1, at this share of false alarms", figures, "", "", "0.78 at 14%"])
    for each in having("limit"):
        ours, *rivals = each["rmse"].values()
        measure = f"{each['limit']}: time to the limit"
        rows.append([f"{measure}, RMSE", f"{ours:.0f}", f"{min(rivals):.0f}", "", "the rival's at most"])
        rows.append([f"{measure}, coverage", f"{each['coverage']:.2f}", "", "", "0.8"])
    for each in (each for sets in scores if isinstance(sets, list) for each in sets):
        if each["name"] in SUBSETS:
            rows.append(
                [f"{each['name']}: timely", f"{each['timely'] / each['failures']:.0%}", "", "", "95%"]
            )
    header = ["Measure", "ruld", "Best rival", f"With {OWN_BOUNDS}", "Target"]
    yield markdown("Watching without failures", header, rows)

    header = [
        "Set",
        "Method",
        *(f"{size:g} deviations" for size in SIZES),
        "90 days",
        "Named",
        "Alarms a year",
    ]
    rows = [
        [
            name,
            method,
            *(f"{_caught(machines, 'quick', size):.2f}" for size in SIZES),
            f"{_caught(machines, 'slow'):.2f}",
            f"{_named(machines):.0%}",
            _alarms(machines),
        ]
        for name, methods in fields.items()
        for method, machines in methods.items()
    ]
    yield markdown("Made-up faults caught", header, rows)
    header = ["Failure", "Episodes", "Days from the first", "At the failure", "Suspect"]
    yield markdown("Real failures", header, [row for each in having("real") for row in each["real"]])


def _field_rows(name: str, methods: dict[str, Machines]) -> Iterator[list[str]]:
    def caught(label: str, ramp: str, target: str, engine: str | None = None) -> list[str]:
        def of(method: str) -> float:
            return _caught([each for each in methods[method] if engine in (None, each["engine"])], ramp)

        best = [max(of(rival + bounds) for rival in RIVALS) for bounds in ("", f", {OWN_BOUNDS}")]
        measure = f"{label}: faults of {RAMPS[ramp][0]} days caught"
        return [measure, *(f"{each:.2f}" for each in (of("ruld"), *best)), target]

    ours = methods["ruld"]
    kept_out = [each for each in ours if each["engine"] == KEPT_OUT]
    yield caught(name, "quick", "0.5, aim for 0.7" if kept_out else "the best rival's")
    yield caught(name, "slow", "twice the best rival's" if kept_out else "")
    yield [f"{name}: false alarms a machine-year", _alarms(ours), "", "", "3, and 5% of the time"]
    if kept_out:
        yield [f"{name}: the right sensor is named", f"{_named(ours):.0%}", "", "", "80%"]
        yield caught(f"{KEPT_OUT} alone", "quick", "0.5", KEPT_OUT)
        yield [f"{KEPT_OUT} alone: false alarms a year", _alarms(kept_out), "", "", "3, and 5% of the time"]


def _caught(machines: Machines, ramp: str, size: float | None = None) -> float:
    faults = (fault for each in machines for fault in each["faults"])
    return fmean(caught for kind, its_size, caught, _ in faults if kind == ramp and size in (None, its_size))


def _named(machines: Machines) -> float:
    return fmean([named for each in machines for *_, caught, named in each["faults"] if caught] or [0])


def _alarms(machines: Machines) -> str:
    years = sum(each["years"] for each in machines)
    share = sum(each["time_in_alarm"] * each["years"] for each in machines) / years
    return f"{sum(each['alarms'] for each in machines) / years:.1f}, {share:.1%} of the time"
