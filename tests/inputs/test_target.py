"""Integer labels beyond the precision of float64 stay exact."""

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from fastnb import GaussianNB, MultinomialNB, merge
from fastnb.inputs.target import encode_labels
from tests.cases import LABELS

X = np.array([[0.0], [1], [8], [9]])


@pytest.mark.parametrize(
    "classes", [[1, 2**63], [2**63 - 1, 2**63], [2**64 - 2, 2**64 - 1], [-(2**63), 2**63 - 1]]
)
@pytest.mark.parametrize("convert", [list, lambda labels: np.array(labels, object)])
def test_large_labels_are_exact(classes, convert):
    labels = [classes[0]] * 2 + [classes[1]] * 2
    model = GaussianNB().fit(X, convert(labels))
    assert model.predict(X).tolist() == labels
    assert model.score(X, convert(labels[::-1])) == 0


@pytest.mark.parametrize("first", [2**60, 2**63 - 2])
def test_signed_and_unsigned_labels_join_exactly(first):
    labels = [first, first, first + 1, first + 1]
    batches = [(X, np.array(labels, dtype)) for dtype in (np.int64, np.uint64)]
    models = [
        GaussianNB().fit_batches(batches),
        merge([GaussianNB().fit(*batch) for batch in batches]),
        GaussianNB().fit(*batches[0]).partial_fit(*batches[1]),
    ]
    for model in models:
        assert model.predict(X).tolist() == labels
        assert model.class_count_.tolist() == [4, 4]
        assert [model.score(*batch) for batch in batches] == [1, 1]


def test_deferred_sparse_batches_keep_large_labels():
    rows, labels = sp.eye_array(2, 100_000, format="csr"), [2**60, 2**60 + 1]
    dtypes = np.int64, np.uint64, np.int64
    model = MultinomialNB().fit_batches((rows, np.array(labels, dtype)) for dtype in dtypes)
    assert model.classes_.tolist() == labels
    assert model.feature_count_[:, :2].tolist() == [[3, 0], [0, 3]]


def test_float_labels_do_not_round_integer_labels():
    batches = [(X, np.array([0.0, 0, 1, 1])), (X, np.array([0, 0, 2**60, 2**60 + 1]))]
    assert GaussianNB().fit_batches(batches).classes_.tolist() == [0, 1, 2**60, 2**60 + 1]


def test_labels_outside_every_integer_dtype_are_rejected():
    with pytest.raises(ValueError, match="neither int64 nor uint64"):
        GaussianNB().fit(X, [-1, -1, 2**63, 2**63])
    batches = [(X, np.full(4, -1)), (X, np.full(4, 2**63 + 1, np.uint64))]
    with pytest.raises(ValueError, match="neither int64 nor uint64"):
        GaussianNB().fit_batches(batches)


LABEL_TYPES = LABELS | {
    "arrow-str": lambda y: pa.array(y.astype(str)),
    "arrow-chunked-str": lambda y: pa.chunked_array([y[:3].astype(str), y[3:].astype(str)]),
    "arrow-dictionary": lambda y: pa.array(y.astype(str)).dictionary_encode(),
    "arrow-float": lambda y: pa.chunked_array([y - 1.0]),
}


@pytest.mark.parametrize("make_labels", LABEL_TYPES.values(), ids=LABEL_TYPES)
def test_short_and_long_label_columns_encode_alike(make_labels):
    y = np.arange(12) % 5
    classes, codes = encode_labels(make_labels(y), "", 1)
    long_classes, long_codes = encode_labels(make_labels(np.tile(y, 100)), "", 1)
    assert_array_equal(classes, long_classes, strict=True)
    assert_array_equal(codes, long_codes[:12], strict=True)
    assert classes[codes].tolist() == np.asarray(make_labels(y)).tolist()


@pytest.mark.parametrize("dtype", [*"bBhHiIqQfd"])
@pytest.mark.parametrize("n_rows", [1, 7, 255, 256, 1000, 400_000])
@pytest.mark.parametrize(
    "values",
    [(0, 1), (3, 31), (0, 32), (-1, 1), (5, 2047), (0, 2048), (-2048, 0), (-2049, 1), (0, 2**32)],
    ids=str,
)
def test_whole_labels_of_any_dtype_match_numpy_unique(values, n_rows, dtype):
    y = np.array(values).astype(dtype)[(np.arange(n_rows) == n_rows - 1).astype(int)]
    classes, codes = encode_labels(y, "Estimator", None)
    expected_classes, expected_codes = np.unique(y, return_inverse=True)
    assert_array_equal(classes, expected_classes, strict=True)
    assert_array_equal(codes, expected_codes)
