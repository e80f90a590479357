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
HEADING = "| What | Result |\n|---|---|"


class Measurement(NamedTuple):
    what: str
    result: str

    def __str__(self) -> str:
        return f"| {self.what} | {self.result} |"


def against(what: str, rate: float, other: str, other_rate: float) -> Measurement:
    """A rate, as a multiple of another."""
    return Measurement(what, f"{rate:,.0f}/s: {rate / other_rate:#.3g} times {other}".replace(". ", " "))


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.{int(seconds < 0.01)}f} ms"


def conditions(bench: Bench) -> str:
    named = re.search(r"(?m)^model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    usage = subprocess.run([find_mosquitto(), "-h"], capture_output=True, text=True).stdout
    return (
        f"{named[1] if named else platform.machine()}, {min(len(CORES), 2)} cores, "
        f"Python {platform.python_version()}, Mosquitto {usage.split()[2]}, "
        f"model `{load_bundle(bench.model).name}` on `{bench.backend}`."
    )


def write_page(bench: Bench, rows: Iterable[Measurement], page: Path = PAGE) -> list[str]:
    """The page chooses which rows it shows. Returns those of them that were not measured."""
    before, _, rest = page.read_text().partition(BEGIN)
    table, _, after = rest.partition(END)
    measured = dict(rows)
    shown = dict(re.findall(r"(?m)^\| (.*) \| (.*) \|$", table.partition(HEADING)[2]))
    lines = [str(Measurement(what, measured.get(what, old))) for what, old in shown.items()]
    page.write_text(before + "\n".join([BEGIN, conditions(bench), "", HEADING, *lines, END]) + after)
    return [what for what in shown if what not in measured]
