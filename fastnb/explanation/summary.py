"""`Summary`: the priors, each feature's table, and the features that favour each class."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from fastnb.explanation.features import (
    FeatureMetadata,
    FeatureReportMixin,
    format_name,
    get_feature_metadata,
)
from fastnb.explanation.formatting import format_number, format_value
from fastnb.explanation.report import Report, TextTable, check_limit, format_label
from fastnb.explanation.strength import compute_strengths, describe_top_value
from fastnb.explanation.tables import FeatureTable, build_feature_table
from fastnb.explanation.tokens import get_matrix_model
from fastnb.inputs.columns import DATES, DURATIONS
from fastnb.likelihoods.smoothing import SmoothedSums
from fastnb.model.model import Model
from fastnb.model.spec import BLOCK

_TOP_FEATURE_COUNT = 5


class TopFeature(NamedTuple):
    """A feature that favours a class, the value at which it does, and how strongly."""

    name: Any
    value: str
    strength: float


def _find_top_indices(scores: np.ndarray, count: int | None) -> np.ndarray:
    """Return the indices of the `count` highest scores, in descending order."""
    indices = np.arange(len(scores))
    if count is not None and count < len(scores):
        indices = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    return indices[np.argsort(-scores[indices], kind="stable")[:count]]


class Summary(FeatureReportMixin):
    """What a model has learned. Print it, or show it in a notebook.

    Attributes
    ----------
    classes, class_count, priors : ndarray of shape (n_classes,)
    features : sequence of length n_features
        The model's column names, or their indices.
    strengths : ndarray of shape (n_classes, n_features)
        The evidence, in nats, that each feature gives for a class on an average row of it. For
        multinomial counts it is for one event. For `ComplementNB` it is the feature's weight in
        the class minus its lowest weight.
    """

    def __init__(
        self,
        classes: np.ndarray,
        class_count: np.ndarray,
        priors: np.ndarray,
        features: FeatureMetadata,
        sums: Mapping[str, Any],
    ) -> None:
        self._sums = sums
        self.classes, self.class_count, self.priors = classes, class_count, priors
        self._features, self._weights = features, priors / (priors.sum() or 1)
        if not features.probabilistic:  # ComplementNB ignores priors, so weight by class counts
            self._weights = class_count / class_count.sum() if class_count.any() else self._weights

    @cached_property
    def strengths(self) -> np.ndarray:
        return compute_strengths(self._features, self._weights)

    def table(self, feature: Any, max_levels: int | None = None) -> FeatureTable:
        """One feature's parameters in each class.

        Parameters
        ----------
        feature : name or index
        max_levels : int, optional
            Keep only this many of the most common levels or bins, and sum the others in one row.

        Returns
        -------
        FeatureTable
        """
        check_limit("max_levels", max_levels)
        column = self._features.find_column(feature)
        return build_feature_table(self._features, self._sums, column, self._weights, max_levels)

    def tables(
        self, max_features: int | None = None, max_levels: int | None = None
    ) -> list[FeatureTable]:
        """The tables of the features that the model uses, in the order of the columns.

        Parameters
        ----------
        max_features : int, optional
            Keep only this many, the most informative ones.
        max_levels : int, optional
            As in `table`.

        Returns
        -------
        list of FeatureTable
        """
        check_limit("max_levels", max_levels)
        columns = self._select_columns(max_features)
        return [
            build_feature_table(self._features, self._sums, j, self._weights, max_levels)
            for j in columns
        ]

    def _select_columns(self, max_features: int | None) -> list[int]:
        check_limit("max_features", max_features)
        used = self._features.used
        if max_features is not None and len(used) > max_features:
            used = np.sort(
                used[_find_top_indices((self._weights @ self.strengths)[used], max_features)]
            )
        return used.tolist()

    def _list_top_features(self, c: int, count: int | None) -> list[TopFeature]:
        features, scores = self._features, self.strengths[c]
        describe = partial(describe_top_value, features, class_index=c, priors=self._weights)
        columns = [j for j in _find_top_indices(scores, count).tolist() if scores[j] > 0]
        return [TopFeature(features.names[j], describe(j), scores[j].item()) for j in columns]

    def top_features(self, count: int | None = 10) -> dict[Any, list[TopFeature]]:
        """The features that most favour each class, strongest first.

        Parameters
        ----------
        count : int or None, default=10

        Returns
        -------
        dict
            From each class to a list of (name, value, strength). The value is the level, bin or
            mean that favours the class, as text; it is empty for words.
        """
        check_limit("count", count)
        return {
            name: self._list_top_features(c, count) for c, name in enumerate(self.classes.tolist())
        }

    def _build_tables(
        self, columns: list[int], shown: np.ndarray, max_levels: int | None
    ) -> list[TextTable]:
        """Build a table for each feature; features with one parameter per class share one."""
        headers = [format_label(name) for name in self.classes[shown]]
        tables: dict[Any, list[list[str]]] = {}
        for j in columns:
            table = build_feature_table(self._features, self._sums, j, self._weights, max_levels)
            parameters, name = self._features.get_parameters(j), format_name(table.name)
            values = table.values[:, shown].tolist()
            cells = [list(map(format_number, line)) for line in values]
            if table.counts is not None:
                cells = [
                    [f"{cell} ({format_number(n)})" for cell, n in zip(line, counts, strict=True)]
                    for line, counts in zip(cells, table.counts[:, shown].tolist(), strict=True)
                ]
            if len(parameters) == 1:
                header = [f"{table.rows[0]} ({table.likelihood})", *headers]
                tables.setdefault(table.likelihood, [header]).append([name, *cells[0]])
                continue
            if list(parameters) == ["mean", "sd"] and table.kind in (DATES, DURATIONS):
                cells = [
                    [format_value(value, kind, 4) for value in line]
                    for line, kind in zip(values, (table.kind, DURATIONS), strict=True)
                ]
            tables[j] = [[f"{name} ({table.likelihood})", *headers]]
            tables[j] += [
                [format_label(row), *line] for row, line in zip(table.rows, cells, strict=True)
            ]
        return [TextTable(rows) for rows in tables.values()]

    def report(
        self,
        *,
        max_features: int | None = 25,
        max_levels: int | None = 20,
        max_classes: int | None = 20,
    ) -> Report:
        """Build the tables that printing shows. None disables a limit.

        Parameters
        ----------
        max_features : int or None, default=25
            Of more features, the most informative ones are shown.
        max_levels : int or None, default=20
        max_classes : int or None, default=20
            Of more levels or classes, the most common are shown.

        Returns
        -------
        Report
        """
        check_limit("max_levels", max_levels)
        check_limit("max_classes", max_classes)
        features, columns = self._features, self._select_columns(max_features)
        shown = np.sort(_find_top_indices(self._weights, max_classes))
        priors, top = [["class", "rows", "prior"]], [["class", "favoured by", "value", "strength"]]
        for c in shown:
            name = format_label(self.classes[c])
            priors.append(
                [name, format_number(self.class_count[c], 6), format_number(self.priors[c])]
            )
            for i, (feature, value, strength) in enumerate(
                self._list_top_features(c, _TOP_FEATURE_COUNT)
            ):
                top.append(
                    ["" if i else name, format_name(feature), value, format_number(strength, 3)]
                )
        if not any(row[2] for row in top[1:]):
            top = [[*row[:2], row[3]] for row in top]
        notes = features.list_notes()
        if pairs := features.list_pairs():
            suffix = f"; {len(pairs) - 10:,} more" if len(pairs) > 10 else ""
            notes.append(f"These pairs add to the scores too: {'; '.join(pairs[:10])}{suffix}.")
        if not features.probabilistic:
            notes.append(f"{features.estimator_name} does not use the prior.")
        if len(columns) < (n_used := len(features.used)):
            notes.append(f"Shown: the {len(columns)} most informative of {n_used:,} features.")
        if len(shown) < len(self.classes):
            notes.append(f"Shown: the {len(shown)} most common of {len(self.classes):,} classes.")
        blocks: list[str | TextTable] = [
            TextTable(priors),
            *self._build_tables(columns, shown, max_levels),
        ]
        if len(top) > 1:
            blocks.append(TextTable(top, text_columns=len(top[0]) - 1))
        return Report(blocks + ["\n".join(notes)] * bool(notes))


def _collect_sums(model: Model) -> dict[str, Any]:
    """Return the counts of events and tokens that the model's terms follow from, by likelihood."""
    blocks, sums = model.spec.prepare_export(model.weighted_statistics).blocks, {}
    for likelihood, *_ in () if "feature_log_prob_" in model.overrides else model.scorer.blocks:
        if isinstance(likelihood, SmoothedSums) or likelihood.input_type == "text":
            sums[likelihood.name] = (blocks.get(BLOCK) or blocks[f"{likelihood.name}.0"]).statistics
    return sums


def summarize(model: Model) -> Summary:
    """Build the summary of `model`."""
    counts = model.statistics.class_counts
    priors = np.array(model.compute_prior())
    described = get_matrix_model(model) or model
    features = get_feature_metadata(described)
    return Summary(model.classes.copy(), counts.copy(), priors, features, _collect_sums(described))
