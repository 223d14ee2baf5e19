"""The drop-ins in scikit-learn's estimator checks and meta-estimators."""

import joblib
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_blobs
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.assertions import assert_same_attributes, assert_same_model
from tests.cases import FAMILIES, GAUSSIAN, make_string_labels, to_pandas_frame


@pytest.mark.filterwarnings("ignore:.*MixedNB")
@parametrize_with_checks([family.make_fastnb() for family in FAMILIES])
def test_estimator_checks(estimator, check, monkeypatch):
    is_class_weight_check = check.func.__name__ == "check_class_weight_classifiers"
    if is_class_weight_check and sklearn.utils.get_tags(estimator).input_tags.positive_only:
        # This check alone ignores the tag, and would pass negative counts.
        def make_count_blobs(**options):
            X, y = make_blobs(**options)
            return (X - X.min()).round(), y

        monkeypatch.setattr("sklearn.utils.estimator_checks.make_blobs", make_count_blobs)
    check(estimator)


def test_a_clone_has_the_parameters_and_no_fit(family):
    model = family.make_fastnb(n_jobs=1).fit(*family.draw_data())
    cloned = clone(model)
    assert cloned.get_params() == model.get_params()
    assert not hasattr(cloned, "classes_")
    assert repr(cloned) == f"{family.name}(n_jobs=1)"


def test_a_fitted_model_has_a_notebook_display(family):
    assert family.name in family.make_fastnb().fit(*family.draw_data())._repr_html_()


@pytest.mark.parametrize(
    "wrap",
    [
        pytest.param(lambda m: make_pipeline(FunctionTransformer(np.abs), m), id="Pipeline"),
        pytest.param(lambda m: CalibratedClassifierCV(m, cv=3), id="Calibrated"),
        pytest.param(OneVsRestClassifier, id="OneVsRest"),
        pytest.param(lambda m: AdaBoostClassifier(m, n_estimators=3), id="AdaBoost"),
        pytest.param(lambda m: BaggingClassifier(m, 3, random_state=0), id="Bagging"),
    ],
)
def test_meta_estimators_give_sklearns_probabilities(family, wrap):
    X, y = family.draw_data(600)
    X, y = to_pandas_frame(X), make_string_labels(y)
    ours, theirs = (wrap(make()).fit(X, y) for make in (family.make_fastnb, family.make_sklearn))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


def test_grid_search_gives_sklearns_scores(family):
    X, y = family.draw_data(600)
    grid = {"var_smoothing" if family is GAUSSIAN else "alpha": [0.01, 1, 100]}
    ours, theirs = (
        GridSearchCV(make(), grid, scoring="neg_log_loss", cv=3, error_score="raise").fit(X, y)
        for make in (family.make_fastnb, family.make_sklearn)
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert_same_model(family, ours.best_estimator_, theirs.best_estimator_, X)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_cross_validation_in_joblibs_workers(backend):
    X, y = GAUSSIAN.draw_data(20_000, 20)
    with joblib.parallel_config(backend=backend):
        ours = cross_val_predict(
            GAUSSIAN.make_fastnb(), X, y, cv=3, method="predict_proba", n_jobs=2
        )
    theirs = cross_val_predict(GAUSSIAN.make_sklearn(), X, y, cv=3, method="predict_proba")
    assert_allclose(ours, theirs, atol=1e-8)


def test_metadata_routing_routes_sample_weight(family):
    X, y = family.draw_data()
    weights = np.linspace(0.1, 3, len(y))
    with sklearn.config_context(enable_metadata_routing=True):
        model = (
            family.make_fastnb()
            .set_fit_request(sample_weight="importance")
            .set_partial_fit_request(sample_weight=True, classes=True)
            .set_score_request(sample_weight=False)
        )
        search = GridSearchCV(model, {}, cv=2, error_score="raise").fit(X, y, importance=weights)
        pipeline = make_pipeline(model).fit(X, y, importance=weights)
    for fitted in (search.best_estimator_, pipeline[-1]):
        assert_same_attributes(family, fitted, family.make_naive().fit(X, y, weights))


def test_a_model_loaded_as_a_memory_map_supports_predict_and_partial_fit(family, tmp_path):
    X, y = family.draw_data()
    joblib.dump(family.make_fastnb().fit(X[:30], y[:30]), tmp_path / "model")
    model = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_same_model(family, model, family.make_naive().fit(X[:30], y[:30]), X)
    assert_same_model(family, model.partial_fit(X[30:], y[30:]), family.make_naive().fit(X, y), X)
