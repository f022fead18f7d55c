import json

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet as pq
import pytest

from lm_zoo.data.readers import ReadOptions, read
from lm_zoo.data.writers import write_table
from lm_zoo.errors import UserError

ROWS = [
    ["=1+1", None, None, None],
    ["-1", -1.5, 3, "pos"],
    ["#N/A", -0.1, 4, "neg"],
    ['é "a",\nb', None, None, None],
    ["007", -2.5, 5, "pos"],
]
NAMES = ["text", "score", "tokens", "label"]


def chunks():
    """The first chunk's results are all blank, so it says nothing of their types."""
    for rows in (ROWS[:1], ROWS[1:]):
        yield pd.DataFrame(rows, columns=NAMES, dtype=object).astype({"score": float, "tokens": "Int64"})


def test_csv_on_standard_output(capsysbinary):
    write_table(chunks(), None)
    expected = "text,score,tokens,label\n'=1+1,,,\n-1,-1.5,3,pos\n#N/A,-0.1,4,neg\n"
    expected += '"é ""a"",\nb",,,\n007,-2.5,5,pos\n'
    assert capsysbinary.readouterr().out.decode() == expected


@pytest.mark.parametrize(
    ("cell", "written"),
    [("@me", "'@me"), ("+x", "'+x"), ("-1+2", "'-1+2"), ("-1e-3", "-1e-3"), ("-0,5", "-0,5"), ("a\rb", '"a\rb"')],
)
def test_formulas_stay_text(tmp_path, cell, written):
    write_table([pd.DataFrame({"=a": [cell], "p": np.float32([0.1])})], tmp_path / "a.tsv")
    assert (tmp_path / "a.tsv").read_bytes().decode() == f"'=a\tp\n{written}\t0.1\n"


def test_jsonl_and_parquet_keep_text_and_types(tmp_path):
    expected = [dict(zip(NAMES, row, strict=True)) for row in ROWS]
    write_table(chunks(), tmp_path / "a.jsonl")
    assert list(map(json.loads, (tmp_path / "a.jsonl").read_bytes().splitlines())) == expected
    write_table(chunks(), tmp_path / "a.parquet")
    assert pq.read_table(tmp_path / "a.parquet").to_pylist() == expected


def test_parquet_column_of_mixed_types(tmp_path):
    parts = [pd.DataFrame({"id": cells}, dtype=object) for cells in ([1], ["b", 2], [None])]
    write_table(parts, tmp_path / "a.parquet")
    assert pq.read_table(tmp_path / "a.parquet")["id"].to_pylist() == ["1", "b", "2", None]


def test_xlsx_keeps_text_and_types(tmp_path):
    write_table(chunks(), tmp_path / "a.XLSX")
    with (tmp_path / "a.XLSX").open("rb") as file:
        sheet = openpyxl.load_workbook(file).active
    assert [list(row) for row in sheet.values] == [NAMES, *ROWS]
    assert {cell.data_type for cell in sheet["A"]} == {"s"}


def test_xlsx_control_characters_survive(tmp_path):
    typed = ["a\x0bb", "a\r\nb", "a _x0041_ b"]
    write_table([pd.DataFrame({"text": typed})], tmp_path / "a.xlsx")
    (rows,) = read(str(tmp_path / "a.xlsx"), ReadOptions())
    assert rows.table["text"].tolist() == typed


def test_unknown_ending_consumes_nothing(tmp_path):
    source = chunks()
    with pytest.raises(UserError, match=r"\.csv, \.tsv"):
        write_table(source, tmp_path / "a.xls")
    assert len(list(source)) == 2


@pytest.mark.parametrize(
    ("name", "second", "message"),
    [("a.xlsx", {"text": ["a" * 40_000]}, "Row 3"), ("a.csv", {"other": ["b"]}, "column 'other'")],
)
def test_a_failure_leaves_the_old_file(tmp_path, name, second, message):
    (tmp_path / name).write_text("old")
    with pytest.raises(UserError, match=message):
        write_table([pd.DataFrame({"text": ["a"]}), pd.DataFrame(second)], tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
