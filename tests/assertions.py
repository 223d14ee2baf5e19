"""Assertions with the tolerances of the numerical contract."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax

TOLERANCE = {np.dtype("float64"): 1e-9, np.dtype("float32"): 1e-5}
SUM_TOLERANCE = {np.dtype("float64"): 1e-12, np.dtype("float32"): 1e-5}
# A mean or a logarithm that is exactly 0 needs an absolute tolerance.
ATOL_AT_ZERO = 1e-14


def list_attribute_arrays(model, name):
    """List an attribute's arrays: one, or one for each feature in CategoricalNB."""
    value = getattr(model, name)
    by_feature = hasattr(model, "n_categories_") and name in (
        "category_count_",
        "feature_log_prob_",
    )
    return [np.asarray(table) for table in (value if by_feature else [value])]


def assert_same_attributes(family, model, reference):
    assert_array_equal(model.classes_, reference.classes_)
    assert model.n_features_in_ == reference.n_features_in_
    for name in family.attributes:
        atol = ATOL_AT_ZERO if name == "theta_" or "log" in name else 0
        actual_arrays, expected_arrays = (
            list_attribute_arrays(model, name),
            list_attribute_arrays(reference, name),
        )
        assert [table.shape for table in actual_arrays] == [
            table.shape for table in expected_arrays
        ], name
        assert actual_arrays[0].dtype == (np.int64 if name == "n_categories_" else np.float64), name
        actual, expected = (
            np.concatenate(side, axis=None) for side in (actual_arrays, expected_arrays)
        )
        assert_allclose(actual, expected, rtol=1e-9, atol=atol, equal_nan=False, err_msg=name)


def assert_within(actual, expected, tolerance, description):
    assert actual.shape == expected.shape, description
    with np.errstate(invalid="ignore"):
        mismatched = ~((actual == expected) | (np.abs(actual - expected) <= tolerance))
    assert not mismatched.any(), (
        f"{description} at {np.argwhere(mismatched)[:5].tolist()}: "
        f"{actual[mismatched][:5]}, not {expected[mismatched][:5]}"
    )


def assert_distribution(probabilities):
    assert np.isfinite(probabilities).all()
    assert (probabilities >= 0).all()
    sums = probabilities.sum(axis=1, dtype=np.float64)
    assert_allclose(sums, 1, rtol=SUM_TOLERANCE[probabilities.dtype])


def assert_scores(model, X, joint):
    """Check all four scoring methods against the expected joint log-likelihoods."""
    actual = model.predict_joint_log_proba(X)
    magnitude = np.abs(np.where(np.isfinite(joint), joint, 0)).max(axis=1, keepdims=True)
    tolerance = TOLERANCE[actual.dtype] * np.maximum(magnitude, 1)
    assert_within(actual, joint, tolerance, "joint")

    log_proba = log_softmax(joint, axis=1)
    assert_within(model.predict_log_proba(X), log_proba, tolerance, "log-probability")

    proba, expected = model.predict_proba(X), np.exp(log_proba)
    underflow = 1e3 * float(np.finfo(proba.dtype).tiny)
    with np.errstate(over="ignore"):
        upper_bound = np.minimum(np.exp(log_proba + tolerance), 1 + tolerance)
    assert_within(proba, expected, upper_bound - expected + underflow, "probability")
    assert_distribution(proba)

    labels = model.predict(X)
    assert labels.dtype == model.classes_.dtype
    assert np.isin(labels, model.classes_).all()
    chosen = joint[np.arange(len(joint)), np.searchsorted(model.classes_, labels)]
    assert_within(chosen, joint.max(axis=1), tolerance[:, 0], "the chosen class's joint")


def assert_same_model(family, model, reference, X):
    assert_same_attributes(family, model, reference)
    assert_scores(model, X, reference.predict_joint_log_proba(X))


def snapshot_state(family, model, X):
    """Return a model's public state in a form that compares bit for bit."""
    arrays = [table for name in family.attributes for table in list_attribute_arrays(model, name)]
    return (
        model.classes_.tolist(),
        model.n_features_in_,
        list(getattr(model, "feature_names_in_", [])),
        [array.tobytes() for array in arrays],
        model.predict_joint_log_proba(X).tobytes(),
    )
