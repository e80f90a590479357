"""Conditions such as `rpm > 500` or `state == RUN`, on a column of numbers and words."""

import operator
import re

import numpy as np
import polars as pl

from ruld.cycles import text_value
from ruld.cycles.samples import LARGEST_VALUE
from ruld.domain.cycle_rule import Condition

_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    None: operator.ne,
}
_NO_VALUE = re.compile(r"\b(?:bad|timeout|no (?:good )?data|comm fail|not connect|scan off|uncertain)", re.I)


def is_switch(condition: Condition) -> bool:
    return condition.operator in (None, "==", "!=")


def sample_values(numbers: np.ndarray, words: pl.DataFrame, keep_words: bool) -> np.ndarray:
    """With `on` and `off` as 1 and 0. Other words are missing, unless they are kept for a comparison."""
    if words.is_empty():
        return numbers
    meanings = {word: text_value(word) for word in words["text"].unique()}
    meanings = {
        word: value if value < LARGEST_VALUE or (keep_words and not _NO_VALUE.search(word)) else np.nan
        for word, value in meanings.items()
    }
    numbers = numbers.copy()
    numbers[words["at"]] = words["text"].replace_strict(meanings, return_dtype=pl.Float64)
    return numbers


def holds(condition: Condition, numbers: np.ndarray, words: pl.DataFrame) -> np.ndarray:
    """1, 0, or NaN where the value is missing."""
    operand = condition.operand
    values = sample_values(numbers, words, isinstance(operand, str))
    result = _COMPARISONS[condition.operator](
        values, text_value(operand) if isinstance(operand, str) else operand
    )
    return np.where(np.isnan(values), np.nan, result)
