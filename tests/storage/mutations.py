"""Seeded damage to model files and sparse matrices.

``python -m tests.storage.mutations START STOP`` tries those seeds and prints what became of each.
"""

import contextlib
import faulthandler
import functools
import random
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from numpy.testing import assert_allclose

import fastnb
from tests.assertions import assert_distribution
from tests.cases import FAMILIES
from tests.storage.examples import NAMES, STORED, draw_example_rows, pack, unpack, update_checksum

INTEGERS = [-(2**63), -(2**31), -2, -1, 0, 1, 2, 3, 5, 54, 64, 1025, 10**6, 2**31 - 1, 2**63 - 1]
FLOATS = [-1e308, -1.0, -0.0, 0.0, 5e-324, 1e-300, 0.5, 1.0, 1e150, 1.7e308, np.inf, np.nan]
WORDS = ["", "text", "dates", "gaussian", "ignore", "auto", "keys", "all", "|O", "|b1", "<f8"]
WORDS += ["<U2", "|S8", "<M8[s]", ">i8", "height", *NAMES]
OTHERS = [None, True, False, 10**400, [], [[]], [0], [1, 2, 3], {}, {"tuple": []}, {"dict": []}]
SEED_TIMEOUT_SECONDS = 120  # past this, it hangs; one seed may have to compile its kernels


@functools.cache
def read_stored_file(name, version):
    return (STORED / f"v{version}" / f"{name}.fnb").read_bytes()


def damage_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        start, length = rng.randrange(len(data) + 1), rng.choice([1, 2, 4, 8, 100])
        old = data[start : start + length]
        data[start : start + length] = rng.choice(
            [
                bytes(byte ^ 1 << rng.randrange(8) for byte in old),
                rng.randbytes(len(old)),
                bytes(len(old)),
                b"\xff" * len(old),
                old[::-1],
                old * 2,
                b"",
            ]
        )
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.1 else data)


def iter_json_entries(value):
    """Every (container, key) in some JSON."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from iter_json_entries(value[key])


def damage_manifest(rng, data):
    manifest, members = unpack(data)
    entries = list(iter_json_entries(manifest))
    (record, key), (other, other_key), choice = (
        rng.choice(entries),
        rng.choice(entries),
        rng.random(),
    )
    if choice < 0.1:
        del record[key]
    elif choice < 0.2 and isinstance(record, list):
        record.insert(key, record[key])
    elif choice < 0.3 and isinstance(record, list):
        rng.shuffle(record)
    elif choice < 0.4 and not isinstance(other[other_key], dict | list):
        record[key] = other[other_key]
    else:
        same_type = {int: INTEGERS, float: FLOATS, str: WORDS}.get(type(record[key]), OTHERS)
        record[key] = rng.choice(rng.choice([same_type, INTEGERS + FLOATS + WORDS + OTHERS]))
    return pack(manifest, members)


def damage_arrays(rng, data):
    manifest, members = unpack(data)
    name, choice = rng.choice(list(members)), rng.random()
    is_integer = name.endswith(("classes", "sizes", "shifts", "keys", "rows"))
    array = np.frombuffer(members[name], "<i8" if is_integer else "<f8").copy()
    i, j = rng.randrange(len(array)), rng.randrange(len(array))
    if choice < 0.1:
        array = rng.choice([array[:i], np.append(array, array[i])])
    elif choice < 0.3:
        array[[i, j]] = array[[j, i]]
    else:
        array[i : i + rng.choice([1, 1, 3, len(array)])] = rng.choice(
            INTEGERS if is_integer else FLOATS
        )
    members[name] = array.tobytes()
    if choice > 0.95:
        del members[name]
    return pack(manifest, members)


def exercise_model(model, name, path):
    """Run every kernel that reads a model's statistics. The model may reject the rows."""
    X, y = draw_example_rows(name, 20, seed=3)
    one_row = {key: column[:1] for key, column in X.items()} if name == "MixedNB" else X[:1]
    fastnb.save(model, path)
    for table in (X, one_row) if name == "MixedNB" else (X, one_row, sp.csr_array(X)):
        with contextlib.suppress(ValueError):
            probabilities, labels = model.predict_proba(table), model.predict(table)
            assert_distribution(probabilities)
            assert np.isin(labels, model.classes_).all()
    with contextlib.suppress(ValueError):
        fastnb.merge([model, model]).predict(X)
    with contextlib.suppress(ValueError):
        model.partial_fit(X, y).predict(X)


def try_file(rng, kind, path):
    name = rng.choice([*NAMES, "MixedNB", "MixedNB"])
    intact = read_stored_file(name, rng.choice([1, 2]))
    data = FILE_DAMAGE[kind](rng, intact)
    path.write_bytes(data)
    try:
        model = fastnb.load(path)
    except ValueError as error:
        assert str(error).startswith(f"{path} is "), error
        return "refused"
    assert kind != "bytes" or data == intact, "a wrong checksum loaded"
    exercise_model(model, name, path)
    return "unchanged" if data == intact else "accepted"


def damage_structure(rng, X):
    """Modify a matrix's arrays without SciPy's validation."""
    parts = list(X.coords) if X.format == "coo" else [X.indices, X.indptr]
    parts = [part.astype(rng.choice(["i4", "i8"])) for part in parts] + [X.data.copy()]
    which, choice = rng.randrange(2), rng.random()
    array = parts[which]
    i, j = rng.randrange(len(array)), rng.randrange(len(array))
    if choice < 0.4:
        array[i] = np.array(rng.choice([*INTEGERS, *X.shape, X.nnz + 1])).astype(array.dtype)
    elif choice < 0.55:
        array[i] += rng.choice([-1, 1])
    elif choice < 0.7:
        array[[i, j]] = array[[j, i]]
    elif choice < 0.8:
        parts[which] = array.astype(rng.choice(["i1", "u2", "u4", "u8", ">i4", "f8", "?"]))
    else:
        which = rng.randrange(3)
        array = parts[which]
        parts[which] = rng.choice(
            [array[:i], np.tile(array, 2), array[None], array[::-1], array.repeat(2, axis=0)[::2]]
        )
    *structure, X.data = parts
    if X.format == "coo":
        X.coords = tuple(structure)
    else:
        X.indices, X.indptr = structure


def convert_to_dense(X):
    """Densify a matrix in Python loops, which fail if its structure is invalid."""
    dense, (height, width) = np.zeros(X.shape), getattr(X, "blocksize", (1, 1))
    if X.format == "coo":
        entries = list(zip(*(c.tolist() for c in X.coords), X.data, strict=True))
    else:
        starts, indices = X.indptr.tolist(), X.indices.tolist()
        assert starts[0] == 0 and starts == sorted(starts)
        assert len(starts) - 1 == (X.shape[1] if X.format == "csc" else X.shape[0] // height)
        entries = [
            (indices[at], line, X.data[at])
            if X.format == "csc"
            else (line, indices[at], X.data[at])
            for line in range(len(starts) - 1)
            for at in range(starts[line], starts[line + 1])
        ]
    for row, column, value in entries:
        assert 0 <= row * height < X.shape[0] and 0 <= column * width < X.shape[1]
        dense[row * height : (row + 1) * height, column * width : (column + 1) * width] += value
    return dense


def try_sparse(rng):
    family, n_rows = rng.choice(FAMILIES), rng.choice([1, 6, 70])
    dense, y = family.draw_data(80, 6, seed=rng.randrange(100))
    dense = np.abs(dense) * (np.arange(dense.size).reshape(dense.shape) % 5 > 1)
    dense[:, 0] += 1
    model, y = family.make_fastnb().fit(dense, y), y[:n_rows]
    X = sp.csr_array(dense[:n_rows]).asformat(rng.choice(["csr", "csr", "csc", "coo", "bsr"]))
    damage_structure(rng, X)
    call = rng.choice(
        [
            lambda X: model.predict_joint_log_proba(X),
            lambda X: family.make_fastnb().fit(X, y).predict_joint_log_proba(dense),
            lambda X: fastnb.merge([model]).partial_fit(X, y).predict_joint_log_proba(dense),
        ]
    )
    if n_rows == 1 and rng.random() < 0.5:
        call = model.compile().predict_proba_one
    try:
        result = call(X)
    except ValueError:
        return "refused"
    same = convert_to_dense(X) if result.ndim == 2 else convert_to_dense(X)[0]
    assert_allclose(result, call(same), rtol=1e-9, atol=1e-9)
    return "accepted"


FILE_DAMAGE = {
    "bytes": damage_bytes,
    "resealed": lambda rng, data: update_checksum(damage_bytes(rng, data[:-78]) + data[-78:]),
    "manifest": damage_manifest,
    "arrays": damage_arrays,
}
KINDS = [*FILE_DAMAGE, "sparse"]


def main(start, stop):
    warnings.simplefilter("ignore")
    faulthandler.enable()
    with tempfile.TemporaryDirectory() as directory:
        for seed in range(start, stop):
            rng, kind = random.Random(seed), KINDS[seed % len(KINDS)]
            print(seed, kind, end=" ", flush=True)
            faulthandler.dump_traceback_later(SEED_TIMEOUT_SECONDS, exit=True)
            print(
                try_sparse(rng) if kind == "sparse" else try_file(rng, kind, Path(directory, "m"))
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
