"""The log-odds of one class against another for one row, and their table."""

from typing import Any, NamedTuple

import numpy as np

from fastnb.explanation.formatting import format_exp, format_log
from fastnb.explanation.report import TextTable, format_label


def compute_log_ratio(terms: np.ndarray, favoured: int, rival: int) -> np.ndarray:
    """Subtract the terms of class `rival` from those of `favoured`; equal infinities give 0."""
    first, second = terms[..., favoured], terms[..., rival]
    return np.subtract(first, second, out=np.zeros(first.shape), where=first != second)


class Step(NamedTuple):
    """The prior, one feature, or several features together.

    Attributes
    ----------
    name, value : str
        As they are printed. Only a single feature has a value.
    terms : ndarray of shape (n_classes,)
        Its contribution to each class's joint log-probability.
    evidence : float
        The favoured class's term minus its rival's.
    counts : bool
        False for a missing cell or an unseen level.
    """

    name: str
    value: str
    terms: np.ndarray
    evidence: float
    counts: bool = True


class Evidence(NamedTuple):
    """The steps from the prior to the log-odds of one class against another, for one row.

    Attributes
    ----------
    classes, log_proba : ndarray of shape (n_classes,)
        The labels, and the row's log-posterior.
    favoured, rival : int
        Indices into `classes`. They are equal if the model has one class.
    steps : list of Step
    """

    classes: np.ndarray
    log_proba: np.ndarray
    favoured: int
    rival: int
    steps: list[Step]

    @property
    def total(self) -> float:
        """The log-odds of the favoured class against its rival; NaN if both scores are -inf."""
        return sum((step.evidence for step in self.steps), 0.0)

    @property
    def joint_log_proba(self) -> np.ndarray:
        """The sum of the steps' terms."""
        with np.errstate(invalid="ignore", over="ignore"):
            return sum((step.terms for step in self.steps), np.zeros(len(self.classes)))

    def pair(self) -> tuple[str, str]:
        """Return the labels of `favoured` and `rival` as text."""
        return format_label(self.classes[self.favoured]), format_label(self.classes[self.rival])


def build_evidence_table(evidence: Evidence, indices: Any, in_logs: bool) -> TextTable:
    """Tabulate the steps, their product or sum, and the posterior for the classes at `indices`."""
    format_term = format_log if in_logs else format_exp
    rows = [["feature", "value", *map(format_label, evidence.classes[indices]), "evidence"]]
    for name, value, terms, log_odds, is_observed in evidence.steps:
        cells = [*map(format_term, terms[indices].tolist()), format_log(log_odds, "+")]
        rows.append([name, value, *(cells if is_observed else ["-"] * len(cells))])
    joint = map(format_term, evidence.joint_log_proba[indices].tolist())
    rows.append(["sum" if in_logs else "product", "", *joint, format_log(evidence.total, "+")])
    rows.append(["posterior", "", *map(format_exp, evidence.log_proba[indices].tolist()), ""])
    if evidence.favoured == evidence.rival:
        rows = [row[:-1] for row in rows]
    return TextTable(rows, text_columns=2, n_totals=2)
