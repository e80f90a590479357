from dataclasses import replace

import openpyxl
import polars as pl
import pytest

from ruld.errors import UserError
from ruld_trainer.evaluation.truth import with_truth
from tests.support.scoring import censored, life

LIVES = [censored([1, 2], "3"), censored([1, 10], "1"), censored([5, 20], "2")]
FAILURES = [2 + 0, 10 + 112, 20 + 98]


def failures(tmp_path, text, lives=LIVES, name="truth.txt"):
    (tmp_path / name).write_bytes(text.encode())
    return [each.failure_cycle for each in with_truth(lives, tmp_path / name)]


@pytest.mark.parametrize(
    "text",
    [
        "112 \n98 \n0 \n",
        "\ufeff112\r\n98\r\n0\r\n\r\n",
        "RUL\n112\n98\n0",
        "RUL of FD001\n\n112\n98\n0\n",
        "112.0\n98.0\n0.0\n",
        "112,\n98,\n0,\n",
        "112,NA\n98,NA\n0,NA\n",
        "1.120000e+02\n9.800000e+01\n0.000000e+00\n",
        ",0\n0,112\n1,98\n2,0\n",
        ",RUL\n0,112\n1,98\n2,0\n",
        '"RUL"\n"1" 112\n"2" 98\n"3" 0\n',
        '"","V1"\n"1",112\n"2",98\n"3",0\n',
        "Engine;RUL (cycles)\n1;112,0\n2;98,0\n3;0,0\n",
        "RUL,note,unit\n0,worn,3\n112,,1\n98,new,2\n",
        "3\t0\n2\t98\n1\t112\n",
    ],
)
def test_line_n_is_engine_n_however_the_file_was_saved(tmp_path, text):
    assert failures(tmp_path, text) == FAILURES


def test_workbooks_and_parquet(tmp_path):
    book = openpyxl.Workbook()
    for cell in ("RUL", 112, 98, 0):
        book.active.append([cell])
    book.save(tmp_path / "truth.xlsx")
    pl.DataFrame({"rul": [112, 98, 0]}).write_parquet(tmp_path / "truth.parquet")

    for name in ("truth.xlsx", "truth.parquet"):
        assert [each.failure_cycle for each in with_truth(LIVES, tmp_path / name)] == FAILURES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("112\n98\n", "has 2 remaining lives, but the table has 3"),
        ("112\n98\n0\n7\n", "has 4 remaining lives"),
        ("0\n112\n98\n0\n", "is a header, remove it"),
        ("", "holds no remaining lives"),
        ("112\n-98\n0\n", "row 2: '-98' is not a whole number"),
        ("112\n0.5\n0\n", "row 2: '0.5' is not a whole number"),
        ("112\nnan\n0\n", "row 2: 'nan'"),
        ("unit,RUL\n1,\n2,\n3,\n", "row 2: ''"),
        ("unit\n1\n2\n3\n4\n", "only counts from 1 to 4"),
        ("unit,RUL\n1,112\n1,98\n3,0\n", "each once"),
        ("1 1 0.5 518.67\n", "row 1: expected one remaining life"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        failures(tmp_path, text)


def test_engines_that_are_not_numbered_from_one_are_refused(tmp_path):
    with pytest.raises(UserError, match="has no engine 2"):
        failures(tmp_path, "5\n6\n", [censored([1], "1"), censored([1], "A7")])


def test_a_truth_that_contradicts_a_recorded_failure_is_refused(tmp_path):
    with pytest.raises(UserError, match="failed at cycle 2"):
        failures(tmp_path, "50\n", [life([1, 0])])


def test_the_truth_of_another_subset_is_refused(tmp_path):
    lives = [replace(censored([1]), source="data/test_FD003.txt")]

    assert failures(tmp_path, "5\n", lives, "RUL_FD003.txt") == [6]
    with pytest.raises(UserError, match="truth for FD001"):
        failures(tmp_path, "5\n", lives, "RUL_FD001.txt")
