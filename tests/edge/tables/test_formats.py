import gzip
import io
from datetime import datetime

import numpy as np
import openpyxl
import polars as pl
import pytest

from ruld.domain.channels import NASA_CHANNELS
from ruld.errors import UserError
from ruld.tables import Layout, read_history
from ruld.tables.formats import delimited, read_cells

PLAIN = "engine,cycle,flow,heat\n1,1,-0.5,1589.7\n1,2,0.25,1600\n2,1,0.125,1412.123\n"
EXPECTED = [("1", [1, 2], [[-0.5, 1589.7], [0.25, 1600]]), ("2", [1], [[0.125, 1412.123]])]
HEADER, BODY = PLAIN.split("\n", 1)
SEMICOLONS = PLAIN.replace(",", ";")
RESAVINGS = {
    "plain": PLAIN,
    "gzip": gzip.compress(PLAIN.encode()),
    "json": pl.read_csv(PLAIN.encode()).write_json(),
    "json lines": pl.read_csv(PLAIN.encode()).write_ndjson(),
    "units in cells": PLAIN.replace("\n", " °R\n").replace("heat °R", "heat"),
    "spaces": PLAIN.replace(",", " ").replace("\n", "  \n"),
    "bom and crlf": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "no last newline": PLAIN.strip(),
    "tabs": PLAIN.replace(",", "\t"),
    "pipes": PLAIN.replace(",", "|"),
    "aligned": PLAIN.replace(",", "   ").replace("\n", " \n  "),
    "padded": PLAIN.replace(",", " , "),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "spaces and decimal commas": PLAIN.replace(",", " ").replace(".", ","),
    "quoted decimal commas": f'{HEADER}\n1,1,"-0,5","1589,7"\n1,2,"0,25",1600\n2,1,"0,125","1412,123"',
    "thousands commas": SEMICOLONS.replace("1589", "1,589").replace("1600", "1,600"),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1589", "1.589").replace("1600", "1.600"),
    "thousands spaces": SEMICOLONS.replace("1589", "1\u202f589").replace("1600", "1 600"),
    "typeset minus": PLAIN.replace("-", "\u2212"),
    "minus in brackets": PLAIN.replace("-0.5", "(0.5)"),
    "minus last": PLAIN.replace("-0.5", "0.5-"),
    "full width": PLAIN.replace("0.25", "\uff10\uff0e\uff12\uff15"),
    "all quoted": "\n".join(",".join(f'"{c}"' for c in line.split(",")) for line in PLAIN.split()),
    "titles": "sep=,\nFleet report,,,\nExported 2027\n\n" + PLAIN,
    "empty rows": PLAIN.replace("\n", "\n,,,\n\n"),
    "trailing separators": PLAIN.replace("\n", ",,\n"),
    "units row": f"{HEADER}\n,,kg/s,K\n{BODY}",
    "total row": PLAIN + "Total,4,-0.125,4601.823\nEnd of report\n",
    "repeated header": PLAIN.replace("2,1,0.125", f"{HEADER}\n2,1,0.125"),
    "numpy": "# engine cycle flow heat\n" + BODY.replace(",", " ").replace("2 1 ", "2.000000e+00 1e0 "),
    "row order": "\n".join([HEADER, *reversed(BODY.split())]),
    "column order": "flow,cycle,heat,engine\n-0.5,1,1589.7,1\n0.25,2,1600,1\n0.125,1,1412.123,2\n",
    "pandas index": "\n".join(f"{n - 1 if n else ''},{line}" for n, line in enumerate(PLAIN.split())),
    "float ids": PLAIN.replace("\n1,", "\n1.0,").replace("\n2,1", "\n2.0,1.0"),
    "spellings": PLAIN.replace("engine,cycle", " Unit No. ,Time (in cycles)"),
    "notes": f'{HEADER},note\n1,1,-0.5,1589.7,"a,\n""b"""\n1,2,0.25,1600,5" pipe\n2,1,0.125,1412.123',
}


def contents(history):
    return [(life.engine, life.cycles.tolist(), life.values.tolist()) for life in history.lives]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


@pytest.mark.parametrize("name", RESAVINGS)
def test_resavings_read_alike(read, name):
    history = read(RESAVINGS[name])
    assert history.channels == ("flow", "heat")
    assert contents(history) == EXPECTED


@pytest.mark.parametrize("name", RESAVINGS)
def test_where_blocks_end_does_not_matter(read, name, monkeypatch):
    for size in range(70, 100, 12):
        monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", size)
        assert contents(read(RESAVINGS[name])) == EXPECTED


def test_parquet(read):
    frame = pl.read_csv(PLAIN.encode()).with_columns(
        pl.col("heat").cast(pl.Float32),
        pl.col("engine").cast(pl.Float64),
        time=datetime(2027, 1, 5),
        tags=[1, 2],
    )
    frame.write_parquet(saved := io.BytesIO())
    history = read(saved.getvalue())
    assert contents(history) == EXPECTED
    assert history.lives[0].times[0] == 1799107200
    assert history.ignored["tags"] == "text"


def test_workbook_with_a_title_and_other_sheets(read):
    rows = [["Fleet report"], [], HEADER.split(","), *pl.read_csv(PLAIN.encode()).rows()]
    assert contents(read(workbook(Empty=[], Notes=[["Made by", "QA"]], Data=rows))) == EXPECTED
    with pytest.raises(UserError, match="each row in one cell"):
        read(workbook(Pasted=[[line] for line in PLAIN.split()]))
    with pytest.raises(UserError, match=r"'A', 'B'.*--sheet"):
        read(workbook(A=rows, B=rows))
    assert contents(read(workbook(A=rows[:4], B=rows), sheet="B")) == EXPECTED
    with pytest.raises(UserError, match="row 7, column 'heat'"):
        read(workbook(A=[*rows, [2, 2, 1.0, "1O0"]]))


NASAS = [
    [9, n + 1, *row]
    for n, row in enumerate(np.random.default_rng(0).normal(1e5, 1, (3, 24)).round(2).tolist())
]


@pytest.mark.parametrize(("title", "separator", "end"), [("", " ", "  \n"), ("FD001, as sent\n", ",", "\n")])
def test_nasas_columns_need_no_names(read, title, separator, end):
    history = read(title + "".join(separator.join(map(str, row)) + end for row in NASAS))
    assert history.channels == NASA_CHANNELS
    assert contents(history) == [("9", [1, 2, 3], [row[2:] for row in NASAS])]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([range(26), *NASAS], "no header row"),
        ([[*row, 3 - row[1]] for row in NASAS], "no header row"),
        ([[at, *row] for at, row in enumerate(NASAS)], "no header row"),
        ([[f"V{n}" for n in range(1, 27)], *NASAS], "no engine column"),
    ],
    ids=["numbers for names", "a label after them", "an index before them", "R's names"],
)
def test_nothing_else_is_taken_for_nasas_columns(read, rows, message):
    with pytest.raises(UserError, match=message):
        read("\n".join(",".join(map(str, row)) for row in rows))


def test_an_encoding_is_named_and_never_guessed(read):
    content = PLAIN.replace("heat", "温度").encode("gbk")
    with pytest.raises(UserError, match=r"not UTF-8.*--encoding"):
        read(content)
    assert read(content, encoding="gbk").channels == ("flow", "温度")
    assert contents(read(PLAIN.encode("utf-16"), encoding="utf-16")) == EXPECTED
    with pytest.raises(UserError, match="not a known text encoding"):
        read(PLAIN, encoding="hex")


def test_an_ambiguous_comma_needs_the_option(read):
    content = "engine;cycle;flow\n1;1;1,234\n1;2;1,250\n"
    with pytest.raises(UserError, match=r"row 2, column 'flow'.*--decimal"):
        read(content)
    assert read(content, decimal=",").lives[0].values[0] == 1.234
    assert read(content, decimal=".").lives[0].values[0] == 1234


@pytest.mark.parametrize("cell", ["", "NA", "null", "#N/A", "NaN", "inf", " - "])
def test_a_missing_value_is_not_zero(read, cell):
    assert np.isnan(read(PLAIN.replace("0.25", cell)).lives[0].values[1, 0])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows"),
        ("\n".join(f'"{line}"' for line in PLAIN.split()), "each row in one cell"),
        (
            "\n".join([HEADER, *(f'"{n + 1}",{line}' for n, line in enumerate(BODY.split()))]),
            "Is a name missing",
        ),
        (BODY, "row 1: no header"),
        ("Title\n\n" + PLAIN.replace("0.25", "O.25"), "row 5, column 'flow': 'O.25' is not a number"),
        (PLAIN.replace("0.25", "\x1b[2J"), r"'\\x1b\[2J' is not"),
        (PLAIN.replace("1,2,", "1,2.5,"), "row 3, column 'cycle'"),
        (PLAIN.replace("1,2,", "1,,"), "row 3, column 'cycle'"),
        (PLAIN.replace("1,2,", "1,-2,"), "row 3, column 'cycle'"),
        (PLAIN.replace("1,2,", ",2,"), "row 3, column 'engine'"),
        (PLAIN + "2,2,0.1", "row 5, column 'heat': the row ends"),
        (PLAIN.replace("0.25", "0,25"), "row 3, column 5"),
        (PLAIN.replace("0.25", '"0.25'), "row 3: a quote"),
        (PLAIN + "engine,cycle,heat,flow\n3,1,1500,0.5", "row 5: a second header"),
        (PLAIN.encode("utf-16-le"), "--encoding"),
        (gzip.compress(PLAIN.encode(), mtime=0)[:-12], "damaged gzip"),
        (PLAIN.replace("1600", "1600 K"), "row 3, column 'heat': '1600 K' is not a number"),
        ('{"engine": {"0": 1}, "cycle": {"0": 1}}', 'orient="records"'),
        ('[{"engine": 1, "cycle": ', "not JSON"),
        (b"PAR1 and no more", "damaged Parquet"),
        (b"PK\x03\x04 and no more", "not a readable workbook"),
        pytest.param(PLAIN + "9" * 6_000_000, "row 5: longer than the limit", id="long line"),
        pytest.param(HEADER + ",x" * 3000 + "\n" + BODY, "limit of 2,000 columns", id="wide"),
    ],
)
def test_faults_are_named_with_their_place(read, content, message):
    with pytest.raises(UserError, match=r"fleet\.csv.*" + message):
        read(content)


def test_a_file_that_is_not_there(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(UserError, match="cannot read"):
            read_history([path], Layout())


def test_bare_cells(tmp_path):
    (path := tmp_path / "truth").write_text("112 \n\n98 \n69 \n")
    assert read_cells(path, Layout(), 2) == [(1, ["112"]), (3, ["98"])]
    path.write_bytes(workbook(Empty=[], Truth=[["RUL"], [112]]))
    assert read_cells(path, Layout(), 9) == [(1, ["RUL"]), (2, ["112"])]
