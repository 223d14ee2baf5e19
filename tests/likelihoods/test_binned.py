"""So many bins that values are placed by bisection, and so many columns that they are grouped."""

import numpy as np
import pytest

from fastnb import MixedNB


@pytest.mark.kernels
@pytest.mark.parametrize("n_bins", [2, 3, 50, 97, 300])
def test_every_value_finds_its_bin(n_bins):
    values = np.repeat(np.arange(n_bins, dtype=float), 60)
    labels = (values % 40).astype(int) if n_bins > 3 else values.astype(int)
    model = MixedNB(numeric="binned").fit(values[:, None], labels)
    probes = np.r_[np.arange(-4, 4 * n_bins) / 4, np.nan][:, None]
    # The explanation finds its bins in NumPy, by other code.
    expected = model.explain(probes).contributions[:, 0] + np.log(model.class_prior_)
    assert model._model.scorer.blocks[0].term.sizes[0] > n_bins // 2
    np.testing.assert_allclose(model.predict_joint_log_proba(probes), expected, 1e-12)
    one_by_one = [model.predict_joint_log_proba(row[None])[0] for row in probes]
    np.testing.assert_allclose(one_by_one, expected, 1e-12)


@pytest.mark.kernels
@pytest.mark.parametrize("numeric", ["binned", "auto"])
def test_a_column_is_binned_as_it_would_be_alone(numeric):
    rng = np.random.default_rng(0)
    y = rng.integers(6, size=1500)
    X = rng.normal(y[:, None] * rng.random(24), size=(1500, 24))
    X[:, ::3] = np.exp(2 * X[:, ::3])
    X[:, 1::5], X[:, 4], X[:, 7], X[y == 2, 9] = X[:, 1::5].round(), 3.0, np.nan, np.nan
    model = MixedNB(numeric=numeric).fit(X, y)
    contributions = model.explain(X).contributions
    for j in range(24):
        alone = MixedNB(numeric=numeric).fit(X[:, [j]], y)
        assert model.likelihoods_[j] == alone.likelihoods_[0]
        expected = alone.explain(X[:, [j]]).contributions[:, 0]
        np.testing.assert_allclose(contributions[:, j], expected, 1e-9, 1e-12)
