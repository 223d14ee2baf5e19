"""A small model of each estimator, and a reader and writer of files that follows the manual.

``python -m tests.storage.examples`` stores the examples in the present format version.
"""

import hashlib
import io
import json
import zipfile
from pathlib import Path

import numpy as np

import fastnb
from fastnb.model_file.manifest import VERSION
from tests.cases import FAMILIES

STORED = Path(__file__).parent / "files"
MIXED_COLUMNS = {
    "height": "gaussian",
    "steps": "binned",
    "lamp": "bernoulli",
    "visits": "poisson",
    "cats": "multinomial",
    "dogs": "multinomial",
    "floor": "categorical",
    "note": "ignore",
}
PARAMETERS = {
    "GaussianNB": {"priors": [0.5, 0.25, 0.25], "var_smoothing": 1e-3},
    "MultinomialNB": {"alpha": [0.5, 1.0, 2.0, 0.1], "n_jobs": 2},
    "ComplementNB": {"norm": True, "alpha": 0.3},
    "BernoulliNB": {"binarize": 0.5, "fit_prior": False},
    "CategoricalNB": {"min_categories": [2, 14, 3, 1], "class_prior": [1.0, 2.0, 3.0]},
    "MixedNB": {"columns": MIXED_COLUMNS, "ddof": 1},
}
NAMES = list(PARAMETERS)


def draw_mixed_table(n_rows, seed):
    """A column for each likelihood, with missing values, as lists that JSON holds."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n_rows) % 3)
    columns = {
        "height": rng.normal(y, 1).round(2),
        "steps": rng.normal(4 * y, 1).round(1),
        "lamp": rng.random(n_rows) < (y + 1) / 4,
        "visits": rng.poisson(y + 1),
        "cats": rng.poisson(3 - y),
        "dogs": rng.poisson(2, n_rows),
        "floor": rng.integers(y + 2),
        "note": np.arange(n_rows),
        "sky": np.array(["sun", "rain", "neige ❄", ""])[rng.integers(y + 2)],
        "age": rng.normal(30 + 5 * y, 8).round(),
    }
    X = {
        name: [None if rng.random() < 0.1 else cell for cell in column.tolist()]
        for name, column in columns.items()
    }
    return X, np.array(["low", "mid", "über"])[y]


def draw_example_rows(name, n_rows=45, seed=0):
    if name == "MixedNB":
        return draw_mixed_table(n_rows, seed)
    return next(f for f in FAMILIES if f.name == name).draw_data(n_rows, 4, seed=seed)


def fit_example(name):
    return getattr(fastnb, name)(**PARAMETERS[name]).fit(*draw_example_rows(name))


def unpack(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    return json.loads(members.pop("fastnb.json")), members


def update_checksum(data):
    """Recompute the checksum."""
    return bytes(data[:-64]) + hashlib.sha256(data[:-64]).hexdigest().encode()


def pack(manifest, members, compression=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        archive.comment = b"fastnb sha256 " + bytes(64)
        text = manifest if isinstance(manifest, bytes) else json.dumps(manifest)
        for name, data in {"fastnb.json": text, **members}.items():
            archive.writestr(zipfile.ZipInfo(name), data, compression)
    return update_checksum(buffer.getvalue())


def iter_extended_examples():
    """Yield the name, model and scoring rows of the contents that only version 2 holds."""
    X, y = draw_mixed_table(45, 0)
    rows = {name: column[:6] for name, column in X.items()}
    texts = [f"{label} score in week {i % 4}" for i, label in enumerate(y)]
    yield "TextNB", fastnb.TextNB().fit(texts, y), texts[:6]
    yield "WeightedNB", fastnb.WeightedNB().fit(X, y), rows
    X |= {"email": [f"user{i}@example.org" for i in range(45)], "review": texts}
    priors = {"mid": 0.5, "low": 0.25, "über": 0.25}
    model = fastnb.MixedNB({"review": "tokens", "note": "ignore"}, priors=priors)
    yield "MixedNB-text", model.fit(X, y, np.full(45, 0.1)), rows | {"review": texts[:6]}


def store_examples():
    directory = STORED / f"v{VERSION}"
    directory.mkdir(parents=True)  # files that are already stored must never change
    examples = [(name, fit_example(name), draw_example_rows(name, 6, seed=1)[0]) for name in NAMES]
    for name, model, X in [*examples, *iter_extended_examples()]:
        fastnb.save(model, directory / f"{name}.fnb")
        expected = {
            "rows": X if isinstance(X, dict | list) else X.tolist(),
            "labels": model.predict(X).tolist(),
            "probabilities": model.predict_proba(X).tolist(),
        }
        (directory / f"{name}.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    store_examples()
