"""`fastnb evaluate`."""

import json
import tracemalloc

import numpy as np
import pytest
from sklearn import metrics

from fastnb.cli.commands.metrics import Metrics
from tests.cli.sample import NEW, TABLE, assert_close, fit_table, format_csv, make_table


def test_evaluate_matches_scikit_learn(trained):
    result = json.loads(trained.run_successfully("evaluate", "m.fnb", "new.csv", "--json").out)
    model, truth = fit_table(TABLE), NEW["label"]
    predicted = model.predict(NEW)
    precision, recall, _, support = metrics.precision_recall_fscore_support(
        truth, predicted, average=None
    )
    assert_close(result["accuracy"], metrics.accuracy_score(truth, predicted))
    assert_close(result["log_loss"], metrics.log_loss(truth, model.predict_proba(NEW)))
    assert_close(
        [result[k] for k in ("precision", "recall", "support")], [precision, recall, support]
    )
    assert result["confusion_matrix"] == metrics.confusion_matrix(truth, predicted).tolist()
    assert (
        f" {result['accuracy']:.4f} "
        in trained.run_successfully("evaluate", "m.fnb", "new.csv").out
    )


def test_evaluate_reports_labels_that_the_model_never_saw(trained):
    labels = ["maybe", "", *(label + "." for label in NEW["label"][2:])]
    path = trained.write_file(format_csv({**NEW, "label": labels}))
    output = trained.run_successfully("evaluate", "m.fnb", path, "--json", "--drop-unlabelled")
    result, right = json.loads(output.out), fit_table(TABLE).predict(NEW) == NEW["label"]
    assert result["accuracy"] == right[2:].sum() / 79
    assert result["unseen_labels"] == {"maybe": 1}
    assert result["respelled_labels"] == {"no.": "no", "yes.": "yes"}
    assert all(
        expected_text in output.err
        for expected_text in ("'maybe'", "'yes.'", "1 row with no label")
    )
    path = trained.write_file(format_csv({**NEW, "label": ["other"] * 80}))
    assert "none of the labels" in trained.get_error("evaluate", "m.fnb", path)


def test_many_classes_list_the_most_frequent_errors(shell):
    path = shell.write_file("a,label\n" + "".join(f"v{i // 2},c{i:02}\n" for i in range(40)) * 3)
    shell.fit_file(path)
    assert "c01 c00 3" in " ".join(shell.run_successfully("evaluate", "m.fnb", path).out.split())


@pytest.mark.parametrize("class_count", [2, 5])
def test_roc_auc_and_baselines_match_scikit_learn(shell, small_chunks, class_count):
    table = make_table(600)
    table["label"] = y = [f"c{(visits // 700) % class_count}" for visits in table["visits"]]
    del table["visits"]
    shell.fit_file(path := shell.write_file(format_csv(table)))
    result = json.loads(shell.run_successfully("evaluate", "m.fnb", path, "--json").out)
    scores = fit_table(table).predict_proba(table)
    area = metrics.roc_auc_score(y, scores[:, 1] if class_count == 2 else scores, multi_class="ovr")
    assert result["roc_auc"] == pytest.approx(area, abs=1e-4)
    priors = np.unique_counts(y).counts / 600
    assert_close(result["prior_accuracy"], priors.max())
    assert_close(result["prior_log_loss"], metrics.log_loss(y, np.tile(priors, (600, 1))))


def test_memory_is_not_quadratic_in_the_classes():
    tracemalloc.start()
    accumulator = Metrics(list(range(10_000)))
    accumulator.add_batch(np.arange(10), np.eye(10, 10_000), np.full(10_000, 1e-4))
    assert accumulator.compute_results()["accuracy"] == 1
    assert sum(next(accumulator.iter_confusion_rows())) == 1
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 20e6
