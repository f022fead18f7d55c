"""Plain text, proteins, paths and limits."""

import gzip

import pytest

from lm_zoo.data.readers import ReadOptions, find_files, read, source
from lm_zoo.errors import UserError


@pytest.fixture
def load(tmp_path):
    def load(content, name="a.txt", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(read(str(tmp_path / name), ReadOptions(**options)))

    return load


@pytest.fixture(params=[1, 5, 1 << 20])
def any_block_size(request, monkeypatch):
    monkeypatch.setattr(source, "BLOCK", request.param)


def texts(chunks):
    return [text for rows in chunks for text in rows.texts]


def placed(chunks):
    return [pair for rows in chunks for pair in zip(rows.places, rows.texts, strict=True)]


@pytest.mark.usefixtures("any_block_size")
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_lines_paragraphs_and_files(load, newline):
    text = "\none two\n  three\n \n\nfour\n\n\n"
    saved = text.replace("\n", newline)
    assert placed(load(saved)) == list(enumerate(["", "one two", "three", "", "", "four"], 1))
    assert placed(load(saved, document="paragraph")) == [(2, "one two\n  three"), (6, "four")]
    pieces = load(saved, document="file", limit=1)
    assert "".join(texts(pieces)) == text
    assert [rows.continues for rows in pieces] == [False] + [True] * (len(pieces) - 1)
    assert list(pieces[0].table.columns) == ["file"]
    assert texts(load(saved, limit=2)) == ["", "one two"]


@pytest.mark.parametrize(
    "lines",
    [
        ["I came, I saw.", "It rained, so we left.", "Yes, please."],
        ["Well, yes", "Well, no", "Well, yes", "Well, no"],
        ["the wind blew;", "the rain fell;", "the night came;"],
        ["First the text, then the rest of it.", "Review, and then decide.", "Fine, thanks."],
        ["It cost 1,000", "We sold 2,500"],
        ["Too dear,sadly", "it was good,really"],
        ["> quoted words", "and an answer"],
        ["[Enter a ghost]", "{aside}"],
        ["a line\twith a tab", "a line without", "and another"],
        ["Hello,world"],
    ],
)
def test_prose_is_never_a_table(load, lines):
    assert texts(load("\n".join(lines))) == lines


def test_indented_lines_are_no_table(load):
    assert texts(load("\tone\n\ttwo\n\tone\n\tone\n", document="file")) == ["\tone\n\ttwo\n\tone\n\tone\n"]


def test_format_overrides_the_guess(load):
    assert texts(load("a b;x\nc d;x\n", format="text")) == ["a b;x", "c d;x"]


@pytest.mark.parametrize(
    "line",
    [
        "é",
        "Ça va 😀😀😀 §§ ¯\\_(ツ)_/¯",
        "日本語の文章です。",
        "“ok”",
        "£5",
        "So\u200b far\u200b so\u200b good",
        "I paid 5€, then 10€, then 20€ for it.",
        "Привет",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_short_unicode_files(load, line, encoding):
    assert texts(load(line.encode(encoding))) == [line]


def test_an_accent_far_into_a_windows_file(load):
    line = "The café’s crème brûlée was a naïve choice."
    assert texts(load(("plain words\n" * 200_000 + line).encode("cp1252")))[-1] == line


def test_other_encodings_are_named(load):
    line = "Сегодня весь день шёл дождь, и мы остались дома читать книги."
    with pytest.raises(UserError, match=r"data\.encoding"):
        load(line.encode("cp1251"))
    assert texts(load(line.encode("cp1251"), encoding="cp1251")) == [line]
    with pytest.raises(UserError, match="not a known encoding"):
        load("a", encoding="klingon")


@pytest.mark.usefixtures("any_block_size")
def test_fasta(load):
    fasta = ";made by a tool\n>p1 first one\nmkt\nAYX*\n\n>p2\n>p3|x\nMUB ZO\n"
    chunks = load(gzip.compress(fasta.encode()), "a.fa.gz", kind="protein")
    assert placed(chunks) == [(2, "MKTAYX"), (6, ""), (7, "MUBZO")]
    assert [name for rows in chunks for name in rows.table["id"]] == ["p1", "p2", "p3|x"]


@pytest.mark.parametrize(
    "content",
    [
        ">a\nMKTAYIAKQRQI\n>b\nMSYTD",
        "mktayiakqr qi*\nMSYTD\n",
        "sequence\nMKTAYIAKQRQI\nMSYTD\n",
        "protein,Sequence\nabc,MKTAYIAKQRQI\ndef,MSYTD\n",
        "P1\tMKTAYIAKQRQI\nP2\tMSYTD\n",
    ],
)
def test_protein_forms(load, content):
    assert texts(load(content, kind="protein")) == ["MKTAYIAKQRQI", "MSYTD"]


@pytest.mark.parametrize(
    "content",
    [
        "a24g\nA24G:L30P\n",
        "A24G\nA24G,L30P\n",
        "mutant,score\n a24g ,1\nA24G:L30P,2\n",
        "sequence,mutation\nMKTAY,A24G\nMKTAY,A24G;L30P\n",
    ],
)
def test_variants(load, content):
    assert texts(load(content, kind="protein", variants=True)) == ["A24G", "A24G:L30P"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("MKTAY\nthese are just words\n", "line 2: .* prose"),
        (">a\n" + "acgt" * 20, "DNA"),
        (">a\nMK-TA", "gaps"),
        (">a\nMK*TA", "position 3"),
        ("Straße", "not a protein"),
        ("A24G", "--reference"),
    ],
)
def test_what_is_no_protein(load, content, message):
    with pytest.raises(UserError, match=message):
        load(content, kind="protein")


def test_folders_and_globs(tmp_path, monkeypatch):
    for name in ("b.txt", "a[1].txt", "a1.txt", "sub/c.txt", ".hidden", ".git/d.txt", "z.md"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("" if name == "z.md" else name)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert find_files("~/a[1].txt") == [tmp_path / "a[1].txt"]
    assert find_files("~/**/[bc].txt") == [tmp_path / "b.txt", tmp_path / "sub/c.txt"]
    notes = []
    chunks = read("~", ReadOptions(document="file"), note=notes.append)
    assert texts(chunks) == ["a1.txt", "a[1].txt", "b.txt", "sub/c.txt"]
    assert len(notes) == 2
    assert "empty files skipped: 1" in notes[1]
    with pytest.raises(UserError, match="No file or folder matches"):
        find_files("~/*.csv")


def test_limit_on_row_length(load):
    text = "short\n" + "word " * (source.MAX_ROW // 5 + 1)
    with pytest.raises(UserError, match="line 2: it is longer than the limit"):
        load(text)
    with pytest.raises(UserError, match="line 2: it is longer than the limit"):
        load(text, document="paragraph")
    assert "".join(texts(load(text, document="file"))) == text


def test_limit_on_unpacked_size(load, monkeypatch):
    monkeypatch.setattr(source, "MAX_UNPACKED", 1000)
    with pytest.raises(UserError, match="unpacks to over"):
        load(gzip.compress(b"a\n" * 500_000), "a.txt.gz")
