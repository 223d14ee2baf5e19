"""`fastnb.text.CountVectorizer` against scikit-learn's."""

import io
import pickle
import sys
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer as SklearnVectorizer

from fastnb.inputs import vocabulary
from fastnb.text import CountVectorizer
from tests.text.corpora import draw_documents

pytestmark = pytest.mark.kernels

KERNEL_PARAMETERS = [
    {},
    {"lowercase": False},
    {"ngram_range": (1, 2)},
    {"ngram_range": (2, 4), "stop_words": ["aa", "ab", "中文"]},
    {"stop_words": "english", "binary": True, "dtype": np.float32},
    {"analyzer": "char"},
    {"analyzer": "char", "ngram_range": (2, 5), "lowercase": False},
    {"analyzer": "char_wb", "ngram_range": (1, 3)},
    {"analyzer": "char_wb", "ngram_range": (5, 6)},
    {"token_pattern": r"(?u)\b\w+\b"},
    {"token_pattern": r"\S+", "ngram_range": (1, 2)},
    {"strip_accents": "unicode"},
    {"preprocessor": str.upper},
    {"min_df": 2, "max_df": 0.1},
    {"max_features": 20},
    {"vocabulary": ["b", "aa", "", "σς", "ab"]},
]
FALLBACK_PARAMETERS = [{"token_pattern": "[a-c]+"}, {"tokenizer": str.split}, {"analyzer": list}]


def assert_same_matrix(actual, expected):
    assert (type(actual), actual.shape) == (type(expected), expected.shape)
    assert (actual.dtype, actual.indices.dtype) == (expected.dtype, expected.indices.dtype)
    expected.sort_indices()
    actual.sort_indices()  # does nothing if the matrix claims to be sorted
    for name in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name))


def assert_matches_sklearn(train, test=("aa",), convert=tuple, **parameters):
    actual, expected = CountVectorizer(**parameters), SklearnVectorizer(**parameters)
    assert_same_matrix(actual.fit_transform(convert(train)), expected.fit_transform(train))
    assert_same_matrix(actual.transform(convert(test)), expected.transform(test))
    assert actual.vocabulary_ == expected.vocabulary_


@pytest.mark.filterwarnings("ignore:The parameter 'token_pattern'")
@pytest.mark.parametrize("parameters", KERNEL_PARAMETERS + FALLBACK_PARAMETERS, ids=str)
def test_random_unicode(parameters):
    assert_matches_sklearn(draw_documents(0, 150), draw_documents(1), **parameters)


@pytest.mark.parametrize("parameters", KERNEL_PARAMETERS, ids=str)
def test_covered_parameters_use_the_kernels(parameters):
    assert CountVectorizer(**parameters)._select_tokenizer() is not None


def test_case_folding_and_word_class_of_every_code_point():
    characters = list(map(chr, range(sys.maxunicode + 1)))
    pages = ["".join(characters[start : start + 256]) for start in range(0, len(characters), 256)]
    assert_matches_sklearn([" a".join(page) for page in pages], pages[:600])
    # Whether a sigma is final depends on two more properties of its neighbours.
    assigned = [c for c in characters if unicodedata.category(c) not in ("Cn", "Co", "Lo")]
    assert_matches_sklearn([f"aΣ{c} a{c}Σ {c}Σ aΣ{c}a" for c in assigned], token_pattern=r"\S+")


CONTAINERS = {
    "generator": iter,
    "object array": lambda texts: np.array(texts, object),
    "StringDType": lambda texts: np.array(texts, "T"),
    "bytes": lambda texts: [text.encode() for text in texts],
    "pandas": pd.Series,
    "pandas object": lambda texts: pd.Series(texts, dtype=object),
    "pandas category": lambda texts: pd.Series(texts, dtype="category"),
    "polars": lambda texts: pl.Series(["x" * 20, *texts])[1:],
    "polars categorical": lambda texts: pl.Series(texts, dtype=pl.Categorical),
    "Arrow": lambda texts: pa.array(["x", *texts])[1:],
    "Arrow chunks": lambda texts: pa.chunked_array([texts[:1], [], texts[1:]], pa.large_string()),
    "Arrow views": lambda texts: pa.array(texts, pa.string_view()),
    "Arrow dictionary": lambda texts: pa.array(texts).dictionary_encode(),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_containers(name):
    train, test = (draw_documents(seed, surrogates=False) for seed in (2, 3))
    assert_matches_sklearn(train, test, CONTAINERS[name])
    assert_matches_sklearn(train, ["", ""], CONTAINERS[name], analyzer="char")
    for python_step in ({"strip_accents": "unicode"}, {"token_pattern": r"[a-z]+"}):
        assert_matches_sklearn(train, test, CONTAINERS[name], **python_step)


def test_invalid_utf8_is_refused_exactly_where_python_refuses_it():
    rng, vectorizer = np.random.default_rng(0), CountVectorizer(analyzer="char").fit(["aé€😀"])
    for _ in range(1500):
        data = bytearray(("a" * rng.integers(20) + "é€😀" * rng.integers(1, 4)).encode())
        data[rng.integers(len(data))] = rng.choice([97, 0x80, 0xBF, 0xC0, 0xC3, 0xE0, 0xF4, 0xFF])
        data = bytes(data[: len(data) - rng.choice([0, 0, 1])])
        column = pa.array([data]).view(pa.string())
        try:
            text = data.decode("utf-8", "surrogatepass")
        except UnicodeDecodeError:
            with pytest.raises(ValueError, match="not valid UTF-8"):
                vectorizer.transform(column)
        else:
            assert vectorizer.transform(column).sum() == sum(map(text.lower().count, "aé€😀"))


def test_corrupt_arrow_offsets_are_refused():
    offsets = pa.py_buffer(np.array([0, 1 << 30, 4], np.int32))
    column = pa.Array.from_buffers(pa.string(), 2, [None, offsets, pa.py_buffer(b"aabb")])
    with pytest.raises(ValueError, match="out of bounds"):
        CountVectorizer().fit(column)


def test_long_documents_long_tokens_and_many_rows():
    token = "x" * 100_000
    many_tokens = " ".join(f"w{number}" for number in range(50_000))
    prefixed = [f"{'p' * 70}{number}" for number in range(200)]
    train = [f"{token}a {token}b {token}a {token}", many_tokens, *prefixed, *["aa bb"] * 40_000]
    assert_matches_sklearn(train, [f"{token}c {token}b", many_tokens])


def test_tokens_with_equal_hashes_stay_distinct(monkeypatch):
    # A seed equal to a token's first 8 bytes makes one factor of its hash zero.
    seeds = np.frombuffer(b"constant" + vocabulary._SEEDS.tobytes()[8:], np.int64)
    monkeypatch.setattr(vocabulary, "_SEEDS", seeds)
    tokens = [f"constant{number}" for number in range(600)]
    assert vocabulary.Vocabulary.from_tokens(tokens).table.slots[:600].all()
    assert_matches_sklearn([" ".join(tokens[:400]), *tokens[:400]], tokens)


def test_a_large_vocabulary_is_sorted_like_python():
    rng = np.random.default_rng(0)
    tokens = list({"".join(row) for row in rng.choice(["a", "", "é", "𐐨", "\uffff"], (30_000, 12))})
    order = vocabulary.Vocabulary.from_tokens(tokens).argsort_tokens(n_jobs=None)
    assert [tokens[index] for index in order] == sorted(tokens)


def test_files():
    expected = SklearnVectorizer().fit_transform(["café au lait"])
    vectorizer = CountVectorizer(input="file", encoding="latin-1")
    assert_same_matrix(vectorizer.fit_transform([io.BytesIO(b"caf\xe9 au lait")]), expected)


def test_sparse_interface_setting():
    for interface in ("sparray", "spmatrix"):
        with sklearn.config_context(sparse_interface=interface):
            assert_matches_sklearn(["aa bb"], [])


@pytest.mark.parametrize("convert", [list, iter])  # a short list takes scikit-learn's code
def test_a_modified_or_assigned_vocabulary_is_used(convert):
    vectorizer = CountVectorizer().fit(["aa bb"])
    vectorizer.vocabulary_["cc"] = 2
    assert vectorizer.transform(convert(["cc bb cc"])).toarray().tolist() == [[0, 1, 2]]
    vectorizer.vocabulary_ = {"cc": 0, "aa": 1}
    assert vectorizer.transform(convert(["cc bb cc"])).toarray().tolist() == [[2, 0]]


def test_an_overridden_analyzer_is_used():
    class ReversingVectorizer(CountVectorizer):
        def build_analyzer(self):
            return lambda text: [text[::-1]]

    assert ReversingVectorizer().fit(["ab"]).vocabulary_ == {"ba": 0}


def test_pickle_and_clone():
    documents = draw_documents(4)
    vectorizer = CountVectorizer(analyzer="char_wb", ngram_range=(1, 2)).fit(documents)
    expected = vectorizer.transform(documents)
    for _ in range(2):  # before and after `vocabulary_` is first read
        assert_same_matrix(pickle.loads(pickle.dumps(vectorizer)).transform(documents), expected)
        assert list(vectorizer.get_feature_names_out()) == sorted(vectorizer.vocabulary_)
    with pytest.raises(NotFittedError):
        clone(vectorizer).transform(documents)


@pytest.mark.parametrize(
    ("parameters", "documents", "message"),
    [
        ({}, "one string", "string object received"),
        ({}, ["a b"], "empty vocabulary"),
        ({}, [], "empty vocabulary"),
        ({}, ["aa", np.nan], "invalid document"),
        ({}, ["aa", None], "invalid document"),
        ({}, pl.Series(["aa", None]), "invalid document"),
        ({"min_df": -1}, ["aa"], "min_df"),
        ({"min_df": 2, "max_df": 1}, ["aa"], "max_df corresponds"),
        ({"min_df": 2}, ["aa", "bb"], "no terms remain"),
        ({"ngram_range": (2, 1)}, ["aa"], "ngram_range"),
        ({"stop_words": "german"}, ["aa"], "stop_words"),
    ],
)
def test_errors(parameters, documents, message):
    with pytest.raises(ValueError, match=message):
        CountVectorizer(**parameters).fit(documents)
