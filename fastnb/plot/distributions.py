"""Plot each feature's fitted distribution in each class."""

from collections.abc import Sequence
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.dates import ConciseDateFormatter
from matplotlib.patches import Patch

from fastnb.explanation import FeatureTable
from fastnb.explanation.features import format_name
from fastnb.explanation.report import check_limit, format_label
from fastnb.inputs.columns import DATES, DURATIONS
from fastnb.likelihoods import LIKELIHOODS
from fastnb.plot.text import get_text_properties

_Y_LABELS = {"complement": "weight", "weighted": "score"}
_MAX_FEATURES = 12
_MAX_TICK_LENGTH = 24
_SD_RANGE = 3.5  # standard deviations
_POINT_COUNT = 101  # per class, so that a narrow curve is as smooth as a wide one
_MAX_PEAK_RATIO = 20  # higher peaks are clipped, so that they do not flatten the other curves


def _sample_points(distribution: Any, margin: float) -> np.ndarray:
    deviations = np.linspace(-_SD_RANGE, _SD_RANGE, _POINT_COUNT)[:, None]
    points = distribution.mean() + (distribution.std() + margin) * deviations
    return np.unique(np.clip(points, *distribution.support()))


def _draw_density(ax: Any, table: FeatureTable, colors: Sequence[Any], distribution: Any) -> None:
    points = _sample_points(distribution, 0)
    x = (points * 1e6).astype("datetime64[us]") if table.kind == DATES else points
    densities = distribution.pdf(points[:, None]).T
    for density, color in zip(densities, colors, strict=True):
        ax.plot(x, density, color=color)
        ax.fill_between(x, density, color=color, alpha=0.15, linewidth=0)
    peaks = densities.max(axis=1)
    max_peak = _MAX_PEAK_RATIO * np.quantile(peaks, 0.25, method="lower")
    ax.set_ylim(0, 1.05 * peaks[peaks <= max_peak].max())
    ax.set(ylabel="density", xlabel="seconds" * (table.kind == DURATIONS))
    if table.kind == DATES:
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))


def _draw_mass(ax: Any, colors: Sequence[Any], distribution: Any) -> None:
    counts = np.unique(_sample_points(distribution, 0.5).round())
    for proba, color in zip(distribution.pmf(counts[:, None]).T, colors, strict=True):
        ax.plot(counts, proba, ".-", color=color)
    ax.set(ylabel="probability", ylim=(0, None))
    ax.locator_params(axis="x", integer=True)


def _draw_bars(ax: Any, table: FeatureTable, colors: Sequence[Any]) -> None:
    positions, width = np.arange(len(table.rows)), 0.8 / len(colors)
    for c, color in enumerate(colors):
        ax.bar(positions - 0.4 + (c + 0.5) * width, table.values[:, c], width, color=color)
    names, text = [format_label(row, _MAX_TICK_LENGTH) for row in table.rows], get_text_properties()
    if len(names) * max(map(len, names)) > 30:
        text |= {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(positions, names, fontsize="x-small" if len(names) > 5 else "small", **text)
    ax.set_ylabel(_Y_LABELS.get(table.likelihood, "probability"))


def _draw_feature(ax: Any, table: FeatureTable, colors: Sequence[Any]) -> None:
    likelihood, distribution = LIKELIHOODS.get(table.likelihood), None
    if likelihood is not None:
        parameters = dict(zip(table.rows, table.values, strict=True))
        distribution = likelihood.build_distribution(parameters)
    if distribution is None:
        _draw_bars(ax, table, colors)
    elif hasattr(distribution, "pmf"):
        _draw_mass(ax, colors, distribution)
    else:
        _draw_density(ax, table, colors, distribution)


def _choose_colors(count: int) -> list[Any]:
    cycle = plt.rcParams["axes.prop_cycle"].by_key().get("color", [])
    return cycle[:count] if count <= len(cycle) else [*plt.get_cmap("turbo", count)(range(count))]


class FeatureDistributionDisplay:
    """The fitted distribution of some features in each class, one panel a feature.

    Make one with `from_estimator`.

    Parameters
    ----------
    tables : list of FeatureTable
        From `Summary.table`.
    classes : array-like of shape (n_classes,)

    Attributes
    ----------
    axes_ : ndarray of matplotlib Axes, of shape (n_tables,)
    figure_ : matplotlib Figure
    legend_ : matplotlib Legend
    """

    def __init__(self, tables: Sequence[FeatureTable], classes: Sequence[Any]) -> None:
        self.tables, self.classes = tables, classes

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        features: Sequence[Any] | None = None,
        *,
        feature_names: Sequence[Any] | None = None,
        max_levels: int | None = 8,
        n_cols: int = 3,
        ax: Any = None,
    ) -> Self:
        """Draw a fitted model's distributions.

        Parameters
        ----------
        estimator : fitted fastnb estimator
        features : list of names or indices, optional
            By default, the 12 most informative.
        feature_names : sequence of length n_features, optional
        max_levels : int or None, default=8
            Of more levels or bins, the most common are drawn, and the rest as one.
        n_cols : int, default=3
        ax : matplotlib Axes or array-like of them, optional
            See `plot`.

        Returns
        -------
        FeatureDistributionDisplay
        """
        summary = estimator.summary()
        if feature_names is not None:
            summary = summary.with_names(feature_names)
        if features is None:
            tables = summary.tables(_MAX_FEATURES, max_levels)
        else:
            selected = [features] if np.isscalar(features) else features
            tables = [summary.table(feature, max_levels) for feature in selected]
        return cls(tables, summary.classes).plot(ax=ax, n_cols=n_cols)

    def _create_axes(self, ax: Any, n_cols: int) -> list[Any]:
        count = len(self.tables)
        if ax is not None and np.size(ax) >= count:
            return np.ravel(ax).tolist()[:count]
        if np.size(ax) != 1:
            raise ValueError(f"There are {count} features to draw, but only {np.size(ax)} axes.")
        n_cols = min(n_cols, count)
        n_rows = -(-count // n_cols)
        if ax is None:
            size = 3.2 * n_cols + 1.2, 2.7 * n_rows
            figure = plt.figure(figsize=size, layout="constrained")
            grid = figure.add_gridspec(n_rows, n_cols)
        else:
            bounds = np.ravel(ax)[0]
            bounds.set_axis_off()
            figure, grid = bounds.figure, bounds.get_subplotspec().subgridspec(n_rows, n_cols)
        return [figure.add_subplot(grid[i]) for i in range(count)]

    def plot(self, ax: Any = None, *, n_cols: int = 3) -> Self:
        """Draw the panels.

        Parameters
        ----------
        ax : matplotlib Axes or array-like of them, optional
            One for each feature, or one whose space is divided. By default, a new figure.
        n_cols : int, default=3

        Returns
        -------
        self
        """
        check_limit("n_cols", n_cols)
        if not self.tables:
            raise ValueError("There are no features to draw.")
        panels = self._create_axes(ax, n_cols)
        colors, text = _choose_colors(len(self.classes)), get_text_properties()
        for panel, table in zip(panels, self.tables, strict=True):
            _draw_feature(panel, table, colors)
            panel.set_title(format_name(table.name), fontsize="medium", **text)
            panel.spines[["top", "right"]].set_visible(False)
        self.axes_, self.figure_ = np.array(panels, object), panels[0].figure
        handles = [Patch(color=color) for color in colors]
        parent, loc = (self.figure_, "outside right upper") if ax is None else (panels[0], "best")
        # Set the labels afterwards, because a legend drops those that start with an underscore.
        self.legend_ = parent.legend(handles, ["class"] * len(handles), loc=loc, frameon=False)
        for entry, name in zip(self.legend_.get_texts(), self.classes, strict=True):
            entry.set(text=format_label(name), **text)
        return self
