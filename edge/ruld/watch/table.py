"""The fleet as a table or as plain lines. All that came from a broker is shown as text, never as markup."""

from collections.abc import Callable, Mapping, Sequence

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from ruld.domain.estimates import Estimate
from ruld.terminal import printable
from ruld.views import wording
from ruld.views.reasons import reason
from ruld.views.status import Priority, Status, count

# The cycles that an engine really had left at an estimate, where that is known.
Truth = Callable[[Estimate], int | None]
# Each instance's state, or None while the broker is out of reach.
Daemons = Mapping[str, str] | None

COLOURS = {
    Priority.RECORDING: "cyan",
    Priority.OK: "green",
    Priority.DEGRADING: "yellow",
    Priority.SILENT: "magenta",
    Priority.WARNING: "dark_orange",
    Priority.UNKNOWN: "bold magenta",
    Priority.CRITICAL: "bold red",
}
LINES_AROUND_ROWS = 8
PRIORITY_WIDTH, LEAST_NOTES_WIDTH, LEAST_REASON_WIDTH = 9, 15, 30
BAR_WIDTHS = (20, 10, 0)
GAP = 2  # between columns


def plain_line(row: Status, truth: Truth | None) -> str:
    parts = [f"cycle {row.estimate.cycle}" if row.estimate else "no reading"]
    figures = wording.other_figures(row.believed) if row.believed else []
    if _interval(row):
        parts.append(f"{_left(row)} left ({_interval(row)})")
    else:
        parts.append(figures.pop() if figures else "no estimate")
    if truth:
        parts.append(f"truth {_truth(row, truth)}")
    flags = wording.grouped(row.estimate.flags) if row.estimate and row.priority >= Priority.OK else []
    clauses = (", ".join([*parts, row.priority.word]), ", ".join(flags), ", ".join(figures), _why(row))
    return printable(f"engine {row.engine}: {'; '.join(filter(None, clauses))}")


def fleet_table(
    rows: Sequence[Status],
    footer: Text,
    title: str,
    truth: Truth | None,
    size: tuple[int, int],
    with_reasons: bool = False,
) -> Group:
    """As many of the most urgent rows as fit. The demo's few engines keep their places.

    A row is one line, unless it is `with_reasons`.
    """
    width, height = size
    shown = rows[: max(height - LINES_AROUND_ROWS - title.count("\n"), 1)]
    if truth:
        shown = sorted(shown, key=lambda row: (len(row.engine), row.engine))
    full_scale = max((row.believed.rul_high or 0 for row in rows if row.believed), default=0)
    names = [_shortened(printable(row.engine), max(width // 4, 8)) for row in shown]
    spare = width - max(map(len, ["Engine", *names])) - PRIORITY_WIDTH - 2 * GAP
    spare -= LEAST_REASON_WIDTH if with_reasons else LEAST_NOTES_WIDTH
    figures = {}
    for heading, cells in _figures(shown, truth).items():
        needed = max(map(len, [heading, *cells, "12345"])) + GAP
        if any(cells) and needed <= spare:
            figures[heading], spare = cells, spare - needed
    bar_width = next(each for each in BAR_WIDTHS if each <= max(spare - GAP, 0)) if full_scale else 0
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, expand=True)
    table.add_column("Engine", no_wrap=True)
    for heading in figures:
        table.add_column(heading, justify="right", no_wrap=True, min_width=5)
    if bar_width:
        table.add_column("", no_wrap=True, width=bar_width)
    table.add_column("Priority", no_wrap=True, width=PRIORITY_WIDTH)
    table.add_column("Why", no_wrap=not with_reasons, ratio=1)
    for place, (name, row) in enumerate(zip(names, shown, strict=True)):
        colour = COLOURS[row.priority]
        table.add_row(
            Text(name),
            *(Text(cells[place], "bold" if heading == "Left" else "") for heading, cells in figures.items()),
            *([Text(_bar(row.believed, full_scale, bar_width), colour)] if bar_width else []),
            Text(row.priority.word, colour),
            Text(printable(_why(row) if with_reasons else _notes(row)), "dim"),
        )
    return Group(Text(title, "bold"), Text(), table, Text(), _counts(rows, len(shown)), footer)


def _figures(rows: Sequence[Status], truth: Truth | None) -> dict[str, list[str]]:
    """Each column's cells. Where the screen is narrow, the later ones go."""
    believed = [row.believed for row in rows]
    horizons = next((list(each.risk) for each in believed if each and each.risk), [""])
    horizon = horizons[len(horizons) // 2]
    risks = [each.risk.get(horizon) if each and each.risk else None for each in believed]
    has_rul = any(row.estimate and row.estimate.rul is not None for row in rows)
    ages = ["" if row.view.heard_at is None else wording.span(row.now - row.view.heard_at) for row in rows]
    return {
        "Cycle": [str(row.estimate.cycle) if row.estimate else "" for row in rows],
        "Left": [_left(row) if has_rul else "" for row in rows],
        "90% range": [_interval(row) for row in rows],
        "Truth" if truth else "Age": [_truth(row, truth) for row in rows] if truth else ages,
        "Fails from": [_due(row) for row in rows],
        printable(f"Risk {horizon}"): ["" if risk is None else wording.percent(risk) for risk in risks],
        "Anomaly": [
            "" if each is None or each.anomaly is None else f"{each.anomaly:.2f}" for each in believed
        ],
    }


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


def _counts(rows: Sequence[Status], shown: int) -> Text:
    parts = [Text(f"{number} {each.word}", COLOURS[each]) for each, number in count(rows).items() if number]
    if shown < len(rows):
        parts.append(Text(f"showing the {shown} most urgent"))
    return Text(", ").join(parts or [Text("no estimates yet")])


def _shortened(name: str, width: int) -> str:
    """Serial numbers differ at the end, so the middle goes."""
    head = width // 3
    return name if len(name) <= width else f"{name[:head]}…{name[head + 1 - width :]}"


def _left(row: Status) -> str:
    return (row.believed and wording.cycles_left(row.believed).replace(",", "")) or "?"


def _due(row: Status) -> str:
    earliest = row.may_fail_from
    return "" if earliest is None else "overdue" if row.is_overdue else wording.day(earliest, row.now, "%b")


def _interval(row: Status) -> str:
    estimate = row.believed
    if estimate is None or None in (estimate.rul, estimate.rul_low, estimate.rul_high):
        return ""
    return f"{estimate.rul_low:.0f} to {estimate.rul_high:.0f}"


def _truth(row: Status, truth: Truth) -> str:
    left = truth(row.estimate) if row.estimate else None
    return "?" if left is None else str(left)


def _bar(estimate: Estimate | None, full_scale: float, width: int) -> str:
    """Solid up to the interval's low end, and shaded across the interval."""
    if estimate is None or estimate.rul_low is None or estimate.rul_high is None:
        return ""
    ends = (estimate.rul_low, estimate.rul_high)
    low, high = (round(width * min(max(end / full_scale, 0), 1)) for end in ends)
    low = min(low, width - 1)
    return "█" * low + "░" * max(high - low, 1)


def _why(row: Status) -> str:
    answer = f" Acknowledged by {row.acknowledged.by or 'someone'}." if row.acknowledged else ""
    return reason(row) + answer if row.has_a_reason else ""


def _notes(row: Status) -> str:
    """In place of the reason, where there is only a line's end to put it."""
    notes = ["acknowledged"] if row.acknowledged else []
    unseen = (Priority.SILENT, Priority.UNKNOWN)
    notes += [each.word for each in unseen if each != row.priority and row.counts_as(each)]
    notes += [row.component] if row.component else []
    if row.failed or row.renewed:
        notes.append("failed" if row.failed else "overhauled")
    if row.priority == Priority.RECORDING:
        notes.append("no model yet: see docs/day-one.md")
    elif row.estimate:
        notes += wording.grouped(row.estimate.flags)
    if row.alert and row.level != "ok":
        notes += [f"{limit.channel} {limit.side} {limit.bound:g}" for limit in row.alert.limits]
        notes += [f"{driver.label.partition(',')[0]} {driver.direction}" for driver in row.alert.sensors[:3]]
    return ", ".join(notes)
