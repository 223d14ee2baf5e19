import datetime as dt

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from fastnb import MixedNB
from fastnb.plot import FeatureDistributionDisplay, WaterfallDisplay

NOT_MATH = r"_$\oops{$"  # as mathematics, this would fail to draw


@pytest.fixture(autouse=True)
def close_figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def table():
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    X = {
        "size": rng.normal(y),
        NOT_MATH: np.where(rng.random(40) < 0.3 + 0.4 * y, NOT_MATH, "b"),
        "visits": rng.poisson(1 + 3 * y),
        "day": [dt.date(2024, 1 + c, 1 + i % 28) for i, c in enumerate(y)],
    }
    model = MixedNB({"visits": "poisson"}, numeric="gaussian")
    return model.fit(X, np.array([NOT_MATH, "z"])[y]), X, y


def test_the_waterfall_runs_from_zero_to_the_log_odds(family):
    X, y = family.draw_data(n_features=8)
    model, (_, ax) = family.make_fastnb().fit(X, y), plt.subplots()
    display = WaterfallDisplay.from_estimator(
        model, X, row=3, max_features=2, feature_names=list("abcdefgh"), ax=ax
    )
    *steps, total = display.bars_
    ends = [bar.get_x() + bar.get_width() for bar in steps]
    runner_up, winner = np.sort(model.predict_joint_log_proba(X)[3])[-2:]
    assert_allclose([bar.get_x() for bar in steps], [0, *ends[:-1]])
    assert_allclose([ends[-1], total.get_width()], winner - runner_up)
    names = [name.get_text() for name in ax.get_yticklabels()]
    assert names[-2:] == ["6 other features", "total"]
    assert names[-3][0] in "abcdefgh"
    assert display.ax_ is ax and display.figure_ is ax.figure


def test_infinite_evidence_is_drawn_and_marked():
    model = MixedNB(alpha=0).fit([["a", "x"], ["b", "y"]], [0, 1])
    for row, total in [(["a", "x"], "+∞"), (["a", "y"], "undefined")]:
        display = WaterfallDisplay.from_estimator(model, [row])
        assert np.isfinite([bar.get_width() for bar in display.bars_]).all()
        assert display.bars_[1].get_hatch()
        assert display.ax_.texts[-1].get_text() == total


def test_the_distributions_are_those_of_the_data(table):
    model, X, y = table
    display = FeatureDistributionDisplay.from_estimator(model)
    size, levels, visits, day = display.axes_
    x_values, density = size.lines[1].get_data()
    assert_allclose(
        density, stats.norm.pdf(x_values, *stats.norm.fit(X["size"][y == 1])), rtol=1e-6
    )
    counts = np.array([np.sum(X[NOT_MATH][y == 0] == level) for level in (NOT_MATH, "b")])
    assert_allclose([bar.get_height() for bar in levels.containers[0]], (counts + 1) / 22)
    x_values, mass = visits.lines[0].get_data()
    assert_allclose(mass, stats.poisson.pmf(x_values, (X["visits"][y == 0].sum() + 1) / 20))
    x_values, density = day.lines[1].get_data()
    assert str(x_values[density.argmax()]).startswith("2024-02")
    assert [entry.get_text() for entry in display.legend_.get_texts()] == [NOT_MATH, "z"]
    display.figure_.canvas.draw()
    WaterfallDisplay.from_estimator(model, X).figure_.canvas.draw()


def test_distributions_are_drawn_on_the_given_axes(family):
    model = family.make_fastnb().fit(*family.draw_data())
    figure, axes = plt.subplots(1, 2)
    display = FeatureDistributionDisplay.from_estimator(model, [4, 0], ax=axes)
    assert [ax.get_title() for ax in axes] == ["x4", "x0"]
    assert len(display.plot(ax=axes[0]).axes_) == 2
    assert display.figure_ is figure and len(figure.axes) == 4
    with pytest.raises(ValueError, match="5 features to draw, but only 2 axes"):
        FeatureDistributionDisplay.from_estimator(model, ax=axes)
