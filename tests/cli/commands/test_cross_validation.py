"""`fastnb fit --cv`."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from fastnb import MixedNB
from tests.cli.sample import assert_close, encode_parquet, fit_table, format_csv, make_table


@pytest.mark.filterwarnings("ignore:Number of classes in training fold")
@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_metrics_match_cross_val_predict(shell, small_chunks, name):
    table = make_table(400)
    table["label"] = [visits // 2000 for visits in table["visits"][1:]] + [9]
    content = "Title\n" + format_csv(table) if name == "t.csv" else encode_parquet(table)
    output = shell.fit_file(path := shell.write_file(content, name), "--cv", 4)
    assert output.err.count("skipped 1 line") == (name == "t.csv")
    assert_close(shell.predict_proba(path), fit_table(table).predict_proba(table))

    X = pd.DataFrame(table)
    y = X.pop("label")
    folds = PredefinedSplit(y.groupby(y).cumcount() % 4)
    scores = cross_val_predict(MixedNB(), X, y, cv=folds, method="predict_proba")
    expected = [
        metrics.accuracy_score(y, np.unique(y)[scores.argmax(axis=1)]),
        metrics.log_loss(y, scores),
        metrics.roc_auc_score(y, scores, multi_class="ovr"),
    ]
    (line,) = (line for line in output.out.splitlines() if line.startswith("model "))
    assert list(map(float, line.split()[1:4])) == pytest.approx(expected, abs=1e-4)


def test_one_row_for_each_class_is_too_few(shell):
    assert "--cv needs" in shell.get_fit_error(shell.write_file("n,label\n1,x\n2,y\n"), "--cv", 2)
