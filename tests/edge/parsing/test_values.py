"""Qualities, missing values and conditions."""

import numpy as np
import pytest

from ruld.parsing.conditions import RowFilter
from ruld.parsing.missing import Missing
from ruld.parsing.quality import Quality

GOOD = [
    True,
    "TRUE",
    192,
    "192.0",
    216,
    "0xC0",
    "OK",
    "OK (0x0)",
    "Good",
    "GoodLocalOverride",
    0x480,
    0x960000,
]
GOOD += [
    "The operation succeeded. StatusGood (0x0)",
    {"Code": 0x960000, "Symbol": "GoodLocalOverride"},
    0x400C0,
]
BAD = [
    False,
    24,
    64,
    191,
    220,
    500,
    516,
    "Bad",
    "UncertainLastUsableValue",
    0x80000000,
    0x400004C0,
    0x40000,
    -1,
]
BAD += ["The value is bad. StatusBad (0x80000000)", {"Code": 0x80000000}, [192]]


def test_the_standards_say_which_qualities_are_good():
    quality = Quality()
    assert [code for code in GOOD + BAD if quality.is_good(code)] == GOOD
    assert all(map(quality.is_known, GOOD + BAD))


@pytest.mark.parametrize("code", [0, 1, "0", "Gut"])
def test_a_code_that_no_standard_settles_must_be_listed(code):
    assert (Quality().is_good(code), Quality().is_known(code)) == (False, False)
    assert Quality([code]).is_good(code)


def test_a_listed_code_brings_its_standard_and_no_other():
    codes = [0, 0x480, 192, 216, True, 1, "good", "GoodClamped"]
    assert list(filter(Quality([0, "Good"]).is_good, codes)) == [0, 0x480, "good", "GoodClamped"]
    assert list(filter(Quality([192]).is_good, codes)) == [192, 216]
    assert [Quality(optional=each).is_good(None) for each in (True, False)] == [True, False]


def test_declared_values_are_missing_however_they_are_sent():
    missing = Missing(["65535", 3276.7, "Shutdown"])
    assert all(each in missing for each in (65535, "65535.0", float(np.float32(3276.7)), " SHUTDOWN"))
    assert not any(each in missing for each in (3276.6, "RUN", None, True, [65535]))
    assert missing.mask(np.array([1, 65535, np.nan])).tolist() == [False, True, False]
    assert not Missing()


ORDERS = [
    {"Work type": "CM", "STATUS": "COMP", "hours": "2.0", "Breakdown": "X"},
    {"Work type": "cm ", "STATUS": "CAN", "hours": 0.5, "Breakdown": None},
    {"Work type": "Inspect and repair", "STATUS": "", "hours": None, "Breakdown": "No"},
]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("all", [0, 1, 2]),
        ("Work type == CM", [0, 1]),
        ("Work type = 'CM' and STATUS != CAN", [0]),
        ('Work type in (EM, "Inspect and repair")', [2]),
        ("STATUS not in CAN, COMP or hours >= 2", [0, 2]),
        ("hours == 2", [0]),
        ("Breakdown", [0]),
        ('Breakdown == ""', [1]),
    ],
)
def test_a_filter_picks_rows(text, rows):
    assert [at for at, row in enumerate(ORDERS) if RowFilter.parse(text).accepts(row)] == rows


@pytest.mark.parametrize(
    "text", ["", "a ==", "== 1", "a > CM", "a === 1", "a == 1, b == 2", "a == 1 && b == 2"]
)
def test_a_malformed_filter_is_refused(text):
    with pytest.raises(ValueError, match="is not a condition"):
        RowFilter.parse(text)
