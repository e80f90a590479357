"""The fleet as a table or as plain lines. All that came from a broker is shown as text, never as markup."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from ruld.alerts.urgency import Priority
from ruld.domain.estimates import Estimate
from ruld.terminal import printable
from ruld.watch.board import Row

# The cycles that an engine really had left at an estimate, where that is known.
Truth = Callable[[Estimate], int | None]
# Each instance's state, or None while the broker is out of reach.
Daemons = Mapping[str, str] | None

COLOURS = {
    Priority.OK: "green",
    Priority.DEGRADING: "yellow",
    Priority.SILENT: "magenta",
    Priority.WARNING: "dark_orange",
    Priority.UNKNOWN: "bold magenta",
    Priority.CRITICAL: "bold red",
}
LINES_AROUND_ROWS = 8
FIGURES_WIDTH = 47  # columns, of all but the name, the bar and the notes
LEAST_NOTES_WIDTH = 15
BAR_WIDTHS = (20, 10, 0)
MOST_CHANNELS_NAMED = 3  # for one kind of flag


def plain_line(row: Row, truth: Truth | None) -> str:
    parts = [f"cycle {row.estimate.cycle}" if row.estimate else "no reading"]
    parts.append(f"{_left(row)} left ({_interval(row)})" if row.figures else "no estimate")
    if truth:
        parts.append(f"truth {_truth(row, truth)}")
    notes = _notes(row)
    return printable(
        f"engine {row.engine}: {', '.join(parts)}, {row.priority.name.lower()}{notes and '; '}{notes}"
    )


def fleet_table(
    rows: Sequence[Row], daemons: Daemons, title: str, truth: Truth | None, size: tuple[int, int]
) -> Group:
    """As many of the most urgent rows as fit. The demo's few engines keep their places."""
    width, height = size
    shown = rows[: max(height - LINES_AROUND_ROWS, 1)]
    if truth:
        shown = sorted(shown, key=lambda row: (len(row.engine), row.engine))
    full_scale = max((row.figures[2] for row in rows if row.figures), default=1) or 1
    names = [_shortened(printable(row.engine), max(width // 4, 8)) for row in shown]
    spare = width - max(map(len, ["Engine", *names])) - FIGURES_WIDTH - LEAST_NOTES_WIDTH
    bar_width = next(each for each in BAR_WIDTHS if each <= max(spare, 0))
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, expand=True)
    table.add_column("Engine", no_wrap=True)
    for heading in ("Cycle", "Left", "90% range", "Truth" if truth else "Age"):
        table.add_column(heading, justify="right", no_wrap=True, min_width=5)
    if bar_width:
        table.add_column("", no_wrap=True, width=bar_width)
    table.add_column("Priority", no_wrap=True, width=9)
    table.add_column("Why", no_wrap=True, ratio=1)
    for name, row in zip(names, shown, strict=True):
        colour = COLOURS[row.priority]
        table.add_row(
            Text(name),
            str(row.estimate.cycle) if row.estimate else "",
            Text(_left(row), "bold"),
            _interval(row),
            _truth(row, truth) if truth else _age(row.age),
            *([Text(_bar(row, full_scale, bar_width), colour)] if bar_width else []),
            Text(row.priority.name.lower(), colour),
            Text(printable(_notes(row)), "dim"),
        )
    return Group(Text(title, "bold"), Text(), table, Text(), _tally(rows, len(shown)), daemon_states(daemons))


def daemon_states(daemons: Daemons) -> Text:
    if daemons is None:
        return Text("the broker is out of reach", "bold red")
    faulty = [f"{name} is {state}" for name, state in sorted(daemons.items()) if state != "online"]
    if not daemons:
        return Text("no daemon has reported to this broker", "bold red")
    online = f"{len(daemons) - len(faulty)} of {len(daemons)} daemons online"
    if not faulty:
        return Text("daemon online" if len(daemons) == 1 else online, "dim")
    return Text(printable(f"{online}: {', '.join(faulty)}"), "bold red", no_wrap=True, overflow="ellipsis")


def _tally(rows: Sequence[Row], shown: int) -> Text:
    counts = Counter(row.priority for row in rows)
    parts = [
        Text(f"{counts[each]} {each.name.lower()}", COLOURS[each]) for each in sorted(counts, reverse=True)
    ]
    if shown < len(rows):
        parts.append(Text(f"showing the {shown} most urgent"))
    return Text(", ").join(parts or [Text("no estimates yet")])


def _shortened(name: str, width: int) -> str:
    """Serial numbers differ at the end, so the middle goes."""
    head = width // 3
    return name if len(name) <= width else f"{name[:head]}…{name[head + 1 - width :]}"


def _left(row: Row) -> str:
    if row.figures is None:
        return "?"
    return f"{row.figures[0]:.0f}{'+' if row.estimate and row.estimate.capped else ''}"


def _interval(row: Row) -> str:
    return f"{row.figures[1]:.0f} to {row.figures[2]:.0f}" if row.figures else ""


def _truth(row: Row, truth: Truth) -> str:
    left = truth(row.estimate) if row.estimate else None
    return "?" if left is None else str(left)


def _age(seconds: float | None) -> str:
    if seconds is None:
        return ""
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f}{unit}"
    return f"{seconds:.0f}s"


def _bar(row: Row, full_scale: float, width: int) -> str:
    """Solid up to the interval's low end, and shaded across the interval."""
    if row.figures is None:
        return ""
    low, high = (round(width * min(max(end / full_scale, 0), 1)) for end in row.figures[1:])
    low = min(low, width - 1)
    return "█" * low + "░" * max(high - low, 1)


def _notes(row: Row) -> str:
    notes = ["silent"] if row.silent and row.priority != Priority.SILENT else []
    if row.alert and row.alert.event and row.priority >= Priority.SILENT:
        notes.append(row.alert.reason)
    if row.estimate:
        notes += _grouped(row.estimate.flags)
    if row.alert and row.alert.level != "ok":
        notes += [f"{driver.label.partition(',')[0]} {driver.direction}" for driver in row.alert.sensors[:3]]
    return ", ".join(notes)


def _grouped(flags: Sequence[str]) -> list[str]:
    """A count in place of a long run of `missing:` or the like."""
    by_kind: dict[str, list[str]] = defaultdict(list)
    for flag in flags:
        by_kind[flag.partition(":")[0]].append(flag)
    return [
        ", ".join(same) if len(same) <= MOST_CHANNELS_NAMED else f"{len(same)} channels {kind}"
        for kind, same in by_kind.items()
    ]
