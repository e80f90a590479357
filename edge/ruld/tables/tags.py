"""A table of samples as one series for each tag, whether it is long (tag, value) or wide."""

import logging
import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ruld.domain.channels import fold
from ruld.errors import UserError
from ruld.tables.ids import clean_ids, number_engines
from ruld.tables.request import Request
from ruld.tables.roles import Role, called
from ruld.tables.rows import NO_WORDS, Rows, Words
from ruld.tables.table import MOST_COLUMNS, listed, quoted

log = logging.getLogger(__name__)

_GOOD = re.compile(r"good.*|ok|true|192|216|")  # OPC's codes for good, and for a good value set by hand


@dataclass(frozen=True)
class TagSeries:
    name: str
    rows: np.ndarray  # places in the table's rows
    numbers: np.ndarray  # NaN where the tag was bad, or the cell holds a word
    words: pl.DataFrame  # `at`, among these, and `text`

    @property
    def statuses(self) -> Counter[str]:
        return Counter(dict(self.words["text"].str.strip_chars().value_counts().iter_rows()))

    def cells(self) -> pl.Series:
        cells = pl.Series(self.numbers, nan_to_null=True).cast(pl.String).str.strip_suffix(".0")
        return cells.scatter(self.words["at"], self.words["text"]) if len(self.words) else cells


def with_plain_tags(rows: Rows, request: Request) -> Rows:
    """Tags under the names that they are read as, and engines from the tags where no column has them."""
    tags, source = rows.words[Role.TAG], rows.table.source
    used = np.flatnonzero(np.bincount(tags.places)).tolist()
    names = dict(zip(used, clean_ids([tags.distinct[at] for at in used]), strict=True))
    if blank := [at for at, name in names.items() if not name]:
        raise rows.fault(int(np.argmax(tags.places == blank[0])), Role.TAG, "the tag is missing")
    has_engines = Role.ENGINE in rows.roles or request.layout.file_per_engine
    if request.feed.tag_pattern or not has_engines:
        parts = _parts(source, list(names.values()), request.feed.tag_pattern)
        names = {at: tag for at, (_, tag) in zip(used, parts, strict=True)}
        if not has_engines:
            owners = dict(zip(used, (engine for engine, _ in parts), strict=True))
            engines, engine = number_engines(
                [owners.get(at, "") for at in range(used[-1] + 1)], tags.places, False
            )
            rows = replace(rows, engines=engines, engine=engine)
    if has_engines and len(used) > 1 and not (request.layout.tag_column or request.feed.tag_pattern):
        _refuse_engines_names(rows, tags)
    spellings: dict[str, str] = {}
    for name in names.values():
        spellings.setdefault(fold(name), name)
    if len(spellings) > MOST_COLUMNS:
        raise UserError(
            f"{source} has more than the limit of {MOST_COLUMNS:,} tags. If a tag's name holds its engine's, "
            "say where with tag_pattern in --feed-config"
        )
    place = {folded: at for at, folded in enumerate(spellings)}
    renumbered = np.zeros(len(tags.distinct), np.int16)
    renumbered[used] = [place[fold(name)] for name in names.values()]
    return replace(
        rows, words=rows.words | {Role.TAG: Words(list(spellings.values()), renumbered[tags.places])}
    )


def _refuse_engines_names(rows: Rows, tags: Words) -> None:
    own = np.zeros(len(rows.engines), tags.places.dtype)
    own[rows.engine] = tags.places
    if (own[rows.engine] == tags.places).all():
        name = quoted(rows.name(Role.TAG))
        raise UserError(
            f"{rows.table.source}: each engine has only one {name}. If that names a tag, pass --tag-column "
            f"{name}; if it names the engine, --ignore {name}"
        )


def _parts(source: str, tags: list[str], pattern: str | None) -> list[tuple[str, str]]:
    """The engine and the tag in `plant/P17/flow.PV`, less what all the names share."""
    if pattern:
        found = [re.fullmatch(pattern, tag) for tag in tags]
        if None in found:
            raise UserError(f"{source}: the tag {quoted(tags[found.index(None)])} does not fit tag_pattern")
        return [(match.groupdict().get("engine") or "", match["tag"] or "") for match in found if match]
    levels = [re.split(r"[./\\:]+", tag.strip("./\\:")) for tag in tags]
    for end in (-1, 0):
        while min(map(len, levels)) > 2 and len({each[end] for each in levels}) == 1:
            levels = [each[1:] if end == 0 else each[:-1] for each in levels]
    if any(len(each) != 2 for each in levels):
        raise UserError(
            f"{source} has no engine column, and its tags ({listed(tags, 3)}) are not like ENGINE.TAG. "
            "Name it with --engine-column, pass --file-per-engine, or give tag_pattern in --feed-config"
        )
    log.warning(
        "%s has no engine column, so %s is read as engine %s", source, quoted(tags[0]), quoted(levels[0][0])
    )
    return [(engine, tag) for engine, tag in levels]


def long_series(rows: Rows, request: Request) -> list[TagSeries]:
    tags, (numbers, words) = rows.words[Role.TAG], rows.mixed[Role.VALUE]
    if (bad := _bad_quality(rows, request)) is not None:
        numbers, words = np.where(bad, np.nan, numbers), words.filter(~bad[words["at"]])
        log.warning(
            "%s: %s samples are not of good quality, and count as missing",
            rows.table.source,
            f"{bad.sum():,}",
        )
    renames = {at: new for old, new in request.layout.renames for at in called(tags.distinct, old)}
    order = np.argsort(tags.places, kind="stable")
    worded = words.with_columns(tag=pl.Series(tags.places[words["at"]])).partition_by("tag", as_dict=True)
    series = []
    for tag, at in enumerate(np.split(order, np.cumsum(np.bincount(tags.places))[:-1])):
        own = worded.get((tag,), NO_WORDS)
        own = own.select(pl.Series("at", np.searchsorted(at, own["at"])), "text")
        series.append(TagSeries(renames.get(tag, tags.distinct[tag]), at, numbers[at], own))
    return series


def wide_series(rows: Rows) -> list[TagSeries]:
    """An empty cell is no sample. A status, such as `Bad`, is a sample with no value."""
    names, series = rows.table.names, {}
    for at, values in rows.values.items():
        if at not in rows.text_columns:
            sampled = ~np.isnan(values)
            sampled[rows.worded[at]] = True
            series[at] = TagSeries(names[at], np.flatnonzero(sampled), values[sampled], NO_WORDS)
    for role in (Role.RUNNING, Role.CRITERION):
        if role in rows.mixed:
            (numbers, words), at = rows.mixed[role], rows.roles[role]
            sampled = ~np.isnan(numbers)
            sampled[words["at"]] = True
            places = np.flatnonzero(sampled)
            words = words.with_columns(pl.Series("at", np.searchsorted(places, words["at"])))
            series[at] = TagSeries(names[at], places, numbers[sampled], words)
    return [series[at] for at in sorted(series)]


def _bad_quality(rows: Rows, request: Request) -> np.ndarray | None:
    if (quality := rows.words.get(Role.QUALITY)) is None:
        return None
    words = [word.strip().casefold().removesuffix(".0") for word in quality.distinct]
    seen = sorted({words[at] for at in np.flatnonzero(np.bincount(quality.places))})
    named = request.layout.good_quality
    if not named and "good_quality" in request.feed.model_fields_set:
        named = tuple(map(str, request.feed.good_quality))
    good = {word.casefold() for word in named} | {""} if named else set(filter(_GOOD.fullmatch, seen))
    if not (good - {""}) & set(seen):
        if not named and len(set(seen) - {""}) <= 1 and not seen[-1].startswith("bad"):
            return None
        raise UserError(
            f"{rows.table.source}: {quoted(rows.name(Role.QUALITY))} holds {listed(seen)}. Say which mean "
            "good with --good-quality"
        )
    bad = np.array([word not in good for word in words])[quality.places]
    return bad if bad.any() else None
