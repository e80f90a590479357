"""Tells a user how their tables were read."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from ruld.domain.readings import timestamp
from ruld.tables.history import Account, History, Life
from ruld.tables.schema.roles import Role
from ruld.tables.table import listed, quoted

SHOWN_LIVES = 50


def described(history: History) -> dict[str, Any]:
    """All of it, as JSON values."""
    account = history.account
    lives = [_life(life) for life in history.lives]
    times = sorted(time for life in lives for time in (life["start"], life["end"]) if time)
    return {
        "files": account.files,
        "lists": account.lists,
        "columns": described_columns(account),
        "channels": list(history.channels),
        "engines": [*dict.fromkeys(life.engine for life in history.lives)],
        "start": times[0] if times else None,
        "end": times[-1] if times else None,
        "rows": {"read": account.rows, "kept": _kept(account), "left_out": dict(account.left_out)},
        "cycle": str(history.cycle_rule or "each row"),
        "cycles": history.rows,
        "lives": lives,
    }


def described_columns(account: Account) -> list[dict[str, str]]:
    return [{"name": name, "role": role, "why": why} for name, (role, why) in account.columns.items()]


def short_form(history: History) -> str:
    roles = defaultdict(list)
    for name, (role, why) in history.account.columns.items():
        roles[f"{role}, as {why}" if role == Role.UNUSED.value else role].append(name)
    columns = [f"  {role}: {listed(names, 12)}" for role, names in roles.items()]
    return "\n".join([_rows_line(history), *columns, _lives_line(history)])


def long_form(history: History) -> str:
    lives = [
        (
            quoted(life["engine"]),
            life["life"],
            f"{life['first_cycle']} to {life['last_cycle']}",
            _span(life),
            _ending(life),
        )
        for life in map(_life, history.lives[:SHOWN_LIVES])
    ]
    more = len(history.lives) - len(lives)
    parts = [
        _rows_line(history),
        columns_table(history.account),
        f"{_lives_line(history)}\nIds: {listed([*dict.fromkeys(life.engine for life in history.lives)], 20)}",
        _aligned([("Engine", "Life", "Cycles", "Time (UTC)", "Ending"), *lives])
        + (f"\n... and {more:,} more lives, which --json lists" if more else ""),
    ]
    return "\n\n".join(parts)


def columns_table(account: Account) -> str:
    return _aligned(
        [("Column", "Role", "Why"), *((quoted(name), *use) for name, use in account.columns.items())]
    )


def _kept(account: Account) -> int:
    return account.rows - account.left_out.total()


def _rows_line(history: History) -> str:
    account = history.account
    source = account.files[0] if len(account.files) == 1 else f"{len(account.files):,} files"
    left_out = "".join(f" Left out: {count:,} {which}." for which, count in account.left_out.items())
    cycles = f"{history.rows:,} cycles, where a cycle is {history.cycle_rule or 'each row'}"
    kept = f"Kept {_kept(account):,} of the {account.rows:,} rows of {source}. They make {cycles}.{left_out}"
    return "\n".join([kept, *account.lists])


def _lives_line(history: History) -> str:
    engines = len({(life.source, life.engine) for life in history.lives})
    outcomes = Counter(life.outcome or "with no stated ending" for life in history.lives)
    times = np.concatenate([np.zeros(0), *(life.times for life in history.lives if life.times is not None)])
    times = times[~np.isnan(times)]
    span = f", from {timestamp(times.min())[:10]} to {timestamp(times.max())[:10]}" if len(times) else ""
    endings = ", ".join(f"{count:,} {outcome}" for outcome, count in sorted(outcomes.items()))
    return f"Engines: {engines:,}{span}. Lives: {len(history.lives):,} ({endings})."


def _life(life: Life) -> dict[str, Any]:
    times = np.zeros(0) if life.times is None else life.times[~np.isnan(life.times)]
    return {
        "engine": life.engine,
        "life": life.number,
        "cycles": len(life.cycles),
        "first_cycle": int(life.cycles[0]),
        "last_cycle": int(life.cycles[-1]),
        "start": timestamp(times.min()) if len(times) else None,
        "end": timestamp(times.max()) if len(times) else None,
        "outcome": life.outcome,
        "failure_cycle": life.failure_cycle,
    }


def _span(life: dict[str, Any]) -> str:
    return " to ".join(time[:16].replace("T", " ") for time in (life["start"], life["end"]) if time)


def _ending(life: dict[str, Any]) -> str:
    if life["failure_cycle"] is None:
        return life["outcome"] or "not stated"
    return f"{'failed' if life['outcome'] == 'failed' else 'running; fails'} at cycle {life['failure_cycle']}"


def _aligned(rows: list[tuple[Any, ...]]) -> str:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, map(str, row), widths)).rstrip() for row in rows)
