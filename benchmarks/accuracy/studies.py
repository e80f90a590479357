"""What the benchmark runs, in order: each study's tasks, and what makes tables of their scores."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.accuracy import components, equipment, measured, tables, targets, turbofans, verdicts
from benchmarks.accuracy.anomaly import AnomalyStudy
from benchmarks.accuracy.field import limits, watching
from benchmarks.accuracy.field import tables as field_tables
from benchmarks.accuracy.field.sets import SETTINGS
from benchmarks.accuracy.workshop import Workshop

FEW_FAILURES = (6, 12, 20)
DRAWS = 3
SMALL_DRAWS = (5, 7, 10)  # machines from each measured set
NOISE_DRAWS = 2 * (5, 5, 6, 6, 8, 8, 12, 12, 20, 30)

Task = Callable[[Workshop], Any]


class Study(NamedTuple):
    tasks: dict[str, Task]  # a task that two studies name is run once
    tables: Callable[[Sequence[Any]], Iterator[str]]


def studies(cmapss: Path, data: Path, splits: int) -> dict[str, Study]:
    def splits_of(
        *names: str, task: Callable[..., Any] = measured.against_rivals, of: str = ""
    ) -> dict[str, Task]:
        return {f"{name}-{n}{of}": partial(task, data, name, n) for name in names for n in range(splits)}

    rivals_on = partial(splits_of, task=measured.rival_scores, of="-rivals")
    drives = splits_of("drives")
    sizes = {"drives-tenth": partial(measured.tenth_of_the_drives, data), "drives-0": drives["drives-0"]}
    fd004 = {f"FD004-{n}": partial(turbofans.unseen_third, cmapss, n, None) for n in range(splits)}
    overhauled = partial(turbofans.unseen_third, cmapss, 0, turbofans.OVERHAUL_AGE)
    overhauls = {"FD004-0": fd004["FD004-0"], "FD004-0-overhauled": overhauled}
    few = {
        f"FD001-from-{count}-{seed}": partial(turbofans.few_failures, cmapss, count, seed)
        for count in FEW_FAILURES
        for seed in range(DRAWS)
    }
    sets = [name for name in equipment.SETS if name != "drives"]
    draws: dict[str, Task] = {
        f"{name}-from-{count}": partial(verdicts.small_draw, data, name, count, seed)
        for name in sets
        for seed, count in enumerate(SMALL_DRAWS)
    }
    draws |= {
        f"noise-{seed}": partial(verdicts.pure_noise, count, seed) for seed, count in enumerate(NOISE_DRAWS)
    }
    shipped: dict[str, Task] = {"shipped": partial(turbofans.shipped, cmapss)}
    damaged: dict[str, Task] = {"damaged": partial(turbofans.damaged, cmapss)}
    machines: dict[str, Task] = {
        f"machines-{n}": partial(components.held_out_third, data, n) for n in range(splits)
    }
    no_failures: dict[str, Task] = {"no-failures": partial(_without_failures, cmapss, data)}
    watched: dict[str, Task] = {name: partial(watching.on_made_faults, data, name) for name in SETTINGS}
    watched |= {f"limit-{name}": partial(limits.against_rivals, data, name) for name in limits.LIMITS}
    watched["pump-rig"] = partial(watching.pump_rig, data)
    watched["bearing-rigs"] = partial(watching.bearing_rigs, data)
    return {
        "measured": Study(splits_of(*sets) | rivals_on(*sets), tables.measured),
        "verdicts": Study(draws, tables.verdicts),
        "drives": Study(drives | rivals_on("drives"), tables.drives),
        "no-failures": Study(no_failures, tables.no_failures),
        "watching": Study(watched | no_failures, field_tables.tables),
        "shipped": Study(shipped, tables.shipped),
        "damaged": Study(damaged, tables.damaged),
        "fd004": Study(fd004, tables.fd004),
        "overhauls": Study(overhauls, tables.overhauls),
        "few-failures": Study(few, tables.few_failures),
        "components": Study(machines, components.table),
        "growth": Study(sizes, tables.growth),
        "targets": Study(splits_of(*sets) | draws | few | shipped | damaged, targets.table),
    }


def _without_failures(cmapss: Path, data: Path, workshop: Workshop) -> list[dict[str, Any]]:
    study = AnomalyStudy(cmapss, data, workshop)
    for name, command in study.trainings().items():
        workshop.train(name, command)
    return [asdict(each) for each in study.results()]


def run(name: str, task: Task, workshop: Workshop) -> Any:
    return workshop.kept(f"{name}.scores", task, workshop)
