"""`Explanation`: the contributions of some rows, with indexing and reports."""

import operator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastnb.explanation.evidence import Evidence, Step, build_evidence_table, compute_log_ratio
from fastnb.explanation.features import FeatureMetadata, FeatureReportMixin, format_unseen
from fastnb.explanation.formatting import format_exp
from fastnb.explanation.report import Report, TextTable, check_limit
from fastnb.explanation.sparse import SparseContributions
from fastnb.explanation.tokens import TextColumnValues
from fastnb.inputs.columns import EncodedColumn


class InputValues(NamedTuple):
    """The values of X that a report prints."""

    values: np.ndarray  # encoded: [row, column], or one for each stored entry of sparse X
    absent: np.ndarray | None  # summed terms of each sparse row's implicit zeros, unless all 0
    originals: dict[int, EncodedColumn]  # text columns, and categorical ones with unencoded cells


class Explanation(FeatureReportMixin):
    """Each feature's contribution to each class's log-probability, for some rows.

    ``base + contributions.sum(axis=1)`` is the estimator's ``predict_joint_log_proba``, for dense
    and sparse input alike. Print it, or show it in a notebook, for the worked table. Index it to
    select rows.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
    features : sequence of length n_features
        The model's column names, or their indices.
    contributions : ndarray or SparseContributions of shape (n_samples, n_features, n_classes)
        log P(value | class). It is 0 for a missing cell, an unseen level and an ignored column.
    base : ndarray of shape (n_samples, n_classes)
        The log prior, which `ComplementNB` leaves out, and the terms of a sparse row's zeros.
    joint_log_proba, log_proba, proba : ndarray of shape (n_samples, n_classes)
    predictions : ndarray of shape (n_samples,)
    """

    def __init__(
        self,
        classes: np.ndarray,
        features: FeatureMetadata,
        prior: np.ndarray,
        contributions: Any,
        log_proba: np.ndarray,
        inputs: InputValues,
    ) -> None:
        self.classes, self.contributions, self.log_proba = classes, contributions, log_proba
        self._features, self._prior, self._inputs = features, prior, inputs
        self._is_sparse = isinstance(contributions, SparseContributions)

    @cached_property
    def base(self) -> np.ndarray:
        absent = self._inputs.absent
        return self._prior + (np.zeros(self.log_proba.shape) if absent is None else absent)

    @cached_property
    def joint_log_proba(self) -> np.ndarray:
        return self.base + self.contributions.sum(axis=1)

    @cached_property
    def proba(self) -> np.ndarray:
        return np.exp(self.log_proba)

    @cached_property
    def predictions(self) -> np.ndarray:
        return self.classes[self.log_proba.argmax(axis=1)]

    def __len__(self) -> int:
        return len(self.log_proba)

    def _check_row(self, row: int) -> int:
        if not -len(self) <= operator.index(row) < len(self):
            raise IndexError(f"row {row} is out of range for {len(self):,} explained rows.")
        return int(row) % len(self)

    def _find_class(self, name: Any) -> int:
        if name not in (classes := list(self.classes)):
            raise ValueError(f"{name!r} is not one of the classes, {self.classes}.")
        return classes.index(name)

    def __getitem__(self, key: Any) -> Explanation:
        if isinstance(key, slice):
            rows = np.arange(*key.indices(len(self)))
        else:
            rows = (
                np.arange(len(self))[key] if np.ndim(key) == 1 else np.array([self._check_row(key)])
            )
        if self._is_sparse:
            contributions, stored = self.contributions.take(rows)
        else:
            contributions, stored = self.contributions[rows], rows
        values, absent, originals = self._inputs
        originals = {j: old._replace(values=old.values[rows]) for j, old in originals.items()}
        inputs = InputValues(values[stored], None if absent is None else absent[rows], originals)
        return Explanation(
            self.classes, self._features, self._prior, contributions, self.log_proba[rows], inputs
        )

    def for_class(self, name: Any) -> Any:
        """The contributions to one class.

        Parameters
        ----------
        name : label
            One of `classes`.

        Returns
        -------
        ndarray or scipy.sparse.csr_array of shape (n_samples, n_features)
        """
        if self._is_sparse:
            return self.contributions.build_matrix(
                self.contributions.data[:, self._find_class(name)]
            )
        return self.contributions[:, :, self._find_class(name)]

    def _get_entries(self, row: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the columns, values and terms of a row's stored or used features."""
        values, contributions = self._inputs.values, self.contributions
        if self._is_sparse:
            stored = slice(*contributions.indptr[row : row + 2])
            return contributions.indices[stored], values[stored], contributions.data[stored]
        used = self._features.used
        return used, values[row, used], contributions[row, used]

    def _describe_value(
        self, row: int, column: int, value: float, pair: tuple[int, int]
    ) -> tuple[str, bool]:
        original: Any = self._inputs.originals.get(column)
        if original is not None and isinstance(original.levels, TextColumnValues):
            return original.levels.describe_row(original.values[row], *pair)
        if original is not None and value < 0 <= (code := original.values[row]):
            return format_unseen(self._features.format_level(column, original.levels[code])), False
        return self._features.describe_value(column, value)

    def _rank_classes(self, row: int) -> np.ndarray:
        return np.argsort(-self.log_proba[row], kind="stable")

    def evidence(
        self,
        row: int = 0,
        *,
        max_features: int | None = 10,
        favoured: Any = None,
        rival: Any = None,
    ) -> Evidence:
        """One row's strongest evidence for one class against another, and the sum of the rest.

        Parameters
        ----------
        row : int, default=0
        max_features : int or None, default=10
            How many features get a step of their own, in descending order of absolute
            log-odds. None keeps them all, in the order of the columns.
        favoured, rival : label, optional
            By default, the predicted class and the most probable other one.

        Returns
        -------
        Evidence
        """
        check_limit("max_features", max_features)
        row = self._check_row(row)
        ranking = self._rank_classes(row).tolist()
        second = None if rival is None else self._find_class(rival)
        if favoured is None:
            first = next((c for c in ranking if c != second), ranking[0])
        else:
            first = self._find_class(favoured)
        if second is None:
            second = next((c for c in ranking if c != first), first)

        def sum_step(name: str, terms: np.ndarray) -> Step:
            # Subtract before summing: a large term common to both classes would lose precision.
            with np.errstate(invalid="ignore", over="ignore"):
                log_odds = compute_log_ratio(terms, first, second).sum().item()
                return Step(name, "", terms.sum(axis=0), log_odds)

        columns, values, terms = self._get_entries(row)
        log_odds, selected = compute_log_ratio(terms, first, second), np.arange(len(columns))
        if max_features is not None:
            selected = np.argsort(-np.abs(log_odds), kind="stable")[:max_features]
            if len(columns) > max_features and first != second:
                selected = selected[log_odds[selected] != 0]
        steps = []
        if self._features.probabilistic or self._prior.any():
            steps.append(sum_step("prior", self._prior[None]))
        for i in selected:
            column = int(columns[i])
            value, is_observed = self._describe_value(
                row, column, float(values[i]), (first, second)
            )
            name = self._features.format_column_name(column)
            steps.append(Step(name, value, terms[i], float(log_odds[i]), is_observed))
        if n_others := len(columns) - len(selected):
            name = f"{n_others:,} other feature" + "s" * (n_others != 1)
            steps.append(sum_step(name, np.delete(terms, selected, axis=0)))
        if self._inputs.absent is not None and (n_absent := len(self.features) - len(columns)):
            name = f"{n_absent:,} absent feature" + "s" * (n_absent != 1)
            steps.append(sum_step(name, self._inputs.absent[row][None]))
        return Evidence(self.classes, self.log_proba[row], first, second, steps)

    def _render_row(self, row: int, max_features: int | None, max_classes: int | None) -> list[Any]:
        is_wide = max_features is not None and len(self._features.used) > max_features
        is_compact = is_wide or self._is_sparse
        evidence = self.evidence(row, max_features=max_features if is_compact else None)
        ranking = self._rank_classes(row)
        shown = ranking[:2] if is_compact else np.sort(ranking[:max_classes])
        (winner, runner_up), probabilistic = evidence.pair(), self._features.probabilistic
        heading = f"Row {row}: {winner}" if len(self) > 1 else f"Prediction: {winner}"
        heading += f", with probability {format_exp(self.log_proba[row, evidence.favoured])}."
        cells = "log P(value | class)" if is_compact else "P(value | class)"
        likelihoods = {block.likelihood.name for block in self._features.blocks}
        if "gaussian" in likelihoods:
            cells += ", a density where it is Gaussian"
        if "multinomial" in likelihoods:
            cells += ", with a factor for each event counted"
        if not probabilistic:
            cells = "value x weight"
        elif self._features.estimator_name == "WeightedNB":
            probabilistic, cells = False, "scores, with half of each pair that a column is in"
        notes = [f"Cells are {cells}."]
        if len(ranking) > 1:
            notes.append(f"Evidence is the log-odds that a line gives {winner} over {runner_up}.")
        if len(shown) < len(ranking):
            notes.append(f"Shown: the {len(shown)} most probable of {len(ranking):,} classes.")
        if evidence.joint_log_proba.max() == -np.inf:
            notes.append("Every class is ruled out, so the posterior is the prior.")
        table = build_evidence_table(evidence, shown, in_logs=is_compact or not probabilistic)
        return [heading, table, "\n".join(notes)]

    def report(
        self,
        *,
        max_rows: int | None = 3,
        max_features: int | None = 25,
        max_classes: int | None = 10,
    ) -> Report:
        """Build the tables that printing shows. None disables a limit.

        Parameters
        ----------
        max_rows : int or None, default=3
        max_features : int or None, default=25
            A wider row, and any sparse one, shows this many of the strongest, and the rest's sum.
        max_classes : int or None, default=10

        Returns
        -------
        Report
        """
        check_limit("max_rows", max_rows)
        check_limit("max_features", max_features)
        check_limit("max_classes", max_classes)
        rows = range(len(self))[:max_rows]
        blocks: list[str | TextTable] = []
        for row in rows:
            blocks += self._render_row(row, max_features, max_classes)
        if len(rows) < len(self) or not rows:
            blocks.append(f"Shown: {len(rows):,} of {len(self):,} rows. Index to see others.")
        return Report(blocks + self._features.list_notes())
