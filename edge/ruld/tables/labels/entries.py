"""Reads a list of failures or overhauls: which of its rows count, when each was, and of which component."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from ruld.domain.channels import fold
from ruld.domain.readings import LARGEST_CYCLE, EventKind
from ruld.parsing.conditions import RowFilter
from ruld.tables.labels.list_files import list_engines, list_times, open_list
from ruld.tables.labels.outcome_words import BLANK, UNREADABLE, codes_of
from ruld.tables.request import Request
from ruld.tables.schema.column import Column, joint_codes
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.roles import TIME_AS_COUNTER, USUAL_NAMES, Role, plain_name
from ruld.tables.table import listed, option, quoted

MOST_KINDS = 12  # in a short list; a long one may have as many as a third of its rows, up to five times this
_CYCLES = (
    *USUAL_NAMES[Role.CYCLE],
    *TIME_AS_COUNTER,
    *USUAL_NAMES[Role.LIFE_LENGTH],
    ".*cycles?(?:no|nr|number)?",
)
_COMPONENT = (r"(?:failed)?(?:comp|component|part)(?:id|name)?", "failure")
# These say more about an ending, and never that it was none.
_DESCRIPTION = re.compile(
    r"(?:remark|comment|note|description)s?|(?:failure|root)?(?:cause|mode)|cost|downtime|duration|hours"
)


@dataclass(frozen=True, eq=False)
class ListEntry:
    source: str
    row: int
    kind: EventKind
    engine: str
    time: float  # NaN where it has none
    cycle: float
    is_date: bool  # with no time of day
    component: str  # "" for the whole engine


def read_entries(
    path: Path, kind: EventKind, request: Request, engines: Sequence[str], components: Sequence[str] | None
) -> list[ListEntry]:
    """Components are looked for unless `components` is None. It has those that are known so far."""
    frame = open_list(path, request)
    if not len(frame.rows):
        return []
    frame, chosen = _chosen_rows(frame, kind)
    named = frame.called(request.layout.cycle_column or request.counter, Role.OPEN)
    frame = frame.settled((named or frame.usual(_CYCLES))[:1], Role.CYCLE, "")
    frame, ids = list_engines(frame, engines)
    chosen &= np.array([engine is not None for engine in ids])
    times, is_date = _times(frame, chosen)
    cycles = np.full(len(times), np.nan) if frame.counters is None else frame.counters
    cycles = np.where((cycles >= 0) & (cycles <= LARGEST_CYCLE), cycles, np.nan)
    part = _component_column(frame, kind, components)
    _doubt_kinds(frame, kind, chosen, part)
    if (lacking := chosen & np.isnan(times) & np.isnan(cycles)).any():
        raise frame.fault(at := int(lacking.argmax()), None, f"engine {quoted(ids[at])} has no time or cycle")
    keys = [each.name for each in frame.having(Role.ENGINE, Role.CYCLE, Role.TIME, Role.CLOCK)]
    taken = (
        f"Took {chosen.sum():,} of the {len(chosen):,} rows of {frame.source} as {kind}s, by {listed(keys)}."
    )
    others = [each.take(np.flatnonzero(chosen)) for each in frame.having(Role.OPEN)]
    others = [each for each in others if 0 < each.text.n_unique() <= MOST_KINDS and len(each.sample)]
    request.account.lists.append(taken + (f" In those, {_shown(others)}." if others else ""))
    parts = part.text.to_list() if part and components is not None else [""] * len(times)
    return [
        ListEntry(
            frame.source,
            int(frame.rows[n]),
            kind,
            ids[n] or "",
            times[n],
            cycles[n],
            bool(is_date[n]),
            parts[n],
        )
        for n in np.flatnonzero(chosen).tolist()
    ]


def _where(frame: Frame, kind: EventKind) -> tuple[str, str | None]:
    return f"--{kind}s-where", getattr(frame.layout, f"{kind}s_where")


def _chosen_rows(frame: Frame, kind: EventKind) -> tuple[Frame, np.ndarray]:
    flag, text = _where(frame, kind)
    try:
        where = RowFilter.parse(text or "all")
    except ValueError as why:
        raise frame.refusal(f"{flag}: {why}") from None
    if absent := [name for name in where.columns if not frame.called(name)]:
        raise frame.refusal(f"there is no column {listed(absent)}, which {flag} names", with_names=True)
    if not (columns := [frame.called(name)[0] for name in where.columns]):
        return frame, np.ones(len(frame.rows), bool)
    # A number may have a decimal comma.
    plain = [
        each if each.is_text or each.words.height else Column("", pl.Series(each.numbers)) for each in columns
    ]
    combinations, codes = joint_codes(plain)
    chosen = np.array([where.accepts(dict(zip(where.columns, each, strict=True))) for each in combinations])
    if not chosen.any() and f"{kind}s_where" not in frame.layout.standing:
        raise frame.refusal(f"no row meets {option(flag, text or '')}: {_shown(columns)}")
    if f"{kind}s_where" not in frame.layout.standing:
        for name, column in zip(where.columns, plain, strict=True):
            if where.excludes_nothing(name, column.coded[0]):
                raise frame.refusal(
                    f"{flag} leaves out a value that is not there: {_shown(frame.called(name))}"
                )
    return frame, chosen[codes]


def _times(frame: Frame, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of several dates the user chooses one, unless they all say the same."""
    layout, dated = frame.layout, frame.having(Role.TIME)
    if not dated and frame.counters is None:
        raise frame.refusal(
            "it needs a time or cycle column. Name one with --rename OLD=date or --rename OLD=cycle",
            with_names=True,
        )
    if not dated:
        return np.full(len(chosen), np.nan), np.zeros(len(chosen), bool)
    names = [new for _, new in layout.renames] + [layout.time_column] * ("time_column" not in layout.standing)
    picked = [each for each in dated if each.name in names]
    found = [list_times(frame, each) for each in picked[:1] or dated]
    if any(not np.array_equal(times[chosen], found[0][0][chosen], equal_nan=True) for times, _ in found):
        choices = " or ".join(option("--rename", f"{each.name}=datetime") for each in dated)
        raise frame.refusal(
            f"{listed([each.name for each in dated])} could each be the time. Choose with {choices}"
        )
    return found[0]


def _component_column(frame: Frame, kind: EventKind, components: Sequence[str] | None) -> Column | None:
    """A list of overhauls that names no components is of whole engines."""
    free = [each for each in frame.having(Role.OPEN) if not _says_outcomes(each)]
    named = frame.usual(_COMPONENT, free)
    known = {fold(name) for name in components or ()}
    holding = [each for each in named + free if not known.isdisjoint(map(fold, each.coded[0]))]
    if kind == "failure" and components is not None and not (holding if components else named):
        words = sorted({cell for each in named or free for cell in each.coded[0]} - {""})
        if components:
            raise frame.refusal(
                f"there is no component {listed(components)}. It has {listed(words, 20) or 'none'}"
            )
        raise frame.refusal(
            "no column names the component. Name it with --rename OLD=component", with_names=True
        )
    return next(iter(holding + named), None)


def _doubt_kinds(frame: Frame, kind: EventKind, chosen: np.ndarray, part: Column | None) -> None:
    """A log of work orders has planned and cancelled ones too. Once the user has chosen, that stands."""
    flag, text = _where(frame, kind)
    at = np.flatnonzero(chosen)
    judged = [column for name in RowFilter.parse(text or "all").columns for column in frame.called(name)]
    free = [each.take(at) for each in frame.having(Role.OPEN) if each is not part and each not in judged]
    kinds = [each for each in free if _holds_kinds(each)]
    if kinds and text and judged:
        frame.warn(f"of the rows that count as {kind}s, {_shown(kinds)}. To leave some out, add to {flag}")
    elif kinds and not text:
        example = " and ".join(f"{_in_condition(each.name)} == VALUE" for each in kinds[:2])
        raise frame.refusal(
            f"some rows may be no {kind}s: {_shown(kinds)}. Say which count, like {option(flag, example)}; "
            f"or if all do, pass {option(flag, 'all')}"
        )


def _holds_kinds(column: Column) -> bool:
    """A few short words, or codes that repeat."""
    words, count = column.text.unique(), len(column.cells)
    if not 1 < len(words) <= min(max(MOST_KINDS, count / 3), 5 * MOST_KINDS):
        return False
    if _says_outcomes(column):
        return True
    repeats = 2 * len(words) <= count
    is_prose = not repeats and words.str.contains(r"(?:\S+\s+){3}\S").any()
    if is_prose or _DESCRIPTION.fullmatch(plain_name(column.name)):
        return False
    if not column.is_text:
        return column.is_code and repeats
    return not (len(words) == count and words.str.contains(r"\d{3}").all())  # as the numbers of orders are


def _says_outcomes(column: Column) -> bool:
    """Such as yes and no, or `preventive`."""
    codes = codes_of(column.text.unique(), flags=True)
    return bool(
        codes.max() != UNREADABLE if not column.is_text else ((codes != BLANK) & (codes != UNREADABLE)).any()
    )


def _in_condition(name: str) -> str:
    return f'"{name}"' if re.search(r"[<>=!]|\s(?:and|or|in)\s", name, re.I) else name


def _shown(columns: Sequence[Column]) -> str:
    counted = [
        (each.name, each.text.value_counts(sort=True, name="#").head(MOST_KINDS).rows()) for each in columns
    ]
    return "; ".join(
        f"{quoted(name)} holds {', '.join(f'{quoted(word)} ({count})' for word, count in counts)}"
        for name, counts in counted[:5]
    )
