"""Formats, columns and labels: files as people save them give the same documents as clean ones."""

import gzip
import io
import json
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pytest

from lm_zoo.data.readers import ReadOptions, label_key, read
from lm_zoo.errors import UserError

TEXTS = ["The café was lovely, and cheap", 'She said "no" and left', "None", "123", "Crème brûlée; too sweet"]
LABELS = ["5", "1", "5", "1", "5"]
FRAME = pd.DataFrame({"id": range(5), "Review Text": TEXTS, "Rating": list(map(int, LABELS))})
CSV = FRAME.to_csv(index=False, lineterminator="\n")
PAIRS = list(zip(TEXTS, LABELS, strict=True))


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(tmp_path / name)

    return save


def labelled(path, labels_path=None, **options):
    chunks = read(path, ReadOptions(kind="labelled", **options), labels_path)
    return [pair for rows in chunks for pair in zip(rows.texts, rows.labels, strict=True)]


def texts(path, **options):
    return [text for rows in read(path, ReadOptions(**options)) for text in rows.texts]


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


CELLS = [list(FRAME.columns), *FRAME.to_numpy().tolist()]
SAME = {
    "clean.csv": CSV,
    "bom.csv": CSV.encode("utf-8-sig"),
    "utf16.csv": CSV.replace("\n", "\r\n").encode("utf-16"),
    "windows.csv": CSV.encode("cp1252"),
    "crlf.csv": CSV.replace("\n", "\r\n"),
    "cr.csv": CSV.replace("\n", "\r"),
    "decomposed.csv": unicodedata.normalize("NFD", CSV),
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "no ending, [1]=é": CSV,
    "semicolons.csv": FRAME.astype({"Rating": float}).to_csv(sep=";", decimal=",", index=False),
    "hint.csv": "sep=;\n" + FRAME.to_csv(sep=";", index=False),
    "tabs.csv": FRAME.to_csv(sep="\t"),
    "spaced.csv": "text, label\n" + "".join(f'"{t.replace(chr(34), 2 * chr(34))}", "{n}"\n' for t, n in PAIRS),
    "title.csv": "Reviews,,\nExported on Monday\n\n" + CSV,
    "empty_rows.csv": CSV.replace("\n", "\n,,\n\n"),
    "header_case.csv": CSV.replace("Review Text,Rating", " REVIEW_TEXT , rating "),
    "repeated_header.csv": CSV + CSV.splitlines()[0],
    "unusual_names.csv": CSV.replace("Review Text,Rating", "Meinung,Note"),
    "numbered.csv": pd.DataFrame(PAIRS).to_csv(),
    "no_header.csv": pd.DataFrame(PAIRS).to_csv(header=False, index=False),
    "bare.tsv": "".join(f"{label}\t{text}\n" for text, label in PAIRS),
    "semicolon.txt": "".join(f"{text};{label}\n" for text, label in PAIRS),
    "hint.txt": "sep=;\n" + "".join(f"{text};{label}\n" for text, label in PAIRS),
    "fasttext_tab.txt": "".join(f"__label__{label}\t{text}\n" for text, label in PAIRS),
    "fasttext.txt": "".join(f"__label__{label} {text}\n" for text, label in PAIRS),
    "records.json": FRAME.to_json(orient="records", indent=2),
    "columns.json": FRAME.to_json(),
    "index.json": FRAME.set_axis(list("abcde")).to_json(orient="index"),
    "numbered.json": FRAME.to_json(orient="index"),
    "split.json": FRAME.to_json(orient="split"),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    "pairs.json": json.dumps(PAIRS),
    "wrapped.json": json.dumps({"version": 1, "data": FRAME.to_dict("records")}),
    "lines.json": FRAME.to_json(orient="records", lines=True),
    "lines.txt": FRAME.to_json(orient="records", lines=True),
    "nested.jsonl": "\n\n".join(json.dumps({"review": {"body": t}, "stars": float(n)}) for t, n in PAIRS),
    "book.xlsx": workbook(Notes=[["Read me first"]], Data=[["Reviews"], [], *CELLS, []]),
    "table.parquet": FRAME.to_parquet(),
    "pairs.npy": npy(np.array(PAIRS)),
    "fields.npy": npy(np.array(PAIRS, dtype=[("text", "U40"), ("label", "i4")])),
}


@pytest.mark.parametrize("name", SAME)
def test_every_form_gives_the_same_rows(save, name):
    path = save(name, SAME[name])
    assert labelled(path) == PAIRS
    assert texts(path) == TEXTS


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CSV.encode())))
    assert labelled("-") == PAIRS


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('1\t"Hi," he said\n2\t"All of it"\n1\tplain one\n', ['"Hi," he said', '"All of it"', "plain one"]),
        ('1\t"Never closed\n2\tin between\n1\tsix feet 2"\n', ['"Never closed', "in between", 'six feet 2"']),
        ('1\t"Two\r\nlines, ""quoted"""\n2\tone line\n', ['Two\nlines, "quoted"', "one line"]),
        ("1\ta tab\tinside it\n2\tno tab\n1\tnone here\n", ["a tab\tinside it", "no tab", "none here"]),
    ],
)
def test_quotes_and_tabs_inside_texts(save, content, expected):
    assert texts(save("a.tsv", content)) == expected


@pytest.mark.parametrize("header", ["", "text\n", "Kommentar\n"])
def test_one_column_keeps_its_commas(save, header):
    lines = ["Well, that was a waste", "Good, but much too dear", "It broke on day one"]
    assert texts(save("a.csv", header + "\n".join(lines))) == lines


def test_places_echo_and_notes(save):
    path = save("a.csv", 'Title\n Text ,Stars,x,x\n"two\nlines",5.0,a,b\n,,,\n,4,c,d\n NA ,,e,f\n')
    notes = []
    (rows,) = read(path, ReadOptions(kind="labelled", group_column=2), note=notes.append)
    assert (rows.texts, rows.labels, rows.groups) == (["two\nlines", "", "NA"], ["5", "4", ""], list("ace"))
    assert list(rows.places) == [3, 6, 7]
    assert list(rows.table.columns) == [" Text ", "Stars", "x", "x.3"]
    assert rows.table.to_numpy()[:, :2].tolist() == [["two\nlines", "5.0"], ["", "4"], [" NA ", ""]]
    for fact in ("text from column ' Text '", "empty rows skipped: 1", "title rows skipped: 1"):
        assert any(fact in note for note in notes)


def test_columns_by_name_and_position(save):
    path = save("a.csv", "Überschrift,a=b [1],kind\nGood fit,Runs large,1\n,Too thin,2\n")
    expected = [("Good fit Runs large", "1"), ("Too thin", "2")]
    assert labelled(path, text_column=["überschrift", "a=b [1]"], label_column="KIND") == expected
    assert labelled(path, text_column=[0, "1"], label_column=2) == expected


def test_a_class_with_a_usual_name_is_no_header(save):
    pairs = [("it was fine", "review"), ("who makes it", "question"), ("not for me", "review")]
    assert labelled(save("a.csv", "\n".join(map(",".join, pairs)))) == pairs


def test_sheets(save):
    path = save("a.xlsx", workbook(One=CELLS[:2], Two=CELLS))
    assert labelled(path, sheet="two") == labelled(path, sheet=1) == PAIRS
    with pytest.raises(UserError, match=r"data\.sheet to one of 'One', 'Two'"):
        labelled(path)


@pytest.mark.parametrize(
    "same", [("5", "5.0", "5,0", " 5 ", "__label__5"), ("Very  good", "very good "), ("-1", "−1.00"), ("0", "-0")]
)
def test_label_key(same):
    assert len(set(map(label_key, same))) == 1
    assert label_key("10") == "10"
    assert label_key("1,000") != label_key("1")


def test_labels_take_their_first_spelling_and_the_map(save):
    path = save("a.csv", "text,label\na,Yes\nb, YES\nc,5.0\nd,#N/A\n")
    assert [label for _, label in labelled(path)] == ["Yes", "Yes", "5", ""]
    mapped = labelled(path, label_map={"yes": "Pos", "5": "pos"})
    assert [label for _, label in mapped] == ["Pos", "Pos", "Pos", ""]
    with pytest.raises(UserError, match=r"a\.csv, row 4: the label '5' is missing from data\.label_map"):
        labelled(path, label_map={"yes": "pos"})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("y.txt", "5\n1\n5\n\n"),
        ("y.txt", "5,0\r\n1,0\r\n5,0"),
        ("y.txt", "label\n5\n1\n5\n"),
        ("y.csv", "5\n1\n5\n"),
        ("y.csv", "5,0\n1,0\n5,0\n"),
        ("y.csv", "id,rating\n1,5\n2,1\n3,5\n"),
        ("y.json", "[5, 1, 5]"),
        ("y.npy", npy(np.array([5.0, 1.0, 5.0]))),
    ],
)
def test_parallel_labels(save, name, content):
    labels, expected = save(name, content), [("one, two", "5"), ("", "1"), ("three", "5")]
    assert labelled(save("x.txt", "one, two\n\nthree\n"), labels) == expected
    assert labelled(save("x.npy", npy(np.array(["one, two", "", "three"]))), labels, limit=2) == expected[:2]
    with pytest.raises(UserError, match=r"has 2 texts, but .* has 3 labels"):
        labelled(save("short.txt", "one\ntwo\n"), labels, limit=1)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "", "empty"),
        ("a.txt", " \n\n", "empty"),
        ("a.json", "[]", "empty"),
        ("a.csv", "text,label\n", "header and no rows"),
        ("a.txt", bytes(range(256)) * 9, "binary"),
        ("a.txt", b"abc\0def", "binary"),
        ("a.txt", b"%PDF-1.7\n", "a PDF"),
        ("a.txt.gz", gzip.compress(CSV.encode())[:-20], "cut short"),
        ("a.txt", "Plain words, no more.\nAnd more, too.\n", r"data\.labels_path"),
        ("a.csv", "q,a,label\nwho is it,it is me,x\nis it so,it is not,x\n", r"data\.text_column.*\n  0: 'q'"),
        ("a.csv", "text,rating,sentiment\nnice one,5,pos\n", r"data\.label_column"),
        ("a.csv", "text,label\nfine,1\ngood, but dear,2\n", "row 3: it has 3 cells"),
        ("a.csv", 'text,label\n"a, b",1\n"never closed,2\nmore,1\n', "line 3: a quoted cell is not closed"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "line 2: it is not valid JSON"),
        ("a.json", "[" * 200 + "]" * 200, "nested deeper"),
        ("a.json", "[" * 200_000, "nested deeper"),
        ("a.xlsx", CSV, "not a readable xlsx"),
        ("a.parquet", FRAME.to_parquet()[:-9], "not a readable Parquet"),
        ("a.npy", npy(np.array(["a"], dtype=object)), r"astype\(str\)"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "bytes",
)
def test_messages_name_the_file_and_the_cause(save, name, content, message):
    with pytest.raises(UserError, match=message) as raised:
        labelled(save(name, content))
    assert name in str(raised.value)
