import random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_zoo.cli.settings import settings
from lm_zoo.data import splits
from lm_zoo.data.prepared import prepare
from lm_zoo.errors import UserError
from tests.helpers import sentence

LABELLED = "experiment=ae_sentiment"


def parts_of(path, *overrides):
    corpus = prepare(settings([f"data.path={path}", *overrides])).corpus
    return {part: corpus.texts.read(corpus.rows(part)) for part in splits.PARTS}


def write(path, lines):
    path.write_text("\n".join(lines) + "\n")
    return path


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 3)), min_size=1, max_size=200), st.integers(0, 99))
def test_every_row_has_one_part_and_groups_stay_together(rows, seed):
    groups, strata = np.array(rows).T
    parts = splits.by_group(groups, strata, {splits.VAL: 0.2, splits.TEST: 0.1}, seed)
    assert len(parts) == len(rows)
    assert set(parts) <= {splits.TRAIN, splits.VAL, splits.TEST}
    assert all(len(set(parts[groups == group])) == 1 for group in groups)
    assert set(strata[parts == splits.TRAIN]) == set(strata)


def test_the_split_is_stratified_and_oversized_groups_train():
    strata = np.repeat([0, 1, 2], [900, 100, 1])
    groups = np.arange(1001).clip(min=299)  # 300 rows of class 0 are twins
    parts = splits.by_group(groups, strata, {splits.VAL: 0.1}, 0)
    assert np.bincount(strata[parts == splits.VAL], minlength=3).tolist() == [90, 10, 0]
    assert not parts[:300].any()


def test_the_split_follows_split_seed_and_never_seed(data):
    first, reseeded, resplit = (
        parts_of(data / "lines.txt", "data.document=line", more) for more in ("seed=0", "seed=1", "data.split_seed=1")
    )
    assert first == reseeded != resplit
    assert sorted(first["train"] + first["val"]) == sorted((data / "lines.txt").read_text().splitlines())


def test_twin_texts_stay_on_one_side(tmp_path):
    lines = [form.format(i) for i in range(100) for form in ("Joke no. {} ist groß", "JOKE NO {} - IST GROSS!")]
    parts = parts_of(write(tmp_path / "a.txt", lines), "data.document=line")
    numbers = {part: [text.split()[2] for text in texts] for part, texts in parts.items()}
    assert len(numbers["val"]) == 20
    assert not set(numbers["val"]) & set(numbers["train"])
    assert len(numbers["train"]) == 180


def test_proteins_that_share_twenty_residues_stay_on_one_side(tmp_path):
    rng = random.Random(0)

    def residues(count):
        return "".join(rng.choices("ACDEFGHIKLMNPQRSTVWY", k=count))

    def families_split(length, *more):
        motifs = [residues(length) for _ in range(60)]
        lines = [f"{residues(30)}{edge}{motif}{edge}{residues(30)}" for motif in motifs for edge in "XB"]
        parts = parts_of(write(tmp_path / "p.txt", lines), "experiment=reformer_protein", *more)
        assert len(parts["val"]) == 12
        return sum(sum(motif in protein for protein in parts["val"]) == 1 for motif in motifs)

    assert families_split(20) == 0
    assert families_split(19) > 0
    assert families_split(20, "data.split=random") > 0


def test_rows_of_one_group_stay_on_one_side(tmp_path):
    rows = ["author,text,label", *(f"a{i // 5},text {i // 5} number {i},{i % 2}" for i in range(200))]
    parts = parts_of(write(tmp_path / "a.csv", rows), LABELLED, "data.group_column=author")
    authors = {part: {text.split()[1] for text in texts} for part, texts in parts.items()}
    assert authors["val"]
    assert not authors["val"] & authors["train"]


def test_twins_of_the_users_held_out_rows_are_dropped_and_counted(tmp_path):
    write(tmp_path / "val.txt", ["LINE 3!", "line 4", "new"])
    config = settings(
        [
            f"data.path={write(tmp_path / 'a.txt', [f'line {i}' for i in range(9)])}",
            f"data.val_path={tmp_path}/val.txt",
            "data.document=line",
        ]
    )
    prepared = prepare(config)
    assert (len(prepared.parts["train"]), len(prepared.parts["val"])) == (7, 3)
    assert any("Dropped 2 documents" in note for note in prepared.notes)
    recorded = pd.read_csv(prepared.corpus.split_csv)
    assert recorded.query("part == 'dropped'")[["file", "row"]].values.tolist() == [["a.txt", 4], ["a.txt", 5]]


def test_a_book_is_held_out_in_evenly_spaced_blocks(tmp_path):
    rng = random.Random(0)
    book = write(tmp_path / "book.txt", [f"é {sentence(rng)}" for _ in range(3000)])
    text, prepared = book.read_text(), prepare(settings([f"data.path={book}"]))
    pieces = {
        part: [prepared.tokenizer.decode(documents[i][1:-1]) for i in range(len(documents))]
        for part, documents in prepared.parts.items()
    }
    assert "".join(sorted(pieces["train"] + pieces["val"], key=text.index)) == text
    places = np.array([text.index(piece) for piece in pieces["val"]]) / len(text)
    assert np.diff(places) == pytest.approx([0.1] * 9, abs=0.015)
    assert len(pieces["train"]) == 11
    tail = parts_of(book, "data.split=tail")
    assert "".join(tail["train"] + tail["val"]) == text
    assert len("".join(tail["val"])) == pytest.approx(len(text) / 10, rel=0.01)


@pytest.mark.parametrize(
    ("rows", "more", "message"),
    [
        (["text,label", *(f"text {i},same" for i in range(30))], [], "every row has the label 'same'"),
        (["text,label", *(f"text {i},{i / 7:.3f}" for i in range(60))], [], "continuous"),
        (["text,label", *(f"text {i},{i % 5}" for i in range(30)), "Total,60"], [], "row 32: the label '60' occurs"),
        (["text,label", "slip,about 2", *(f"text {i},{i % 5}" for i in range(30))], [], "row 2: the label 'about 2'"),
        (["text,label", "one text,a", "other text,b"], [], "too little data"),
        (["text,label", *(f"text {i},{i % 2}" for i in range(30))], ["data.label_map={0: no}"], r"data\.label_map"),
        (
            ["text,label", *(f"text {i},{'ab'[i % 2]}" for i in range(30))],
            ["data.val_path={}"],
            r"val\.csv, row 3: the label 'c'",
        ),
    ],
)
def test_labels_that_cannot_be_learned_are_refused(rows, more, message, tmp_path):
    val = write(tmp_path / "val.csv", ["text,label", "held out,A", "unseen,c"])
    with pytest.raises(UserError, match=message):
        parts_of(write(tmp_path / "a.csv", rows), LABELLED, *(override.replace("{}", str(val)) for override in more))


def test_blank_rows_are_skipped_and_counted(tmp_path):
    rows = ["id,text,label", *(f"{i},text {i},{i % 2}" for i in range(30)), "30,,total", "31,no label,"]
    prepared = prepare(settings([LABELLED, f"data.path={write(tmp_path / 'a.csv', rows)}"]))
    assert prepared.corpus.classes == ["0", "1"]
    assert any("skipped 2 blank rows" in note for note in prepared.notes)
