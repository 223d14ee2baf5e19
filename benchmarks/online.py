"""The CPU time to predict one row and then learn it, beside river.

    python -m benchmarks.online

Each library gets the rows in its own format, prepared in advance: arrays or CSR rows, and dicts.
"""

import time

import numpy as np
from river import naive_bayes as river
from scipy.sparse import csr_array

import fastnb
from benchmarks.markdown import format_duration, format_ratio, print_table

N_WARMUP_ROWS, N_ROWS, N_WORDS = 500, 5000, 30


def draw_measurements(rng, y, n_columns):
    X = rng.normal(y[:, None] * 0.1, 1, (len(y), n_columns))
    return [row[None] for row in X], [dict(enumerate(row)) for row in X.tolist()]


def draw_documents(rng, y, n_columns):
    documents = [np.unique(rng.integers(n_columns, size=N_WORDS)) for _ in y]
    rows = [csr_array((np.ones(len(w)), w, [0, len(w)]), (1, n_columns)) for w in documents]
    return rows, [dict.fromkeys(words.tolist(), 1) for words in documents]


def measure_step_time(predict, learn, rows, labels):
    """Return the mean CPU time of a step, after the steps that load code and find the classes."""
    learn(rows[0], labels[0])
    for i in range(1, len(rows)):
        if i == N_WARMUP_ROWS:
            start = time.process_time()
        predict(rows[i])
        learn(rows[i], labels[i])
    return (time.process_time() - start) / (len(rows) - N_WARMUP_ROWS)


def compare_libraries(name, draw_rows, n_classes, n_columns):
    y = np.arange(N_WARMUP_ROWS + N_ROWS) % n_classes
    rows, dicts = draw_rows(np.random.default_rng(0), y, n_columns)
    model, peer = getattr(fastnb, name)(n_jobs=1), getattr(river, name)()
    seconds = measure_step_time(model.predict, model.partial_fit, rows, y[:, None].tolist())
    peer_seconds = measure_step_time(peer.predict_one, peer.learn_one, dicts, y.tolist())
    durations = map(format_duration, (seconds, peer_seconds))
    return [
        name,
        str(n_classes),
        f"{n_columns:,}",
        *durations,
        format_ratio(peer_seconds / seconds),
    ]


def main():
    cases = [
        *(("GaussianNB", draw_measurements, *shape) for shape in ((2, 4), (3, 20), (10, 50))),
        *(("MultinomialNB", draw_documents, 3, width) for width in (1000, 100_000, 1_000_000)),
    ]
    print_table(
        "Predict one row, then learn it",
        ["Estimator", "Classes", "Columns", "fastnb", "river", "Speed-up"],
        [compare_libraries(*case) for case in cases],
    )


if __name__ == "__main__":
    main()
