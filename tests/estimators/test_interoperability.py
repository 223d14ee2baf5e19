"""Subclasses and third-party tools that were written for scikit-learn's classes."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import naive_bayes
from sklearn.model_selection import GridSearchCV
from sklearn.utils import get_tags

import fastnb
from tests.estimators.test_assignment import X, assert_same_predictions, each_name, fit_pair, y


@each_name
def test_each_drop_in_is_a_virtual_subclass(name):
    model = getattr(fastnb.naive_bayes, name)()
    assert type(model) is getattr(fastnb, name)
    matches = [n for n in naive_bayes.__all__ if isinstance(model, getattr(naive_bayes, n))]
    assert matches == [name]
    assert not get_tags(model).array_api_support


@pytest.mark.parametrize(
    ("name", "params"),
    [*((name, {}) for name in fastnb.naive_bayes.__all__), ("BernoulliNB", {"binarize": 1.5})],
)
def test_scoring_hooks_are_honoured(name, params):
    def fit_subclass(module):
        class Tempering:
            def _joint_log_likelihood(self, X):
                return super()._joint_log_likelihood(X) / 4 + [0, 0.3, 0]

        class Subclass(Tempering, getattr(module, name)):
            def _check_X(self, X):
                return super()._check_X(X[:, ::-1])

        return Subclass(**params).fit(X, y)

    model, expected = fit_subclass(fastnb), fit_subclass(naive_bayes)
    assert_same_predictions(model, expected)
    assert_allclose(model.predict_joint_log_proba(X), expected.predict_joint_log_proba(X))
    assert model.score(X, y) == expected.score(X, y)
    if name != "GaussianNB" and name != "CategoricalNB":
        assert_allclose(model.predict_proba(sp.csr_array(X)), expected.predict_proba(X))
    for method in (model.compile, model.to_sklearn, lambda: model.explain(X)):
        with pytest.raises(TypeError, match="cannot run the methods that Subclass overrides"):
            method()


@pytest.mark.parametrize("hook", ["_count", "_update_feature_log_prob", "_update_class_log_prior"])
def test_fitting_hooks_are_rejected_when_the_class_is_defined(hook):
    with pytest.raises(TypeError, match=f"Subclass overrides {hook}"):
        type("Subclass", (fastnb.MultinomialNB,), {hook: lambda *_: None})


class ThresholdNB(fastnb.GaussianNB):
    def __init__(self, priors=None, var_smoothing=1e-9, threshold=0.05):
        self.priors, self.var_smoothing, self.threshold = priors, var_smoothing, threshold

    def predict(self, X):
        return np.where(self.predict_proba(X)[:, 2] > self.threshold, 2, 0)


def test_score_and_search_use_the_predict_of_a_subclass_without_n_jobs():
    model = pickle.loads(pickle.dumps(ThresholdNB().fit(X, y)))
    assert model.score(X, y) == np.mean(model.predict(X) == y)
    grid = {"threshold": [0.05, 0.5]}
    searches = [cls(model, grid).fit(X, y) for cls in (fastnb.NaiveBayesCV, GridSearchCV)]
    assert_allclose(*(search.cv_results_["mean_test_score"] for search in searches))


def test_shap_gives_the_values_of_scikit_learn():
    shap = pytest.importorskip("shap")
    frame = pd.DataFrame(X, columns=list("abcd"))
    models = [module.GaussianNB().fit(frame, y) for module in (fastnb, naive_bayes)]
    explainers = [shap.KernelExplainer(model.predict_proba, frame[:9]) for model in models]
    values = [explainer.shap_values(frame[:2], silent=True) for explainer in explainers]
    assert_allclose(*values, atol=1e-9)
    assert_array_equal(models[0].feature_names_in_, frame.columns)


@pytest.mark.parametrize("name", [*fastnb.naive_bayes.__all__, "MixedNB"])
def test_skops_needs_to_trust_only_the_estimator(name):
    skops = pytest.importorskip("skops.io")
    model = getattr(fastnb, name)().fit(X, y)
    model.classes_ = ["c", "b", "a"]
    assert_same_predictions(skops.loads(skops.dumps(model), trusted=[type(model)]), model)


@each_name
def test_joint_log_likelihood_can_be_called(name):
    model, expected = fit_pair(name)
    assert_allclose(model._joint_log_likelihood(X), expected.predict_joint_log_proba(X))
