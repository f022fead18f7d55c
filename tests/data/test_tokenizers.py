import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_zoo.cli.settings import settings
from lm_zoo.data.documents import encode
from lm_zoo.data.prepared import prepare
from lm_zoo.data.tokenizers import END, START, UNKNOWN, CharTokenizer, SubwordTokenizer, WordTokenizer
from lm_zoo.data.vocabulary import load_tokenizer
from tests.helpers import WORDS

TRAINING = ["The cat, the Dog; and THE bird!\n  Über  naïve\ttabs."] * 5
SUBWORDS = {method: SubwordTokenizer.fit(TRAINING, 330, False, method) for method in ("bpe", "unigram")}
texts = st.text(st.one_of(st.sampled_from(" \n\t▁<>/sThe"), st.characters(exclude_categories=["Cs"])))


@pytest.mark.parametrize("method", SUBWORDS)
@given(text=texts)
def test_subwords_round_trip_any_text(method, text):
    ids, _ = SUBWORDS[method].encode([text])
    assert SUBWORDS[method].decode(ids) == text
    assert (ids > END).all()


@given(st.lists(texts, min_size=1))
def test_characters_round_trip(some):
    tokenizer = CharTokenizer.fit(some, 10_000, False)
    documents = encode(some, tokenizer)
    assert [tokenizer.decode(documents[i][1:-1]) for i in range(len(some))] == some


@given(st.lists(st.sampled_from([*WORDS, "don't", "3.14", ",", "<email>"])))
def test_words_round_trip(words):
    text = " ".join(words)
    tokenizer = WordTokenizer.fit([text], 100, False)
    assert tokenizer.decode(tokenizer.encode([text])[0]) == text


def test_the_word_vocabulary_has_exactly_its_size_and_no_text_spells_a_special_token():
    tokenizer = WordTokenizer.fit(["b b b a a c <s> <s> <s> <s>"], 6, False)
    assert tokenizer.symbols[4:] == ["b", "a"]
    assert tokenizer.encode(["a c <s> <pad>"])[0].tolist() == [5, UNKNOWN, UNKNOWN, UNKNOWN]


def test_an_edit_keeps_the_words_that_the_vocabulary_lacks():
    assert WordTokenizer(["a", "sad"]).decode_edited([4, 5, UNKNOWN], "a happy Zebra") == "a sad Zebra"


def test_a_text_is_cut_before_it_is_framed():
    documents = encode(["abcabc", "a"], CharTokenizer("abc"), cut_at=5)
    assert (documents.tokens.tolist(), documents.cut) == ([START, 4, 5, 6, END, START, 4, END], 1)


@pytest.mark.parametrize("kind", ["char", "word", "bpe", "unigram"])
def test_a_tokenizer_is_fitted_on_training_alone_and_survives_saving(kind, data, tmp_path):
    (tmp_path / "val.txt").write_text("qqq zzz qqq zzz\n" * 200)
    paths = [f"data.path={data}/lines.txt", f"data.val_path={tmp_path}/val.txt"]
    tokenizer = prepare(settings([*paths, f"data.tokenizer={kind}", "data.vocab_size=320"])).tokenizer
    assert not [symbol for symbol in tokenizer.symbols if "q" in symbol or "z" in symbol]
    tokenizer.save(tmp_path / "saved")
    loaded = load_tokenizer(tmp_path / "saved")
    assert loaded.fingerprint() == tokenizer.fingerprint()
    np.testing.assert_array_equal(loaded.encode(["the old cat"])[0], tokenizer.encode(["the old cat"])[0])


def test_the_users_own_word_list_and_sentencepiece_model(data, tmp_path):
    from sentencepiece import SentencePieceTrainer

    (tmp_path / "words.txt").write_text("cat 10\ndog 7\n")
    model = io.BytesIO()
    SentencePieceTrainer.train(input=data / "lines.txt", model_writer=model, vocab_size=40, minloglevel=2)
    (tmp_path / "own.model").write_bytes(model.getvalue())
    words, pieces = (
        prepare(settings([f"data.path={data}/lines.txt", f"data.tokenizer={tmp_path}/{name}"])).tokenizer
        for name in ("words.txt", "own.model")
    )
    assert words.decode(words.encode(["dog and cat"])[0]) == "dog <unk> cat"
    assert pieces.decode(pieces.encode(["dog and cat"])[0]) == "dog and cat"
