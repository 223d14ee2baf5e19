"""The drop-ins match scikit-learn and the reference implementation on every input type."""

import inspect

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import DataConversionWarning

from tests.assertions import assert_same_attributes, assert_same_model, assert_scores
from tests.cases import (
    BERNOULLI,
    CATEGORICAL,
    COMPLEMENT,
    DISCRETE,
    DTYPES,
    FAMILIES,
    GAUSSIAN,
    LABELS,
    LAYOUTS,
    MULTINOMIAL,
    SCORING_METHODS,
    to_pandas_frame,
    to_polars_frame,
)

ALPHAS = np.array([0.1, 1, 2, 0.5, 7])
SETTINGS = [
    *((family, {}) for family in FAMILIES),
    (GAUSSIAN, {"priors": [0.2, 0.5, 0.3]}),
    (GAUSSIAN, {"var_smoothing": 0.3}),
    (GAUSSIAN, {"var_smoothing": 0}),
    *((family, {"alpha": 0.01}) for family in DISCRETE),
    *((family, {"fit_prior": False}) for family in DISCRETE),
    *((family, {"class_prior": [0.2, 0.5, 0.3]}) for family in DISCRETE),
    (MULTINOMIAL, {"class_prior": [2, 5, 3]}),
    (MULTINOMIAL, {"alpha": ALPHAS}),
    (COMPLEMENT, {"alpha": ALPHAS}),
    (COMPLEMENT, {"norm": True}),
    (BERNOULLI, {"binarize": 1.0}),
    (BERNOULLI, {"binarize": 1.5}),
    (CATEGORICAL, {"min_categories": 9}),
    (CATEGORICAL, {"min_categories": [1, 20, 3, 15, 2]}),
]


@pytest.mark.parametrize("library", ["make_sklearn", "make_naive"])
@pytest.mark.parametrize("layout", ["C", "csr"])
@pytest.mark.parametrize(("family", "parameters"), SETTINGS, ids=str)
def test_parameters(family, parameters, layout, library):
    X, y = family.draw_data()
    reference = getattr(family, library)(**parameters).fit(X, y)
    model = family.make_fastnb(**parameters).fit(LAYOUTS[layout](X), y)
    assert_same_attributes(family, model, reference)
    assert_scores(model, LAYOUTS[layout](X), reference.predict_joint_log_proba(X))


@pytest.mark.parametrize(("family", "parameters"), SETTINGS, ids=str)
def test_the_reference_implementation_matches_sklearn(family, parameters):
    X, y = family.draw_data()
    loops, reference = (
        make(**parameters).fit(X, y) for make in (family.make_naive, family.make_sklearn)
    )
    assert_same_attributes(family, loops, reference)
    assert_scores(loops, X, reference.predict_joint_log_proba(X))


def test_the_signature_is_sklearns_with_n_jobs(family):
    ours, theirs = (
        {
            name: (parameter.kind, parameter.default)
            for name, parameter in inspect.signature(type(make())).parameters.items()
        }
        for make in (family.make_fastnb, family.make_sklearn)
    )
    added = dict.fromkeys(["class_weight", "n_jobs"], (inspect.Parameter.KEYWORD_ONLY, None))
    assert ours == theirs | added


def test_every_fitted_attribute_of_sklearn_exists(family):
    X, y = family.draw_data()
    ours, theirs = (
        make().fit(to_pandas_frame(X), y) for make in (family.make_fastnb, family.make_sklearn)
    )
    fitted = [name for name in vars(theirs) if name.endswith("_") and not name.startswith("_")]
    assert [name for name in fitted if not hasattr(ours, name)] == []
    assert [name for name in fitted if hasattr(family.make_fastnb(), name)] == []


def assert_matches_reference(family, X, y, convert):
    """Fit on the converted X and score it, against the reference implementation."""
    reference = family.make_naive().fit(X, y)
    model = family.make_fastnb().fit(convert(X), y)
    assert_same_attributes(family, model, reference)
    assert_scores(model, convert(X), reference.predict_joint_log_proba(X))


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(family, layout, dtype):
    assert_matches_reference(family, *family.draw_data(41, 9, dtype=dtype), LAYOUTS[layout])


@pytest.mark.parametrize("layout", ["C", "fortran"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_dtypes(family, dtype, layout):
    assert_matches_reference(family, *family.draw_data(41, 9, dtype=dtype), LAYOUTS[layout])


@pytest.mark.parametrize("layout", ["csr", "csc", "pandas", "polars"])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32"])
def test_narrow_dtypes_in_other_containers(family, dtype, layout):
    assert_matches_reference(family, *family.draw_data(41, 9, dtype=dtype), LAYOUTS[layout])


@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(lambda X: X.astype(object), id="object"),
        pytest.param(lambda X: tuple(map(tuple, X)), id="tuples"),
        pytest.param(np.ma.masked_array, id="nothing-masked"),
        pytest.param(pd.DataFrame, id="unnamed-columns"),
        pytest.param(
            lambda X: to_pandas_frame(X).astype({"x0": "f4", "x1": "u1"}), id="mixed-types"
        ),
        pytest.param(lambda X: to_pandas_frame(X).astype("Int64"), id="nullable"),
        pytest.param(lambda X: to_pandas_frame(X).astype("float64[pyarrow]"), id="arrow"),
        pytest.param(lambda X: to_polars_frame(X).cast({"x0": float}), id="polars-mixed-types"),
    ],
)
def test_unusual_containers(family, convert):
    assert_matches_reference(family, *family.draw_data(dtype="int64"), convert)


def test_a_broadcast_row_is_scored(family):
    X, y = family.draw_data()
    rows = np.broadcast_to(X[0], (20, X.shape[1]))
    assert_same_model(family, family.make_fastnb().fit(X, y), family.make_naive().fit(X, y), rows)


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_sparse_input_with_empty_rows_and_columns(family, layout):
    X, y = family.draw_data()
    X[[0, 7, -1]] = X[:, [0, -1]] = 0
    assert_matches_reference(family, X, y, LAYOUTS[layout])
    empty = np.zeros_like(X[:3])
    joint = family.make_naive().fit(X, y).predict_joint_log_proba(empty)
    assert_scores(family.make_fastnb().fit(X, y), LAYOUTS[layout](empty), joint)


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "uint8", "bool"])
def test_scores_are_float64_except_for_gaussian_float32(family, dtype):
    X, y = family.draw_data(dtype=dtype)
    model = family.make_fastnb().fit(X, y)
    expected = "float32" if family is GAUSSIAN and dtype == "float32" else "float64"
    assert [getattr(model, name)(X).dtype for name in SCORING_METHODS[1:]] == [expected] * 3


@pytest.mark.parametrize("n_rows", [60, 9000])
@pytest.mark.parametrize("label_type", LABELS)
def test_labels(family, label_type, n_rows):
    X, y = family.draw_data(n_rows, 3, 4, sort=n_rows > 100)
    labels = LABELS[label_type](y)
    model, reference = family.make_fastnb().fit(X, labels), family.make_sklearn().fit(X, labels)
    assert_same_model(family, model, reference, X[:50])
    assert model.score(X, labels) == pytest.approx(np.mean(model.predict(X) == np.asarray(labels)))
    kinds = {model.classes_.dtype.kind, reference.classes_.dtype.kind}
    assert len(kinds) == 1 or kinds == {"O", "U"}

    streamed = family.make_fastnb().partial_fit(X, labels, classes=reference.classes_[::-1])
    assert_same_attributes(family, streamed, reference)


def test_a_column_of_labels_is_accepted_with_a_warning(family):
    X, y = family.draw_data()
    with pytest.warns(DataConversionWarning):
        model = family.make_fastnb().fit(X, y[:, None])
    assert_same_attributes(family, model, family.make_naive().fit(X, y))


@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(list, id="list"),
        pytest.param(pd.Series, id="pandas"),
        pytest.param(lambda w: w.astype("int32"), id="int32"),
        pytest.param(lambda w: w.astype("float32"), id="float32"),
        pytest.param(lambda w: w > 0, id="bool"),
        pytest.param(lambda w: w.repeat(2)[::2], id="strided"),
    ],
)
def test_weight_containers_and_dtypes(family, convert):
    X, y = family.draw_data()
    weights = convert(np.arange(len(y)) % 4.0)
    model = family.make_fastnb().fit(X, y, sample_weight=weights)
    assert_same_model(family, model, family.make_naive().fit(X, y, weights), X)


def test_score_takes_weights(family):
    X, y = family.draw_data()
    weights = np.linspace(0, 3, len(y))
    ours, theirs = (make().fit(X, y) for make in (family.make_fastnb, family.make_sklearn))
    assert_allclose(ours.score(X, y, weights), theirs.score(X, y, weights))


def test_score_counts_an_unknown_label_as_wrong(family):
    X, y = family.draw_data()
    model = family.make_fastnb().fit(X, y)
    labels = model.predict(X)
    labels[:15] = 99
    assert model.score(X, labels) == 0.75


def test_fit_discards_the_previous_model(family):
    model = family.make_fastnb().fit(*family.draw_data(30, 7, 4, seed=1))
    X, y = family.draw_data()
    assert_same_model(family, model.fit(X, y), family.make_naive().fit(X, y), X)


@pytest.mark.parametrize("family", DISCRETE, ids=repr)
def test_a_tiny_alpha_is_clipped_unless_forced(family):
    X, y = family.draw_data()
    with pytest.warns(UserWarning, match="alpha too small"):
        model = family.make_fastnb(alpha=0, force_alpha=False).fit(X, y)
    assert_same_attributes(family, model, family.make_naive(alpha=1e-10).fit(X, y))


def test_bernoulli_accepts_booleans_without_binarizing():
    X, y = BERNOULLI.draw_data(dtype="bool")
    for flags in (X, X.astype(float)):
        model = BERNOULLI.make_fastnb(binarize=None).fit(flags, y)
        assert_same_model(BERNOULLI, model, BERNOULLI.make_naive().fit(X, y), flags)


@pytest.mark.parametrize("layout", ["C", "csr"])
def test_bernoulli_reads_a_negative_value_as_absent(layout):
    assert_matches_reference(BERNOULLI, *GAUSSIAN.draw_data(), LAYOUTS[layout])


@pytest.mark.parametrize("layout", ["C", "csr"])
@pytest.mark.parametrize("family", [MULTINOMIAL, COMPLEMENT], ids=repr)
def test_fractional_counts(family, layout):
    X, y = GAUSSIAN.draw_data()
    assert_matches_reference(family, X.clip(0), y, LAYOUTS[layout])


@pytest.mark.parametrize("frame", [to_pandas_frame, to_polars_frame])
def test_feature_names(family, frame):
    X, y = family.draw_data()
    table = frame(X)
    model = family.make_fastnb().fit(table, y)
    assert_array_equal(model.feature_names_in_, ["x0", "x1", "x2", "x3", "x4"])
    assert model.feature_names_in_.dtype == object
    with pytest.raises(ValueError, match="feature names"):
        model.predict(table[["x1", "x0", "x2", "x3", "x4"]])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(X)

    assert not hasattr(model.fit(X, y), "feature_names_in_")
    with pytest.warns(UserWarning, match="fitted without feature names"):
        model.predict(table)
