"""Run each estimator from an installed wheel, and check that it used the wheel's code.

python .ci/check_install.py TARGET
"""

import io
import sys

import numpy as np
from sklearn import datasets, naive_bayes

import fastnb
from fastnb.kernels.object_files import PRECOMPILED_DIRECTORY, read_object
from fastnb.kernels.registry import list_variants
from fastnb.runtime import cpu

assert "site-packages" in fastnb.__file__, fastnb.__file__
assert sys.argv[1] == cpu.NAME, cpu.NAME
assert all(read_object(PRECOMPILED_DIRECTORY, variant) for variant in list_variants())

X, y = datasets.load_digits(return_X_y=True)
for name in ("GaussianNB", "MultinomialNB", "ComplementNB", "BernoulliNB", "CategoricalNB"):
    expected = getattr(naive_bayes, name)().fit(X, y).predict_proba(X)
    actual = getattr(fastnb, name)().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(actual, expected, atol=1e-6)

texts = [" ".join(f"pixel{index}" for index in row.nonzero()[0]) for row in X > 7]
for model, rows in ((fastnb.MixedNB(), X), (fastnb.WeightedNB(), X), (fastnb.TextNB(), texts)):
    fastnb.save(model.fit(rows, y), file := io.BytesIO())
    predictor = fastnb.Predictor.load(io.BytesIO(file.getvalue()))
    assert np.mean(predictor.predict(rows) == y) > 0.85

assert "numba" not in sys.modules
print(f"The wheel works at {cpu.NAME}")
