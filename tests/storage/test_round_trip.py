"""Models round-trip through files, and saving is atomic."""

import datetime as dt
import errno
import json
import os
import pickle
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import naive_bayes
from sklearn.exceptions import NotFittedError

import fastnb
from fastnb import GaussianNB, MixedNB, MultinomialNB, storage
from fastnb.estimators import ESTIMATORS
from fastnb.likelihoods import LIKELIHOODS
from fastnb.model_file.manifest import VERSION
from tests.cases import LABELS, SCORING_METHODS
from tests.storage.examples import NAMES, PARAMETERS, STORED, draw_example_rows, fit_example, unpack


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fnb"


@pytest.fixture
def reload_model(path):
    def save_and_load(model):
        fastnb.save(model, path)
        return fastnb.load(path)

    return save_and_load


def assert_same_bits(model, other, X):
    assert type(model) is type(other)
    assert model.classes_.dtype == other.classes_.dtype
    assert_array_equal(model.predict(X), other.predict(X), strict=True)
    for method in SCORING_METHODS[1:]:
        assert getattr(model, method)(X).tobytes() == getattr(other, method)(X).tobytes()


@pytest.mark.parametrize("name", NAMES)
def test_a_loaded_model_predicts_learns_and_merges_to_the_bit(name, reload_model):
    model, (X, y) = fit_example(name), draw_example_rows(name, seed=2)
    loaded = reload_model(model)
    assert loaded.get_params() == model.get_params()
    assert_same_bits(loaded, model, X)
    assert_same_bits(pickle.loads(pickle.dumps(loaded)), model, X)
    assert_same_bits(fastnb.merge([loaded, model]), fastnb.merge([model, model]), X)
    assert_same_bits(loaded.partial_fit(X, y), model.partial_fit(X, y), X)
    assert_same_bits(reload_model(model.partial_fit(X, y)), model, X)  # with a batch not yet merged


@pytest.mark.parametrize("name", NAMES)
def test_default_parameters_and_empty_classes_round_trip(name, reload_model):
    X, y = draw_example_rows(name)
    model = getattr(fastnb, name)()
    model.partial_fit(X, y, np.unique(y), sample_weight=np.zeros(len(y)))
    assert_same_bits(reload_model(model), model, X)
    model.partial_fit(X, y, sample_weight=0.3 * (y != y[0]))
    assert reload_model(model).get_params() == getattr(fastnb, name)().get_params()
    assert_same_bits(reload_model(model), model, X)


@pytest.mark.parametrize("name", NAMES)
def test_saving_again_gives_the_same_bytes(name, path, reload_model):
    loaded = reload_model(fit_example(name))
    first = path.read_bytes()
    fastnb.save(loaded, path)
    assert path.read_bytes() == first


@pytest.mark.parametrize("file", sorted(STORED.glob("v?/*.fnb")), ids=lambda file: file.stem)
def test_the_files_of_every_format_version_still_open(file):
    model, expected = fastnb.load(file), json.loads(file.with_suffix(".json").read_text())
    assert type(model).__name__ == file.stem.partition("-")[0]
    assert PARAMETERS.get(file.stem, {}).items() <= model.get_params().items()
    assert model.predict(expected["rows"]).tolist() == expected["labels"]
    assert_allclose(model.predict_proba(expected["rows"]), expected["probabilities"], rtol=1e-9)


@pytest.mark.parametrize("name", ["heavy", "light", "mixed_levels"])
def test_version_1_keeps_its_rules_for_weights_and_identifiers(name, reload_model):
    """A new fit treats these weights, row numbers, placeholders and levels differently."""
    file = STORED / "v1_rules" / f"{name}.fnb"
    model, expected = fastnb.load(file), json.loads(file.with_suffix(".json").read_text())
    for actual in model, reload_model(model), pickle.loads(pickle.dumps(model)):
        assert_allclose(
            actual.predict_joint_log_proba(expected["rows"]), expected["joint_log_proba"], 1e-9
        )


def test_each_estimator_has_a_stored_file():
    directory = STORED / f"v{VERSION}"
    assert {file.stem for file in directory.glob("*.fnb")} >= ESTIMATORS.keys()


def test_arrays_match_the_documentation(path):
    fastnb.save(MultinomialNB().fit([[3, 0], [1, 4], [1, 1]], ["a", "b", "b"]), path)
    manifest, members = unpack(path.read_bytes())
    assert manifest["classes"] == {"count": 2, "dtype": "<U1"}
    assert members == {
        "classes": "ab".encode("utf-32-le"),
        "class_weight": np.array([1, 2], "<f8").tobytes(),
        "all/totals": np.array([[3, 0], [2, 5]], "<f8").tobytes(),
    }


MORE_LABELS = {
    "bytes": lambda y: np.array([b"a", b"b\xff", b"c"])[y],
    "big-endian": lambda y: (y - 1).astype(">i4"),
    "big-endian-str": lambda y: np.array(["a", "é", "😀"], ">U1")[y],
    "float16": lambda y: y.astype(np.float16),
    "dates": lambda y: y.astype("M8[D]"),
    "huge": lambda y: [10**30 + label for label in y.tolist()],
}


@pytest.mark.parametrize("kind", [*LABELS, *MORE_LABELS])
def test_labels_keep_their_type(kind, reload_model):
    X, y = draw_example_rows("MultinomialNB")
    model = MultinomialNB().fit(X, (LABELS | MORE_LABELS)[kind](y))
    assert_same_bits(reload_model(model), model, X)


def test_levels_keep_their_type_and_order(reload_model):
    levels = ["1", b"5", True, 2, 2.5, 3.0, 10**30, np.inf, "", "a\0", "\ud83d\ude00", "😀"]
    X, y = {"x": levels * 2}, np.arange(24) % 5
    model = MixedNB(columns={"x": "categorical"}).fit(X, y)
    loaded = reload_model(model)
    found = loaded._model.scorer.reader.levels[0].tolist()
    assert [(type(level), level) for level in found] == [(type(level), level) for level in levels]
    assert_same_bits(loaded, model, X)


def test_column_names_keep_their_type(reload_model):
    names = [7, "7", 2.5, b"x", None, ("a", (1, 2)), dt.date(2020, 1, 2), dt.datetime(2020, 1, 2)]
    X = {name: np.arange(6.0) * (j + 1) % 4 for j, name in enumerate(names)}
    model = MixedNB(columns={7: "poisson", ("a", (1, 2)): "ignore"}).fit(X, [0, 1] * 3)
    loaded = reload_model(model)
    assert [(type(n), n) for n in loaded.likelihoods_] == [(type(n), n) for n in names]
    assert loaded.columns == model.columns
    assert_same_bits(loaded, model, dict(reversed(X.items())))


def test_frames_are_still_matched_by_name(reload_model):
    X, y = draw_example_rows("GaussianNB")
    frame = pd.DataFrame(X, columns=list("abcd"))
    assert reload_model(GaussianNB().fit(frame, y)).feature_names_in_.tolist() == list("abcd")
    frame.columns = pd.date_range("2020", periods=4, tz="UTC")
    model = MixedNB(columns={np.int64(1): "binned"}).fit(frame, y)
    assert_same_bits(reload_model(model), model, frame.iloc[:, ::-1])


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_empty_and_coarsened_columns_round_trip(likelihood, reload_model):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=3000)
    X = {"many": rng.exponential(y + 1), "none": np.full(3000, np.nan)}
    X["some"] = np.where(y == 1, np.nan, X["many"])
    X["unnamed"], X["day"] = X["none"], y.astype("M8[D]")
    model = MixedNB(dict.fromkeys(["many", "none", "some"], likelihood)).fit(X, y)
    loaded = reload_model(model)
    assert loaded.likelihoods_ == model.likelihoods_
    assert loaded.column_kinds_ == model.column_kinds_
    assert_same_bits(loaded, model, X)
    X = {name: column[::-1] for name, column in X.items()} | {"none": X["many"], "unnamed": y}
    assert_same_bits(loaded.partial_fit(X, y), model.partial_fit(X, y), X)
    assert_same_bits(reload_model(model), model, X)


def test_deferred_sparse_batches_are_saved(reload_model):
    X = sp.random_array((20, 5000), density=0.001, format="csr", rng=0)
    model = MultinomialNB().fit(X, np.arange(20) % 2).partial_fit(X[:4], [1, 1, 1, 0])
    assert reload_model(model).class_count_.tolist() == [11, 13]
    assert_same_bits(reload_model(model), model, X)


def test_the_parameters_are_those_of_the_fit(reload_model):
    X, y = draw_example_rows("MultinomialNB")
    model = MultinomialNB(alpha=np.float32(0.5)).fit(X, y).set_params(alpha=9, n_jobs=np.int64(1))
    loaded = reload_model(model)
    assert (loaded.alpha, loaded.n_jobs) == (0.5, 1)
    assert_same_bits(loaded, model, X)


def test_padding_for_min_categories_is_not_learned(reload_model):
    model = reload_model(fastnb.CategoricalNB(min_categories=9).fit([[0], [1]], [0, 1]))
    assert model.n_categories_.tolist() == [9]
    model.set_params(min_categories=None).partial_fit([[2]], [0])
    assert model.n_categories_.tolist() == [3]


def test_notes_round_trip(path):
    notes = {"source": "é.csv", "rows": [1, 2.5, None, {"a": True}]}
    fastnb.save(fit_example("GaussianNB"), path, notes)
    assert storage.load_with_notes(path)[1] == notes
    fastnb.save(fit_example("GaussianNB"), path)
    assert storage.load_with_notes(str(path))[1] == {}


def test_loading_imports_no_large_library_and_runs_no_kernel():
    code = """if True:
        import sys
        from fastnb import model_file
        from fastnb.kernels import loader
        print(*(model_file.read_model(path)[0].spec.name for path in sys.argv[1:]))
        print(len(loader.addresses), *{"sklearn", "pandas", "numba"} & set(sys.modules))
    """
    files = [STORED / "v1" / f"{name}.fnb" for name in NAMES]
    output = subprocess.check_output([sys.executable, "-c", code, *files], text=True, timeout=120)
    assert output.split() == [*NAMES, "0"]


class Subclass(GaussianNB):
    pass


class Search:
    best_estimator_ = GaussianNB()


TWO_ROWS = [[0.0], [1.0]], [0, 1]
REFUSED = {
    "from_sklearn": lambda: naive_bayes.GaussianNB().fit(*TWO_ROWS),
    "best_estimator_": Search,
    "subclass": lambda: Subclass().fit(*TWO_ROWS),
    "in column 'x', the level .* Fraction": lambda: MixedNB().fit(
        {"x": ["a", Fraction(1, 3)]}, [0, 1]
    ),
    "column name .* frozenset": lambda: MixedNB().fit({frozenset(): [1, 2]}, [0, 1]),
    "column name .* Timestamp": lambda: MixedNB().fit({pd.Timestamp(1): [1, 2]}, [0, 1]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_a_file_cannot_hold_is_refused(message, path):
    model = REFUSED[message]()
    with pytest.raises(ValueError, match=message):
        fastnb.save(model, path)
    assert not list(path.parent.iterdir())


def test_an_unfitted_model_and_bad_notes_are_refused(path):
    with pytest.raises(NotFittedError):
        fastnb.save(GaussianNB(), path)
    for notes in ({"a": object()}, {"a": np.nan}, ["a"]):
        with pytest.raises(ValueError, match="notes"):
            fastnb.save(fit_example("GaussianNB"), path, notes)


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file(step, failure, path, monkeypatch):
    fastnb.save(fit_example("GaussianNB"), path)
    before, model = path.read_bytes(), fit_example("MultinomialNB")

    def fail(*arguments):
        raise failure

    monkeypatch.setattr(os, step, fail)
    with pytest.raises(type(failure)):
        fastnb.save(model, path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
def test_saving_keeps_a_link_and_the_permissions(path):
    path.touch(0o600)
    link = path.with_name("latest.fnb")
    link.symlink_to(path)
    fastnb.save(fit_example("GaussianNB"), link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert isinstance(fastnb.load(path), GaussianNB)


def test_missing_directory_error_names_the_path(path):
    with pytest.raises(FileNotFoundError) as caught:
        fastnb.save(fit_example("GaussianNB"), path / "model.fnb")
    assert caught.value.filename == str(path / "model.fnb")
