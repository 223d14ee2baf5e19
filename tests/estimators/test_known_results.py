"""Published results on public data, and the acceptance scripts that come with the data."""

import json
import lzma
import os
import subprocess
import sys

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

from fastnb.text import CountVectorizer
from tests.cases import BERNOULLI, COMPLEMENT, GAUSSIAN, MULTINOMIAL


@pytest.mark.parametrize(("seed", "stratified", "n_correct"), [(123, False, 43), (1, True, 44)])
def test_iris(seed, stratified, n_correct):
    X, y = load_iris(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=0.3, random_state=seed, stratify=y if stratified else None
    )
    assert (
        np.sum(GAUSSIAN.make_fastnb().fit(X_train, y_train).predict(X_test) == y_test) == n_correct
    )


def test_newsgroups(test_data):
    """20 Newsgroups, collected by Ken Lang and split by date by Jason Rennie."""

    def read_posts(part):
        posts = []
        for path in sorted((test_data / "data").glob(f"20news-bydate-{part}*.jsonl.xz")):
            with lzma.open(path, "rt", encoding="utf-8") as file:
                posts += map(json.loads, file)
        return [post["text"] for post in posts], np.array([post["label"] for post in posts])

    (train, y_train), (test, y_test) = read_posts("train"), read_posts("test")
    assert (len(train), len(test)) == (11_314, 7_532)
    vectorizer = CountVectorizer()
    X_train, X_test = vectorizer.fit_transform(train), vectorizer.transform(test)
    models = [
        MULTINOMIAL.make_fastnb(),
        MULTINOMIAL.make_fastnb(alpha=0.01),
        COMPLEMENT.make_fastnb(),
        BERNOULLI.make_fastnb(),
    ]
    n_correct = [np.sum(model.fit(X_train, y_train).predict(X_test) == y_test) for model in models]
    assert n_correct == [5_821, 6_055, 6_227, 4_751]


@pytest.mark.parametrize(
    ("script", "expected_output"),
    [("hard_cases.py", "26 of 26 right"), ("sklearn_suite.py", " passed")],
)
def test_acceptance_scripts(test_data, script, expected_output, tmp_path):
    result = subprocess.run(
        [sys.executable, test_data / script],
        cwd=tmp_path,
        env={**os.environ, "PYTEST_ADDOPTS": ""},  # this run's options are not the script's
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert expected_output in result.stdout
