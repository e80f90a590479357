"""Takes out the values that a quality column calls bad, and those that the user says mean nothing."""

import numpy as np

from ruld.parsing.missing import MISSING_WORDS, Missing
from ruld.parsing.quality import Quality, is_quality_word
from ruld.tables.schema.column import Column
from ruld.tables.schema.frame import Frame
from ruld.tables.schema.roles import BY_NAME, BY_VALUES, USUAL_NAMES, Role, is_named_after, is_usual
from ruld.tables.table import listed, option, quoted

MOST_GRADES = 64


def with_quality(frame: Frame) -> Frame:
    if not frame.layout.quality_column and not frame.is_export:
        frame = _with_found(frame)
    for grades in frame.having(Role.QUALITY):
        frame.request.account.effective.add("good_quality")
        measured = _graded_by(frame, grades)
        if (bad := _bad_rows(frame, grades)).any():
            frame.warn(f"by {quoted(grades.name)}, {bad.sum():,} rows are not good, and count as missing")
            # An empty cell of a wide table is no sample, whatever the quality.
            graded = {each: bad & each.cells.is_not_null().to_numpy() for each in measured}
            frame = frame.swapped({each: each.blanked(rows) for each, rows in graded.items()})
    return frame


def without_declared(frame: Frame) -> Frame:
    """Less the values of --missing."""
    missing, changes = Missing(frame.layout.missing), {}
    if any(word.lower() in MISSING_WORDS for word in frame.layout.missing):  # which only confirms
        frame.request.account.effective.add("missing")
    for column in frame.having(Role.OPEN, Role.VALUE, Role.CYCLE) if missing else ():
        found = missing.mask(column.numbers)
        if words := [word for word in column.words["text"].unique() if word in missing]:
            found[column.words.filter(column.words["text"].is_in(words))["at"]] = True
        if found.any():
            changes[column] = column.blanked(found)
            frame.request.account.effective.add("missing")
    return frame.swapped(changes)


def _with_found(frame: Frame) -> Frame:
    """In a wide table, `Good` and `Bad` may as well be the machine's health, so there the name must agree."""
    layout, is_long, is_good = frame.layout, bool(frame.having(Role.VALUE)), Quality().is_good
    for each in frame.having(Role.OPEN):
        if not (each.is_text or each.is_code) or each.name in (
            *frame.request.channels,
            layout.outcome_column,
        ):
            continue
        words = each.sample.unique().to_list()[:MOST_GRADES]
        has_192 = 2 * (each.sample == "192").sum() > len(each.sample)
        are_grades = has_192 or (any(map(is_good, words)) and all(map(is_quality_word, words)))
        by_name = is_usual(each.name, USUAL_NAMES[Role.QUALITY]) and (
            is_long or layout.good_quality or any(map(is_good, words))
        )
        if (by_name or (are_grades and (is_long or _measurement_in(each.name, frame)))) and not frame.trusts(
            each
        ):
            frame = frame.settled([each], Role.QUALITY, BY_NAME if by_name else BY_VALUES)
    return frame


def _bad_rows(frame: Frame, grades: Column) -> np.ndarray:
    quality, (distinct, codes) = Quality(frame.layout.good_quality), grades.coded
    words = [word.strip() for word in distinct]
    said = [word for word in words if word]
    commonest = words[int(np.bincount(codes).argmax())]
    if not any(map(quality.is_good, said)):
        if not commonest:  # only the bad rows are marked
            return np.array([*map(bool, words)])[codes]
        if len(said) == 1 and not quality.is_known(commonest):
            return np.zeros(len(codes), bool)
        example = option("--good-quality", commonest)
        raise frame.refusal(
            f"{quoted(grades.name)} holds {listed(said)}. Say which mean good, like {example}"
        )
    return np.array([not quality.is_good(word) for word in words])[codes]


def _graded_by(frame: Frame, grades: Column) -> list[Column]:
    """The value; or the column that it is named after; or those on its left; or all."""
    measured = [each for each in frame.numeric if each.name not in frame.request.attributes]
    if values := frame.having(Role.VALUE):
        return values + [each for each in measured if each.cells.has_nulls()]
    if namesake := _measurement_in(grades.name, frame):
        return [namesake]
    if len(frame.having(Role.QUALITY)) == 1:
        return measured
    if not (left := [each for each in frame.columns[: frame.columns.index(grades)] if each in measured]):
        named = option("--rename", f"{grades.name}=NAME quality")
        raise frame.refusal(f"name each quality column after its measurement, like {named}")
    return left[-1:]


def _measurement_in(name: str, frame: Frame) -> Column | None:
    found = [each for each in frame.having(Role.OPEN) if is_named_after(name, each.name) and not each.is_text]
    return max(found, key=lambda each: len(each.name), default=None)
