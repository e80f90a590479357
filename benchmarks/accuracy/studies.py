"""What the benchmark runs, in order: each study's tasks, and what makes tables of their scores."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.accuracy import equipment, measured, tables, turbofans
from benchmarks.accuracy.anomaly import AnomalyStudy
from benchmarks.accuracy.workshop import Workshop

FEW_FAILURES = (10, 20)
DRAWS = 3

Task = Callable[[Workshop], Any]


class Study(NamedTuple):
    tasks: dict[str, Task]  # a task that two studies name is run once
    tables: Callable[[Sequence[Any]], Iterator[str]]


def studies(cmapss: Path, data: Path, splits: int) -> dict[str, Study]:
    def contests(*names: str) -> dict[str, Task]:
        return {
            f"{name}-{n}": partial(measured.contest, data, name, n) for name in names for n in range(splits)
        }

    drives = contests("drives")
    sizes = {"drives-tenth": partial(measured.tenth_of_the_drives, data), "drives-0": drives["drives-0"]}
    fd004 = {f"FD004-{n}": partial(turbofans.unseen_third, cmapss, n, None) for n in range(splits)}
    overhauled = partial(turbofans.unseen_third, cmapss, 0, turbofans.OVERHAUL_AGE)
    overhauls = {"FD004-0": fd004["FD004-0"], "FD004-0-overhauled": overhauled}
    few = {
        f"FD001-from-{count}-{seed}": partial(turbofans.few_failures, cmapss, count, seed)
        for count in FEW_FAILURES
        for seed in range(DRAWS)
    }
    return {
        "measured": Study(contests(*(name for name in equipment.SETS if name != "drives")), tables.measured),
        "drives": Study(drives, tables.drives),
        "no-failures": Study({"no-failures": partial(_without_failures, cmapss, data)}, tables.no_failures),
        "shipped": Study({"shipped": partial(turbofans.shipped, cmapss)}, tables.shipped),
        "damaged": Study({"damaged": partial(turbofans.damaged, cmapss)}, tables.damaged),
        "fd004": Study(fd004, tables.fd004),
        "overhauls": Study(overhauls, tables.overhauls),
        "few-failures": Study(few, tables.few_failures),
        "growth": Study(sizes, tables.growth),
    }


def _without_failures(cmapss: Path, data: Path, workshop: Workshop) -> list[dict[str, Any]]:
    study = AnomalyStudy(cmapss, data, workshop)
    for name, command in study.trainings().items():
        workshop.train(name, command)
    return [asdict(each) for each in study.results()]


def run(name: str, task: Task, workshop: Workshop) -> Any:
    return workshop.kept(f"{name}.scores", task, workshop)
