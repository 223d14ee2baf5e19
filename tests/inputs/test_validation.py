"""Bad input raises a ValueError that names the cause, and leaves the model as it was."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from tests.assertions import assert_same_model, snapshot_state
from tests.cases import (
    BERNOULLI,
    CATEGORICAL,
    COMPLEMENT,
    DISCRETE,
    FAMILIES,
    GAUSSIAN,
    LAYOUTS,
    MAIN_LAYOUTS,
    MULTINOMIAL,
    SCORING_METHODS,
    make_string_labels,
    to_pandas_frame,
)

FITTING_METHODS = ("fit", "partial_fit")
ALL_METHODS = (*FITTING_METHODS, *SCORING_METHODS)


def assert_rejected(family, cause, methods, X, y=None, weights=None, **parameters):
    """Each method must refuse, and the model then go on as though it had never been called."""
    valid_X, labels = family.draw_data(dtype="bool")
    y = labels if y is None else y
    model = family.make_fastnb(**parameters).fit(valid_X, labels)
    before = snapshot_state(family, model, valid_X)
    for name in methods:
        with pytest.raises(ValueError, match=cause):
            if name in FITTING_METHODS:
                getattr(model, name)(X, y, sample_weight=weights)
            else:
                getattr(model, name)(X)
        assert snapshot_state(family, model, valid_X) == before, name
    twice = family.make_naive(**parameters).fit(valid_X, labels, np.full(len(labels), 2))
    assert_same_model(family, model.partial_fit(valid_X, labels), twice, valid_X)


def replace_cell(X, value):
    X = X.copy()
    X[-2, ...].flat[-1] = value
    return X


# A frame, given to a model that was fitted on an array, draws a warning before the error.
@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("layout", [*MAIN_LAYOUTS, "csc", "list", "pandas", "polars"])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (np.inf, "(?i)inf")])
def test_values_that_are_not_finite(family, value, cause, layout):
    X, _ = family.draw_data()
    assert_rejected(family, cause, ALL_METHODS, LAYOUTS[layout](replace_cell(X, value)))


def test_nan_in_a_column_that_cancels(family):
    X, y = family.draw_data()
    X[:, -1] = 0
    model = family.make_fastnb().fit(X, y)
    for name in SCORING_METHODS:
        with pytest.raises(ValueError, match="NaN"):
            getattr(model, name)(replace_cell(X, np.nan))


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(lambda X: np.ma.masked_array(X, mask=X.max() == X), id="masked"),
        pytest.param(lambda X: replace_cell(X.astype(object), None), id="None"),
        pytest.param(lambda X: to_pandas_frame(X).astype("Int64").shift(), id="pandas-NA"),
        pytest.param(lambda X: LAYOUTS["polars"](X).shift(), id="polars-null"),
    ],
)
def test_missing_cells(family, convert):
    X, _ = family.draw_data(dtype="int64")
    assert_rejected(family, "(?i)NaN|missing|mask", ALL_METHODS, convert(X))


@pytest.mark.parametrize("dtype", ["float64", "int8", "int64"])
@pytest.mark.parametrize("layout", [*MAIN_LAYOUTS, "csc"])
@pytest.mark.parametrize("family", [MULTINOMIAL, COMPLEMENT, CATEGORICAL], ids=repr)
def test_negative_counts_and_codes(family, layout, dtype):
    X, _ = family.draw_data(dtype=dtype)
    methods = ALL_METHODS if family is CATEGORICAL else FITTING_METHODS
    assert_rejected(family, "(?i)negative", methods, LAYOUTS[layout](replace_cell(X, -1)))


@pytest.mark.parametrize("layout", MAIN_LAYOUTS)
@pytest.mark.parametrize("value", [2, 0.5, -1])
def test_bernoulli_without_binarize_takes_only_flags(value, layout):
    X = replace_cell(BERNOULLI.draw_data(dtype="bool")[0].astype(float), value)
    assert_rejected(BERNOULLI, "binar", ALL_METHODS, LAYOUTS[layout](X), binarize=None)


@pytest.mark.parametrize("layout", ["C", "csr"])
@pytest.mark.parametrize(
    ("dtype", "code"), [("int64", 10**12), ("int64", 2**63 - 1), ("uint64", 2**63), ("f8", 1e300)]
)
def test_a_code_too_large_for_its_table(dtype, code, layout):
    X = LAYOUTS[layout](replace_cell(CATEGORICAL.draw_data(dtype=dtype)[0], code))
    assert_rejected(CATEGORICAL, "(?i)categor|code", FITTING_METHODS, X)


@pytest.mark.parametrize("family", [GAUSSIAN, MULTINOMIAL, COMPLEMENT], ids=repr)
def test_values_whose_statistics_overflow(family):
    X, _ = family.draw_data()
    X[::2, 0] = 1.7e308
    assert_rejected(family, "(?i)large|overflow", FITTING_METHODS, X)


@pytest.mark.parametrize("layout", ["C", "csr", "list"])
@pytest.mark.parametrize("n_features", [4, 6])
def test_a_wrong_width(family, n_features, layout):
    X = LAYOUTS[layout](family.draw_data(n_features=n_features)[0])
    assert_rejected(family, f"{n_features} features", ALL_METHODS[1:], X)


@pytest.mark.parametrize(
    ("convert", "cause"),
    [
        pytest.param(lambda X: X[:, 0], "2D|2-D|dimension", id="1-D"),
        pytest.param(lambda X: X[:, :, None], "dim", id="3-D"),
        pytest.param(lambda X: X[:0], "0 sample", id="no-rows"),
        pytest.param(lambda X: X[:, :0], "0 feature", id="no-columns"),
        pytest.param(lambda X: X + 1j, "(?i)complex", id="complex"),
        pytest.param(lambda X: sp.csr_array(X + 1j), "(?i)complex", id="sparse-complex"),
        pytest.param(lambda X: replace_cell(X.astype(object), "red"), "red|string", id="text"),
        pytest.param(lambda X: [*X[1:].tolist(), [1.0]], "inhomogeneous|length", id="ragged"),
    ],
)
def test_input_that_is_not_a_table_of_numbers(family, convert, cause):
    assert_rejected(family, cause, ALL_METHODS, convert(family.draw_data()[0]))


def set_entry(name, position, value):
    def corrupt(X):
        getattr(X, name)[position] = value

    return corrupt


def truncate_array(name):
    def corrupt(X):
        setattr(X, name, getattr(X, name)[:-2].copy())

    return corrupt


@pytest.mark.parametrize("layout", ["csr", "csr-int64", "csc"])
@pytest.mark.parametrize(
    "corrupt",
    [
        pytest.param(
            lambda X: X.indices.put(-1, X.shape[X.format == "csr"]), id="index-just-past-the-end"
        ),
        pytest.param(set_entry("indices", 7, 2**30), id="index-far-past-the-end"),
        pytest.param(set_entry("indices", 0, -1), id="negative-index"),
        pytest.param(set_entry("indptr", 3, 1), id="falling-indptr"),
        pytest.param(set_entry("indptr", 3, 2**30), id="indptr-past-the-data"),
        pytest.param(set_entry("indptr", -1, 2**30), id="last-indptr-past-the-data"),
        pytest.param(set_entry("indptr", 0, -5), id="negative-indptr"),
        pytest.param(truncate_array("indptr"), id="short-indptr"),
        pytest.param(truncate_array("indices"), id="short-indices"),
        pytest.param(truncate_array("data"), id="short-data"),
    ],
)
def test_invalid_sparse_structure(family, corrupt, layout):
    X = LAYOUTS[layout](np.ones((60, 5)))
    assert X.has_canonical_format  # SciPy remembers this, and a kernel must not rely on it
    corrupt(X)
    assert_rejected(family, "(?i)sparse|ind(ex|ices|ptr)", ALL_METHODS, X)


@pytest.mark.parametrize(
    ("convert", "cause"),
    [
        pytest.param(lambda y: y[:-1], "inconsistent|59", id="short"),
        pytest.param(lambda y: np.r_[y, 0], "inconsistent|61", id="long"),
        pytest.param(lambda y: np.c_[y, y], "1d|shape", id="two-columns"),
        pytest.param(lambda y: replace_cell(y.astype(float), np.nan), "NaN|missing", id="NaN"),
        pytest.param(
            lambda y: pd.Series(make_string_labels(y)).shift(), "NaN|missing", id="pandas-NA"
        ),
        pytest.param(lambda y: pl.Series(y).shift(), "NaN|missing", id="polars-null"),
        pytest.param(lambda y: y + 0.5, "(?i)label|continuous|class", id="continuous"),
    ],
)
def test_bad_labels(family, convert, cause):
    X, y = family.draw_data()
    assert_rejected(family, cause, FITTING_METHODS, X, convert(y))


@pytest.mark.parametrize("n_classes", [1, 2, 3])
@pytest.mark.parametrize(
    ("classes", "unknown_label"),
    [([0, 2, 4], 1), ([0, 2, 4], 77), ([0, 2, 4], -3), (["a", "b", "c"], "ab")],
    ids=str,
)
def test_an_undeclared_label(family, classes, unknown_label, n_classes):
    X, y = family.draw_data(n_classes=n_classes)
    labels = [classes[c] for c in y]
    model = family.make_fastnb().partial_fit(X, labels, classes=classes[:n_classes])
    before = snapshot_state(family, model, X)
    with pytest.raises(ValueError, match=str(unknown_label)):
        model.partial_fit(X + 100, [*labels[:-1], unknown_label])
    assert snapshot_state(family, model, X) == before


def test_declared_classes_never_change(family):
    X, y = family.draw_data()
    model = family.make_fastnb().partial_fit(X, y, classes=[0, 1, 2])
    with pytest.raises(ValueError, match="classes"):
        model.partial_fit(X, y, classes=[0, 1, 2, 3])


@pytest.mark.parametrize(
    "weights",
    [
        pytest.param(replace_cell(np.ones(60), -1), id="negative"),
        pytest.param(replace_cell(np.ones(60), np.nan), id="NaN"),
        pytest.param(replace_cell(np.ones(60), np.inf), id="infinite"),
        pytest.param(np.ones(59), id="short"),
        pytest.param(np.ones((60, 2)), id="two-columns"),
    ],
)
def test_bad_weights(family, weights):
    assert_rejected(family, "(?i)weight", FITTING_METHODS, *family.draw_data(), weights)


def test_weights_that_are_all_zero(family):
    assert_rejected(family, "(?i)weight", ["fit"], *family.draw_data(), np.zeros(60))


BAD_PRIORS = [[0.5, 0.5], [-1, 1, 1], [np.nan, 0.5, 0.5], [np.inf, 0, 0], [0, 0, 0]]
BAD_ALPHAS = [-1, np.nan, np.inf, "one", [1, 1], [1, 1, 1, 1, -1], [1, 1, 1, 1, np.nan]]
BAD_PARAMETERS = [
    *((family, "n_jobs", value) for family in FAMILIES for value in (0, 1.5, "all")),
    *((GAUSSIAN, "priors", value) for value in (*BAD_PRIORS, [0.5, 0.5, 0.5])),
    *((GAUSSIAN, "var_smoothing", value) for value in (-1, np.nan, np.inf, None)),
    *((family, "class_prior", value) for family in DISCRETE for value in BAD_PRIORS),
    *((family, "alpha", value) for family in DISCRETE for value in BAD_ALPHAS),
    *((family, "fit_prior", "no") for family in DISCRETE),
    (COMPLEMENT, "norm", "no"),
    *((BERNOULLI, "binarize", value) for value in (-1, np.nan, "yes")),
    *((CATEGORICAL, "min_categories", value) for value in (0, 2.5, [2, 2], 10**12)),
]


@pytest.mark.parametrize(("family", "name", "value"), BAD_PARAMETERS, ids=str)
def test_invalid_parameters_are_rejected_early(family, name, value):
    X, y = family.draw_data()
    model = family.make_fastnb().fit(X, y)
    before, default = snapshot_state(family, model, X), getattr(model, name)
    for method in FITTING_METHODS:
        with pytest.raises(ValueError, match="(?i)prior" if "prior" in name else name):
            getattr(model.set_params(**{name: value}), method)(X + 1, y)
        assert snapshot_state(family, model.set_params(**{name: default}), X) == before


def test_a_failed_fit_keeps_the_old_width_names_and_classes(family):
    X, y = family.draw_data()
    model = family.make_fastnb().fit(to_pandas_frame(X), y)
    before = snapshot_state(family, model, to_pandas_frame(X))
    other, labels = family.draw_data(30, 7, 4)
    for bad in (
        replace_cell(other, np.nan),
        to_pandas_frame(replace_cell(other, np.nan)).add_prefix("z"),
    ):
        with pytest.raises(ValueError, match="NaN"):
            model.fit(bad, make_string_labels(labels))
        assert snapshot_state(family, model, to_pandas_frame(X)) == before


def test_a_failed_first_call_leaves_the_model_unfitted(family):
    X, y = family.draw_data()
    model, bad = family.make_fastnb(), to_pandas_frame(replace_cell(X, np.nan))
    with pytest.raises(ValueError, match="NaN"):
        model.fit(bad, y)
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(bad, y, classes=[0, 1, 2])
    assert vars(model) == vars(family.make_fastnb())
    with pytest.raises(NotFittedError):
        check_is_fitted(model)
    for name in SCORING_METHODS:
        with pytest.raises(NotFittedError):
            getattr(model, name)(X)


@pytest.mark.parametrize("layout", ["C", "csr"])
def test_invalid_value_at_the_end_of_a_large_batch(family, layout):
    X, y = family.draw_data(60_000)
    assert_rejected(family, "NaN", FITTING_METHODS, LAYOUTS[layout](replace_cell(X, np.nan)), y)
