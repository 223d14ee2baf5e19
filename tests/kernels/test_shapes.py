"""Shapes on both sides of every vector, tile, panel, class group, label block and thread's share.

CI repeats this file for other vector widths. The oracle is scikit-learn on float64, since the
plain loops are too slow here; test_parity.py holds the two against each other.
"""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastnb import MixedNB
from tests.assertions import assert_same_attributes, assert_scores, snapshot_state
from tests.cases import CATEGORICAL, COMPLEMENT, GAUSSIAN, LAYOUTS, MAIN_LAYOUTS, MULTINOMIAL

pytestmark = pytest.mark.kernels


def around(*edges):
    return sorted({edge + step for edge in edges for step in (-1, 0, 1)})


WIDTHS = around(2, 4, 8, 16, 24, 32, 48, 64, 128)
PANEL_WIDTHS = [*around(1024), 2049]
ROW_COUNTS = around(3, 8, 16, 24, 32, 48, 64, 128, 256)
BLOCK_ROW_COUNTS = [*around(1024, 4096), 8193]
CLASS_COUNTS = [*around(2, 4, 8, 16, 24, 32, 48, 64), 11, 13, 257]
VARIANTS = [
    *((layout, "float64") for layout in MAIN_LAYOUTS),
    ("C", "float32"),
    ("fortran", "float32"),
]
INTEGER_VARIANTS = [("C", "int64"), ("C", "uint8"), ("fortran", "int64")]


def check_shape(family, *shape, variants=None, weighted=False, n_jobs=None, **options):
    # float32 holds these values exactly, so one reference serves every variant.
    X, y = family.draw_data(*shape, dtype="float32", **options)
    X = X.astype("float64")
    counts = np.arange(len(y)) % 3 + 1 if weighted else np.ones(len(y), int)
    reference = family.make_sklearn().fit(X.repeat(counts, axis=0), y.repeat(counts))
    joint = reference.predict_joint_log_proba(X)
    for layout, dtype in variants or VARIANTS + ([] if family is GAUSSIAN else INTEGER_VARIANTS):
        converted = LAYOUTS[layout](X.astype(dtype))
        model = family.make_fastnb(n_jobs=n_jobs).fit(converted, y, counts if weighted else None)
        try:
            assert_same_attributes(family, model, reference)
            assert_scores(model, converted, joint)
        except AssertionError as error:
            error.add_note(f"with the layout {layout} and {dtype}")
            raise


@pytest.mark.parametrize("n_features", WIDTHS + PANEL_WIDTHS)
def test_widths(family, n_features):
    check_shape(family, 67, n_features, 3)


@pytest.mark.parametrize("n_rows", ROW_COUNTS + BLOCK_ROW_COUNTS)
def test_row_counts(family, n_rows):
    check_shape(family, n_rows, 3 if n_rows % 2 else 19, 2)


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize(
    "shape", [(n, 289, 3) for n in (*around(512, 1024), 2049)] + [(700, 257, 70)], ids=str
)
def test_bands_of_wide_column_major_input(family, shape, n_jobs):
    variants = [("fortran", "float64"), ("fortran", "float32"), ("pandas-columns", "float64")]
    check_shape(family, *shape, variants=variants, n_jobs=n_jobs)


@pytest.mark.parametrize("cell", [(0, 0), (300, 299), (511, 32), (599, 0)], ids=str)
def test_nan_in_any_tile_of_a_band_is_refused(family, cell):
    X, y = family.draw_data(600, 300, 3)
    model, X = family.make_fastnb().fit(X, y), np.asfortranarray(X, np.float64)
    X[cell] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.predict_proba(X)


def test_bands_of_several_blocks_equal_single_rows():
    rng = np.random.default_rng(0)
    y = np.arange(700) % 5
    X = np.asfortranarray(rng.normal(y[:, None], size=(700, 300)))
    X[:, ::3], X[:, 1::7] = X[:, ::3].round() % 3, X[:, 1::7] ** 4
    X[rng.random(X.shape) < 0.05] = np.nan
    columns = {j: ("categorical", "gaussian", "auto")[j % 3] for j in range(300)}
    model = MixedNB(columns=columns).fit(X, y)
    expected = [model.predict_joint_log_proba(row[None])[0] for row in X]
    assert_allclose(model.predict_joint_log_proba(X), expected, rtol=1e-13)


@pytest.mark.parametrize("n_classes", CLASS_COUNTS)
def test_class_counts(family, n_classes):
    check_shape(family, 6 * n_classes + 5, 11, n_classes)


@given(
    n_rows=st.sampled_from(ROW_COUNTS),
    n_features=st.sampled_from(WIDTHS),
    n_classes=st.sampled_from(CLASS_COUNTS),
    variant=st.sampled_from(VARIANTS),
    weighted=st.booleans(),
    sort=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_boundaries_in_combination(family, n_rows, n_features, n_classes, variant, **options):
    check_shape(family, n_rows, n_features, n_classes, variants=[variant], **options)


@pytest.mark.parametrize("layout", MAIN_LAYOUTS)
@pytest.mark.parametrize("n_features", [3, 37])
def test_every_small_batch_is_scored_alike(family, n_features, layout):
    X, y = family.draw_data(66, n_features, 5)
    model = family.make_fastnb().fit(X, y)
    joint = family.make_sklearn().fit(X, y).predict_joint_log_proba(X)
    for n_rows in [1, 2, 3, 4, 5, 6, 7, 9, 12, 13]:
        assert_scores(model, LAYOUTS[layout](X[-n_rows:]), joint[-n_rows:])


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((210_001, 1, 2), {}),
        ((40_003, 7, 3), {"sort": True}),
        ((12_289, 33, 5), {"skew": 0.99}),
        ((4_099, 65, 17), {"weighted": True}),
        ((20_001, 50, 10), {"n_jobs": 3}),
        ((2_003, 130, 70), {"sort": True, "weighted": True}),
        ((251, 1_030, 3), {}),
    ],
    ids=str,
)
def test_input_large_enough_for_threads(family, shape, options):
    check_shape(family, *shape, variants=[VARIANTS[0], *VARIANTS[3:]], **options)


@pytest.mark.parametrize(
    "options", [{}, {"sort": True, "weighted": True}, {"skew": 0.99}, {"n_jobs": 1}], ids=str
)
def test_sparse_rows_of_a_model_too_large_for_the_cache(family, options, monkeypatch):
    monkeypatch.setattr("fastnb.statistics.accumulate._CACHED_CELLS", 0)
    check_shape(family, 12_289, 33, 5, variants=[("csr", "float64")], **options)


@pytest.mark.parametrize("n_features", [5, 8, 20])
def test_short_rows_in_csc(family, n_features):
    # As the rows lengthen, the memory limit allows the totals of no thread, of one, and of two.
    check_shape(family, 70_001, n_features, 4, variants=[("csc", "float64")])


@pytest.mark.parametrize("family", [GAUSSIAN, MULTINOMIAL], ids=repr)
@pytest.mark.parametrize("shape", [(13, 40_001, 2), (70, 17_003, 3)], ids=str)
def test_few_rows_and_very_many_columns(family, shape):
    check_shape(family, *shape, weighted=shape[0] > 13)


@pytest.mark.parametrize("layout", ["C", "csr"])
def test_the_same_call_repeats_bit_for_bit(family, layout):
    X, y = family.draw_data(30_000, 20, 4)
    X, weights = LAYOUTS[layout](X), np.random.default_rng(0).random(len(y))
    first, *others = (
        snapshot_state(family, family.make_fastnb().fit(X, y, weights), X) for _ in range(4)
    )
    assert all(other == first for other in others)


@pytest.mark.parametrize(("layout", "dtype"), VARIANTS)
@pytest.mark.parametrize("n_classes", [2, 3, 9, 17, 33, 70])
def test_an_exact_tie_goes_to_the_first_class(family, n_classes, layout, dtype):
    # Small integers keep every sum exact, so that all classes have the very same statistics.
    rows = np.random.default_rng(0).integers(4, size=(4, 19)).astype(dtype)
    X, y = LAYOUTS[layout](np.tile(rows, (n_classes, 1))), np.arange(n_classes).repeat(4)
    assert_array_equal(family.make_fastnb().fit(X, y).predict(X), 0)


@pytest.mark.parametrize(("layout", "dtype"), VARIANTS)
@pytest.mark.parametrize("shape", [(9, 3), (35, 19), (5, 67), (21_001, 11)], ids=str)
def test_a_bad_cell_is_found_wherever_it_is(family, shape, layout, dtype):
    X, y = family.draw_data(*shape, dtype=dtype)
    model = family.make_fastnb().fit(X, y)
    cells = {
        0,
        X.size - 1,
        *np.random.default_rng(0).integers(X.size, size=3 if X.size > 999 else 12),
    }
    faults = [(np.nan, "NaN"), (np.inf, "(?i)inf"), (-np.inf, "(?i)inf|negative")]
    if family in (MULTINOMIAL, COMPLEMENT, CATEGORICAL):
        faults.append((-1, "(?i)negative"))
    for turn, cell in enumerate(sorted(cells)):
        value, cause = faults[turn % len(faults)]
        bad = X.copy()
        bad.flat[cell] = value
        bad = LAYOUTS[layout](bad)
        with pytest.raises(ValueError, match=cause):
            family.make_fastnb().fit(bad, y)
        if value != -1 or family is CATEGORICAL:
            with pytest.raises(ValueError, match=cause):
                model.predict(bad)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("n_features", [1, 3, 7, 9, 17, 33])
def test_values_beside_the_input_are_not_read_into_it(family, n_features, dtype, order):
    X, y = family.draw_data(21, n_features, dtype=dtype)
    reference = family.make_sklearn().fit(X.astype("float64"), y)
    joint = reference.predict_joint_log_proba(X.astype("float64"))
    framed = np.full((100, 100), np.nan, dtype, order)[30:51, 30 : 30 + n_features]
    packed = np.full(X.size + 200, np.nan, dtype)[100:-100].reshape(X.shape, order=order)
    for view in (framed, packed):
        view[...] = X
        model = family.make_fastnb().fit(view, y)
        assert_same_attributes(family, model, reference)
        assert_scores(model, view, joint)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_probabilities_over_the_whole_range_of_exp(dtype):
    X, y = np.array([[-1.0], [1], [0], [2]], dtype), [0, 0, 1, 1]
    rows = np.linspace(-900, 900, 2001, dtype=dtype)[:, None]
    joint = GAUSSIAN.make_naive().fit(X, y).predict_joint_log_proba(rows)
    assert_scores(GAUSSIAN.make_fastnb().fit(X, y), rows, joint)
