"""The figures as a Markdown table, and its place in docs/speed.md."""

import platform
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from benchmarks.bench import CORES, ROOT, Bench
from ruld.model.bundle import load_bundle
from tests.support.mosquitto import find_mosquitto

PAGE = ROOT / "docs" / "speed.md"
BEGIN, END = "<!-- figures -->", "<!-- end of figures -->"
HEADING = "| Path | ruld | Beside | Target | Met |\n|---|---|---|---|---|"


class Row(NamedTuple):
    path: str
    figure: str
    beside: str = ""
    target: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        verdict = "" if self.met is None else "yes" if self.met else "**no**"
        return f"| {' | '.join((*self[:-1], verdict))} |"


def against(path: str, rate: float, other: str, other_rate: float, least: float | None = None) -> Row:
    """A rate, as a multiple of another."""
    ratio = rate / other_rate
    beside = f"{ratio:.3g} times {other} ({other_rate:,.0f}/s)"
    target, met = ("", None) if least is None else (f"{least:g} times", ratio >= least)
    return Row(path, f"{rate:,.0f}/s", beside, target, met)


def at_most(path: str, value: float, most: float, form: str, beside: str = "") -> Row:
    return Row(path, form.format(value), beside, form.format(most), value <= most)


def conditions(bench: Bench) -> str:
    named = re.search(r"(?m)^model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    usage = subprocess.run([find_mosquitto(), "-h"], capture_output=True, text=True).stdout
    return (
        f"{named[1] if named else platform.machine()}, {min(len(CORES), 2)} of its cores, "
        f"Python {platform.python_version()}, {usage.splitlines()[0]},\n"
        f"model `{load_bundle(None).name}`, back end `{bench.backend}`."
    )


def write_page(bench: Bench, rows: Iterable[Row], page: Path = PAGE) -> None:
    before, _, rest = page.read_text().partition(BEGIN)
    table = "\n".join([BEGIN, conditions(bench), "", HEADING, *map(str, rows), END])
    page.write_text(before + table + rest.partition(END)[2])
