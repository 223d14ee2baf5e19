"""A waterfall of one prediction's evidence."""

from collections.abc import Sequence
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
import wcwidth

from fastnb.explanation import Evidence
from fastnb.explanation.formatting import format_exp
from fastnb.plot.text import get_text_properties

_POSITIVE_COLOR, _NEGATIVE_COLOR, _TOTAL_COLOR = "#0072b2", "#d55e00", "#555555"
_BAR_LABEL = {
    "xytext": (4, 0),
    "textcoords": "offset points",
    "va": "center",
    "fontsize": "small",
    "bbox": {"facecolor": "white", "edgecolor": "none", "pad": 1},  # covers the line at zero
}


def _clip_infinities(log_odds: np.ndarray) -> np.ndarray:
    """Replace infinite values by a bar length that exceeds the sum of the finite ones."""
    limit = 1.25 * max(np.abs(log_odds[np.isfinite(log_odds)]).sum(), 1.0)
    return np.nan_to_num(log_odds, posinf=limit, neginf=-limit)


def _format_log_odds(value: float) -> str:
    if np.isnan(value):
        return "undefined"
    return f"{value:+.2f}" if abs(value) < 1e5 else f"{value:+.2e}".replace("inf", "∞")


class WaterfallDisplay:
    """How one row's features move the log-odds of one class against another.

    Make one with `from_estimator`.

    Parameters
    ----------
    evidence : Evidence
        From `Explanation.evidence`.

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    bars_ : matplotlib BarContainer
        One bar for each step, then the total. Infinite ones are hatched, and not to scale.
    """

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        row: int = 0,
        max_features: int | None = 10,
        favoured: Any = None,
        rival: Any = None,
        feature_names: Sequence[Any] | None = None,
        ax: Any = None,
        **bar_kw: Any,
    ) -> Self:
        """Explain a row and draw it.

        Parameters
        ----------
        estimator : fitted fastnb estimator
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            All of it is explained, so pass few rows.
        row : int, default=0
        max_features : int or None, default=10
            The features after these share one bar.
        favoured, rival : label, optional
            By default, the predicted class and the most probable other one.
        feature_names : sequence of length n_features, optional
        ax : matplotlib Axes, optional
        **bar_kw
            For `matplotlib.axes.Axes.barh`.

        Returns
        -------
        WaterfallDisplay
        """
        explanation = estimator.explain(X)
        if feature_names is not None:
            explanation = explanation.with_names(feature_names)
        evidence = explanation.evidence(
            row, max_features=max_features, favoured=favoured, rival=rival
        )
        return cls(evidence).plot(ax=ax, **bar_kw)

    def plot(self, ax: Any = None, **bar_kw: Any) -> Self:
        """Draw the waterfall.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            By default, those of a new figure.
        **bar_kw
            For `matplotlib.axes.Axes.barh`.

        Returns
        -------
        self
        """
        evidence, steps, text = self.evidence, self.evidence.steps, get_text_properties()
        if evidence.favoured == evidence.rival:
            raise ValueError("A waterfall needs two different classes to compare.")
        names = [f"{step.name} = {step.value}" if step.value else step.name for step in steps]
        favoured, rival = evidence.pair()
        proba = map(format_exp, evidence.log_proba[[evidence.favoured, evidence.rival]])
        heading = "P({0}) = {2},  P({1}) = {3}".format(favoured, rival, *proba)
        if ax is None:
            width = max(55, wcwidth.width(heading) + 10) + max([5, *map(wcwidth.width, names)])
            size = 0.085 * width, 1.4 + 0.27 * len(steps)
            _, ax = plt.subplots(figsize=size, layout="constrained")
        log_odds = np.array([*(step.evidence for step in steps), evidence.total])
        lengths = _clip_infinities(log_odds[:-1])
        ends = lengths.cumsum()
        starts = np.append(ends - lengths, 0.0)
        lengths = np.append(lengths, 0.0 if np.isnan(log_odds[-1]) else lengths.sum())
        positions = np.arange(len(log_odds))
        colors = [*np.where(lengths[:-1] < 0, _NEGATIVE_COLOR, _POSITIVE_COLOR), _TOTAL_COLOR]

        self.bars_ = ax.barh(
            positions, lengths, left=starts, **{"height": 0.66, "color": colors, **bar_kw}
        )
        ax.vlines(ends, positions[:-1], positions[1:], color="0.6", linewidth=0.8, zorder=0)
        ax.axvline(0, color="0.3", linewidth=0.8, zorder=0)
        for bar, y, value, right in zip(
            self.bars_, positions, log_odds, starts + np.maximum(lengths, 0), strict=True
        ):
            if np.isinf(value):
                bar.set(hatch="//", edgecolor="white")
            ax.annotate(_format_log_odds(value), (right, y), **_BAR_LABEL)

        ax.set_yticks(positions, [*names, "total"], **text)
        low, high = ends.min(initial=0), ends.max(initial=0)
        span = high - low or 1.0
        ax.set(xlim=(low - 0.04 * span, high + 0.16 * span), ylim=(len(log_odds) - 0.4, -0.6))
        ax.set_title(heading, fontsize="medium", **text)
        ax.set_xlabel(f"log-odds of {favoured} against {rival}", **text)
        ax.spines[["top", "right", "left"]].set_visible(False)
        ax.tick_params(axis="y", length=0)
        self.ax_, self.figure_ = ax, ax.figure
        return self
