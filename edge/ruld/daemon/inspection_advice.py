"""The end of a dry run: what the feed dropped, and config tables that would help."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ruld.wire.samples import Why

MOST_LISTED = 10

_REASONS: dict[Why, str] = {
    "bad_quality": "values whose quality is not good (see feed.good_quality)",
    "declared_missing": "values that feed.missing lists",
    "no_value": "values that are null, or neither a number nor a short text",
    "not_in_pattern": "values of tags that feed.tag_pattern does not match",
    "no_engine": "values that belong to an edge node and to no device (see feed.engine_id)",
    "skipped": "records that hold no data",
}


def listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else ""
    return ", ".join(names[:MOST_LISTED]) + more


def describe_dropped(dropped: Mapping[tuple[Why, str], int]) -> Iterator[str]:
    by_reason: dict[Why, Counter[str]] = defaultdict(Counter)
    for (why, name), count in dropped.items():
        by_reason[why][name or "others"] += count
    for why, counts in by_reason.items():
        names = listed(f"{name} ({count})" for name, count in counts.most_common())
        yield f"Dropped {counts.total()} {_REASONS[why]}: {names}."


def suggest_cycles() -> list[str]:
    return [
        "Say what a cycle is. This suits a machine that runs for days at a time:",
        "  [cycles]",
        '  every = "1h"',
        '  # running = "rpm > 500"  # if it sometimes stops, say how to tell that it runs',
    ]


def suggest_learning(channels: Mapping[str, Sequence[str]]) -> list[str]:
    """For the engines that fit no model, each with its channels."""
    if not channels:
        return []
    names = listed(dict.fromkeys(name for each in channels.values() for name in each))
    return [
        f"No model fits engine {listed(channels)}. If its tags only have other names, map them in",
        "[feed.tags]. If it is other equipment, this has ruld learn its normal state from its first 30 days:",
        "  [learn]",
        '  after = "30d"',
        f"  settings = []  # list the operating conditions, such as load or weather, among: {names}",
    ]
