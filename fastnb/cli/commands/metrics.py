"""Classification metrics, accumulated over batches in memory that does not grow with the rows."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastnb.cli.commands.show import format_table

_MIN_PROBABILITY = np.finfo(np.float64).eps  # as in scikit-learn's log_loss
_MAX_MATRIX_CLASSES = 30
_MAX_AUC_CLASSES = 100
_AUC_BINS = 1 << 21  # for all classes together
_MAX_LOG_ODDS = 750.0  # beyond that of any float64 probability but 0 and 1


class Metrics:
    """The metrics of predictions for `classes`, beside those of always predicting the prior."""

    def __init__(self, classes: Sequence[Any]) -> None:
        self.classes = classes
        # By (actual, predicted) index; the actual index of an unknown label is -1.
        self._confusion: Counter[tuple[int, int]] = Counter()
        self._loss = self._prior_loss = 0.0
        self._prior_hit_count = 0
        # Row counts by [class, bin of its probability, whether it is the actual class].
        self._ranked = [1] if len(classes) == 2 else list(range(len(classes)))
        self._histograms = None
        if 2 <= len(classes) <= _MAX_AUC_CLASSES:
            shape = len(self._ranked), _AUC_BINS // len(classes), 2
            self._histograms = np.zeros(shape, np.int64)

    def add_batch(self, actual: np.ndarray, probabilities: np.ndarray, priors: np.ndarray) -> None:
        """Add rows, with the index of each one's `actual` class, or -1."""
        class_count = len(self.classes)
        keys = actual * class_count + probabilities.argmax(axis=1)
        for key, count in zip(*(v.tolist() for v in np.unique_counts(keys)), strict=True):
            self._confusion[divmod(key, class_count)] += count
        (rows,) = np.nonzero(actual >= 0)
        actual = actual[rows]
        self._loss -= float(np.log(probabilities[rows, actual].clip(_MIN_PROBABILITY)).sum())
        self._prior_loss -= float(np.log(priors[actual].clip(_MIN_PROBABILITY)).sum())
        self._prior_hit_count += int(np.count_nonzero(actual == priors.argmax()))
        if self._histograms is not None:
            for histogram, index in zip(self._histograms, self._ranked, strict=True):
                bins = _compute_bin_indices(probabilities[rows, index], len(histogram))
                np.add.at(histogram.reshape(-1), 2 * bins + (actual == index), 1)

    def _compute_roc_auc(self) -> float | None:
        """The mean one-against-rest area, over the classes that have rows on both sides."""
        areas = []
        for histogram in () if self._histograms is None else self._histograms:
            negative, positive = histogram[histogram.any(axis=1)].T.astype(np.float64)
            if pair_count := negative.sum() * positive.sum():
                areas.append(positive @ (negative.cumsum() - negative / 2) / pair_count)
        return float(np.mean(areas)) if areas else None

    def compute_results(self) -> dict[str, Any]:
        """The metrics by their JSON keys, without the confusion matrix."""
        hits, support, predicted = ([0] * len(self.classes) for _ in range(3))
        for (actual, prediction), count in self._confusion.items():
            predicted[prediction] += count
            if actual >= 0:
                support[actual] += count
                hits[actual] += count * (actual == prediction)
        row_count = self._confusion.total()
        return {
            "rows": row_count,
            "accuracy": sum(hits) / row_count,
            "log_loss": self._loss / sum(support),
            "roc_auc": self._compute_roc_auc(),
            "prior_accuracy": self._prior_hit_count / row_count,
            "prior_log_loss": self._prior_loss / sum(support),
            "classes": self.classes,
            "precision": [h / n if n else None for h, n in zip(hits, predicted, strict=True)],
            "recall": [h / n if n else None for h, n in zip(hits, support, strict=True)],
            "support": support,
        }

    def iter_confusion_rows(self) -> Iterator[list[int]]:
        """The rows of the confusion matrix, which may be too large to hold at once."""
        entries: list[list[tuple[int, int]]] = [[] for _ in self.classes]
        for (actual, prediction), count in self._confusion.items():
            if actual >= 0:
                entries[actual].append((prediction, count))
        for row_entries in entries:
            row = [0] * len(self.classes)
            for prediction, count in row_entries:
                row[prediction] = count
            yield row

    def _format_confusion(self) -> str:
        classes = self.classes
        if len(classes) <= _MAX_MATRIX_CLASSES:
            rows = zip(classes, self.iter_confusion_rows(), strict=True)
            body = [[label, *map("{:,}".format, row)] for label, row in rows]
            return format_table([["actual \\ predicted", *classes], *body])
        errors = ((-n, i, j) for (i, j), n in self._confusion.items() if 0 <= i != j)
        worst = heapq.nsmallest(_MAX_MATRIX_CLASSES, errors)
        body = [[classes[i], classes[j], f"{-n:,}"] for n, i, j in worst]
        heading = "The most frequent errors (evaluate --json has the whole confusion matrix):\n"
        return heading + format_table([["actual", "predicted", "rows"], *body], 2)

    def format_report(self) -> str:
        """The metrics as tables."""
        results = self.compute_results()
        model = [results[key] for key in ("accuracy", "log_loss", "roc_auc")]
        prior = (
            results["prior_accuracy"],
            results["prior_log_loss"],
            None if model[2] is None else 0.5,
        )
        totals = [
            ("predictor", "accuracy", "log-loss", "ROC AUC", "rows"),
            ("model", *map(_format_metric, model), f"{results['rows']:,}"),
            ("prior", *map(_format_metric, prior), f"{results['rows']:,}"),
        ]
        by_class = [("class", "precision", "recall", "rows")] + [
            (label, _format_metric(precision), _format_metric(recall), f"{count:,}")
            for label, precision, recall, count in zip(
                *(results[key] for key in ("classes", "precision", "recall", "support")),
                strict=True,
            )
        ]
        return "\n\n".join([format_table(totals), format_table(by_class), self._format_confusion()])


def _compute_bin_indices(probabilities: np.ndarray, bin_count: int) -> np.ndarray:
    """Bins of asinh(log-odds), which also separate probabilities close to 0 and to 1."""
    with np.errstate(divide="ignore"):
        log_odds = np.log(probabilities, dtype=np.float64) - np.log1p(-probabilities)
    scaled = np.arcsinh(log_odds.clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)) / np.arcsinh(_MAX_LOG_ODDS)
    return ((scaled + 1) * ((bin_count - 1) / 2)).astype(np.intp)


def _format_metric(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"
