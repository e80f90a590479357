"""Decides which series of a table of samples are measurements, and which are labels, attributes or unused."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from ruld.tables.cells import STATUS, report_statuses
from ruld.tables.conditions import sample_values
from ruld.tables.numbers import why_unreadable
from ruld.tables.request import Request
from ruld.tables.roles import LABELS, Role, called, may_tell_outcome, why_no_feature
from ruld.tables.rows import Rows
from ruld.tables.table import quoted
from ruld.tables.tags import TagSeries

SHORTEST_CLOCK = 20  # samples; in fewer, a measurement may rise evenly by chance
PROBED_SAMPLES = 5000
A_CLOCK = "a clock"


@dataclass
class TagUses:
    measured: list[TagSeries] = field(default_factory=list)
    carried: list[tuple[str, np.ndarray, pl.Series]] = field(default_factory=list)  # name, rows and cells
    ignored: dict[str, str] = field(default_factory=dict)


def sort_out(
    rows: Rows, series: Sequence[TagSeries], controls: Sequence[TagSeries | None], request: Request
) -> TagUses:
    """`controls` are the running tag and the counter."""
    layout, wanted, names = request.layout, request.wanted, rows.table.names
    uses, statuses = TagUses(ignored={names[at]: "text" for at in rows.text_columns}), Counter[str]()
    by_column = {rows.roles[role]: cells for role, cells in rows.cells.items()} | rows.flags
    uses.carried += [(names[at], np.arange(len(cells)), cells) for at, cells in by_column.items()]
    facts = [*wanted.attributes, *(getattr(layout, role.value) for role in LABELS)]
    for each in series:
        name, worded = each.name, sample_values(each.numbers, each.words, False)[each.words["at"]]
        is_text = 2 * np.isnan(worded).sum() > len(each.rows)
        is_named = _among(name, [*wanted.channels, *layout.trust, *request.feed.tags])
        is_no_feature = why_no_feature(name) or (is_text and may_tell_outcome(name))
        if any(each is control for control in controls):
            if not is_text:
                _refuse_unreadable(each, rows)
            uses.measured.append(each)
        elif _among(name, layout.ignore):
            uses.ignored[name] = "ignored"
        elif _among(name, facts) or (is_no_feature and not is_named):
            if name not in ("engine", "cycle", "time"):
                uses.carried.append((name, each.rows, each.cells()))
        elif not is_named and (is_text or _is_clock(each, rows)):
            uses.ignored[name] = "text" if is_text else A_CLOCK
        elif is_named or request.reads_all:
            _refuse_unreadable(each, rows)
            uses.measured.append(each)
            statuses += each.statuses if Role.TAG in rows.roles else Counter()
    report_statuses(rows.table.source, statuses)
    return uses


def _among(name: str, names: Sequence[str | None]) -> bool:
    return any(called([name], other) for other in names)


def _refuse_unreadable(series: TagSeries, rows: Rows) -> None:
    for at, text in series.words.filter(~pl.col("text").str.contains(STATUS)).head(1).iter_rows():
        problem = f"{quoted(text)}, of {quoted(series.name)}, {why_unreadable(text)}"
        raise rows.fault(series.rows[at], Role.VALUE, problem)


def _is_clock(series: TagSeries, rows: Rows) -> bool:
    """Whether it rises evenly, as a row number or a test's seconds do."""
    at = series.rows[:PROBED_SAMPLES]
    first = rows.engine[at] == rows.engine[at[:1]]
    courses = [series.numbers[:PROBED_SAMPLES][first]]
    if Role.TAG in rows.roles and rows.times is not None:  # a deadband makes even steps too, at uneven times
        courses.append(rows.times[at[first]])
    return all(
        len(steps) >= SHORTEST_CLOCK and steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-4, atol=0)
        for steps in map(np.diff, courses)
    )
