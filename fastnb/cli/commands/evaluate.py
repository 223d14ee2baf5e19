"""``fastnb evaluate``."""

import json
from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pyarrow as pa

from fastnb.cli.commands.labels import LabelValidator, normalize_spelling, read_labels
from fastnb.cli.commands.metadata import compute_priors, get_classes
from fastnb.cli.commands.metrics import Metrics
from fastnb.cli.commands.scoring import FileScorer
from fastnb.cli.readers.parallel import map_parallel
from fastnb.cli.readers.paths import expand_paths
from fastnb.cli.readers.stream import RowBatch
from fastnb.cli.terminal import (
    InputError,
    format_count,
    format_list,
    print_message,
    print_result,
    quote_value,
)
from fastnb.model.model import Model


class ClassMatcher:
    """Finds a label's class: the same text, or else the only one with a similar spelling."""

    def __init__(self, model: Model) -> None:
        classes = model.classes.tolist()
        self.exact = {str(label): index for index, label in enumerate(classes)}
        # Typed labels have Arrow's spelling: "true" for True, and "1" for 1.0.
        texts = get_classes(model).cast(pa.string()).to_pylist()
        self.exact |= {label: index for index, label in enumerate(texts)}
        self._similar = defaultdict(list)
        for index, label in enumerate(classes):
            self._similar[normalize_spelling(label)].append(index)

    def find_index(self, label: str) -> int:
        """The index of the label's class, or -1."""
        if label in self.exact:
            return self.exact[label]
        similar = self._similar.get(normalize_spelling(label), [])
        return similar[0] if len(similar) == 1 else -1


def _accumulate_metrics(
    scorer: FileScorer, name: str, matcher: ClassMatcher, metrics: Metrics
) -> Counter[str]:
    """Add all labelled rows to `metrics`, and return the row count of each label."""

    def score_batch(batch: RowBatch) -> tuple[RowBatch, pa.DictionaryArray, np.ndarray]:
        probabilities, _ = scorer.score_batch(batch)
        labels = read_labels(batch, name, scorer.missing)
        if labels.null_count:
            probabilities = probabilities[np.asarray(labels.is_valid())]
        return batch, labels.drop_null(), probabilities

    label_counts: Counter[str] = Counter()
    row_count, validator, priors = 0, LabelValidator(name, True), compute_priors(scorer.model)
    with map_parallel(score_batch, scorer.iter_batches(), scorer.args.n_jobs) as results:
        for batch, labels, probabilities in results:
            validator.add_labels(batch.reader.path, labels)
            texts, codes = labels.dictionary.to_pylist(), labels.indices.to_numpy()
            actual = np.fromiter(map(matcher.find_index, texts), np.int64, len(texts))[codes]
            metrics.add_batch(actual, probabilities, priors)
            for text, count in zip(texts, np.bincount(codes).tolist(), strict=False):
                label_counts[text] += count
            row_count += batch.chunk.size
    if unlabelled_count := row_count - label_counts.total():
        print_message(f"left out {format_count(unlabelled_count, 'row')} with no label.")
    return label_counts


def _print_json(results: dict[str, Any], metrics: Metrics) -> None:
    print(json.dumps(results, default=str).removesuffix("}"), end=', "confusion_matrix": [')
    for index, row in enumerate(metrics.iter_confusion_rows()):
        print(", " * bool(index), row, sep="", end="")
    print("]}")


def run_command(args: Any) -> None:
    """Print how well a model predicts the labels of some files."""
    args.files = expand_paths(args.files)
    scorer, files = FileScorer(args), format_list(args.files)
    if not (name := args.label or scorer.metadata.label):
        raise InputError(f"{args.model} does not record its label column. Pass --label.")
    scorer.open_files([name])
    classes = scorer.model.classes.tolist()
    matcher, metrics = ClassMatcher(scorer.model), Metrics(classes)
    if not (label_counts := _accumulate_metrics(scorer, name, matcher, metrics)):
        raise InputError(f"{files}: there are no labelled rows.")
    indices = {label: matcher.find_index(label) for label in sorted(label_counts)}
    if max(indices.values()) < 0:
        raise InputError(
            f"{files}: the model knows none of the labels in {quote_value(name)}. "
            f"They are {format_list(indices)}; its classes are {format_list(classes)}."
        )
    scorer.report_unseen_levels()
    inexact = {label: index for label, index in indices.items() if label not in matcher.exact}
    if respelled := {label: classes[index] for label, index in inexact.items() if index >= 0}:
        print_message(
            f"the model never saw the labels {format_list(respelled)}; "
            f"they count as {format_list(respelled.values())}."
        )
    if unseen := {label: label_counts[label] for label, index in inexact.items() if index < 0}:
        print_message(
            f"the model never saw the labels {format_list(unseen)}. "
            f"Their rows ({sum(unseen.values()):,}) count as wrong, "
            "and are left out of the log-loss, the ROC AUC and the confusion matrix."
        )
    if args.json:
        labels = {"unseen_labels": unseen, "respelled_labels": respelled}
        _print_json(metrics.compute_results() | labels, metrics)
    else:
        print_result(metrics.format_report())
