"""Each kind of bad file gets its own error, and costs no more memory than it has bytes."""

import pickle
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest

import fastnb
from fastnb import model_file
from tests.storage.examples import STORED, pack, unpack, update_checksum


def read_stored_file(name, version=1):
    return (STORED / f"v{version}" / f"{name}.fnb").read_bytes()


@pytest.fixture
def assert_rejected(tmp_path):
    def check(data, message):
        path = tmp_path / "model.fnb"
        path.write_bytes(data)
        tracemalloc.start()
        try:
            with pytest.raises(ValueError, match=rf"model\.fnb is {message}"):
                model_file.read_model(path)
            assert tracemalloc.get_traced_memory()[1] < 500_000 + 40 * len(data)
        finally:
            tracemalloc.stop()

    return check


def test_truncation_is_detected(assert_rejected):
    data = read_stored_file("BernoulliNB")
    for length in range(len(data)):
        assert_rejected(data[:length], "truncated")


def test_the_checksum_covers_every_byte(assert_rejected):
    data = read_stored_file("BernoulliNB")
    for i in range(len(data)):
        assert_rejected(data[:i] + bytes([data[i] ^ 1 << i % 8]) + data[i + 1 :], ".*damaged")
    assert_rejected(data + b"\n", ".*damaged")


def test_other_formats_are_detected(assert_rejected, tmp_path):
    np.savez(tmp_path / "arrays.npz", x=np.arange(3))
    for data in (pickle.dumps(fastnb.GaussianNB()), b"a,b\n1,2\n"):
        assert_rejected(data, "not a fastnb model file")
    assert_rejected((tmp_path / "arrays.npz").read_bytes(), "not a fastnb model file")


def test_version_is_checked_first(assert_rejected):
    assert_rejected(pack({"version": 3}, {"unknown": b""}), "newer .* version is 3")


def test_a_broken_archive_with_a_right_checksum(assert_rejected):
    data = read_stored_file("GaussianNB")
    manifest, members = unpack(data)
    bomb = pack(manifest, members | {"all/planes": bytes(1 << 24)}, zipfile.ZIP_DEFLATED)
    assert_rejected(bomb, "inconsistent.*compressed")
    sizes = data.rindex(b"PK\x01\x02") + 20
    claim = data[:sizes] + struct.pack("<II", 1 << 31, 1 << 31) + data[sizes + 8 :]
    assert_rejected(update_checksum(claim), "inconsistent.*claim more bytes")
    assert_rejected(pack(manifest, members | {"extra": b"1"}), "inconsistent.*belongs to no block")
    for text in (b"[" * 100_000, b"\xff", b"{", b"[]", b'{"version": ' + b"9" * 5000 + b"}"):
        assert_rejected(pack(text, members), "inconsistent")


WIDE_STRINGS = ["x" * 20_000] + [""] * 20_000
FIELDS = [
    ("GaussianNB", "version", 0, "no format version"),
    ("GaussianNB", "estimator", "os.system", "no estimator"),
    ("GaussianNB", "estimator", "MultinomialNB", "parameter 'alpha' is missing"),
    ("GaussianNB", "epsilon", -1.0, "epsilon"),
    ("GaussianNB", "n_jobs", 0, "n_jobs"),
    ("GaussianNB", "params/epsilon", 1.0, "not one of GaussianNB's"),
    ("GaussianNB", "params/priors", [0.5, 0.5], "Number of priors"),
    ("GaussianNB", "params/priors", WIDE_STRINGS, "malformed"),
    ("GaussianNB", "columns/count", 5, "planes has 384 bytes, not 480"),
    ("GaussianNB", "columns/names", ["a"], "names do not suit"),
    ("GaussianNB", "columns/kinds", ["numbers"] * 4, "wrong type"),
    ("GaussianNB", "classes/count", 10**6, "classes has 24 bytes"),
    ("GaussianNB", "classes/count", 10**6 + 1, "out of range"),
    ("GaussianNB", "classes/dtype", "<U99999999", "classes has 24 bytes"),
    ("GaussianNB", "classes/dtype", "i4,i4", "no known type"),
    ("GaussianNB", "classes/dtype", "|O", "'values' is missing"),
    ("GaussianNB", "blocks", [], "need the blocks"),
    ("GaussianNB", "blocks/0/kind", "sums", "must hold moments"),
    ("MultinomialNB", "params/alpha", [1.0], "alpha is an array"),
    ("CategoricalNB", "params/min_categories", 10**7, "counts has .* not 960,000,000"),
    ("CategoricalNB", "params/min_categories", WIDE_STRINGS, "malformed"),
    ("CategoricalNB", "columns/count", 2**31 - 2, "more columns than statistics"),
    ("MixedNB", "columns/count", 2**31 - 2, "names do not suit"),
    ("MixedNB", "columns/names/0", "steps", "names do not suit"),
    ("MixedNB", "columns/names/0", {"eval": "1"}, "no known type"),
    ("MixedNB", "columns/kinds/0", "colours", "kinds do not suit"),
    ("MixedNB", "params/numeric", "gaussian", "need the blocks"),
    ("MixedNB", "blocks/0/columns", [10], "do not follow"),
    ("MixedNB", "blocks/7/levels", [], "levels for each column"),
    ("MixedNB", "blocks/7/levels/0", [1, 1.0, 2, 3], "levels repeat"),
    ("MixedNB", "blocks/7/levels/0/0", None, "level is of the wrong type"),
    ("MixedNB", "blocks/7/levels/0/0", {"float": "nan"}, "NaN"),
]


@pytest.mark.parametrize(("name", "path", "value", "cause"), FIELDS, ids=lambda v: str(v)[:24])
def test_an_inconsistent_manifest(name, path, value, cause, assert_rejected):
    manifest, members = unpack(read_stored_file(name))
    *parents, last = (int(key) if key.isdecimal() else key for key in path.split("/"))
    record = manifest
    for key in parents:
        record = record[key]
    record[last] = value
    assert_rejected(pack(manifest, members), f"inconsistent.*{cause}")


@pytest.mark.parametrize(
    "path", ["", "columns", "classes", "rows", "blocks/0", "blocks/7", "params/columns"]
)
def test_unknown_manifest_key(path, assert_rejected):
    manifest, members = unpack(read_stored_file("MixedNB", 2))
    record = manifest
    for key in filter(None, path.split("/")):
        record = record[int(key) if key.isdecimal() else key]
    record["extension"] = 1
    assert_rejected(pack(manifest, members), "inconsistent.*unknown key 'extension'")


@pytest.mark.parametrize(
    ("section", "key", "value"),
    [("rows", "weight_norm", -1.0), ("rows", "min_weight", np.inf), ("columns", "discarded", [10])],
)
def test_invalid_version_2_field(section, key, value, assert_rejected):
    manifest, members = unpack(read_stored_file("MixedNB", 2))
    manifest[section][key] = value
    assert_rejected(pack(manifest, members), "inconsistent.*(invalid|out of range)")


ELEMENTS = [
    ("GaussianNB", "classes", "<i8", 0, 1, "repeat or are out of order"),
    ("GaussianNB", "class_weight", "<f8", 0, -1, "negative"),
    ("GaussianNB", "all/planes", "<f8", 5, np.nan, "missing numbers"),
    ("GaussianNB", "all/planes", "<f8", 0, 1000, "more rows than its classes"),
    ("MultinomialNB", "all/totals", "<f8", 0, np.inf, "infinite"),
    ("MultinomialNB", "all/totals", "<f8", slice(2), 1e308, "infinite"),
    ("CategoricalNB", "all/sizes", "<i8", 0, 0, "out of range"),
    ("CategoricalNB", "all/sizes", "<i8", 0, 2**26, "counts has"),
    ("CategoricalNB", "all/sizes", "<i8", 1, 1, "codes that its columns do not have"),
    ("MixedNB", "classes", "<u4", -1, 0x110000, "no value of its type"),
    ("MixedNB", "binned.0/shifts", "<i8", 0, 55, "out of range"),
    ("MixedNB", "binned.0/shifts", "<i8", 0, 30, "key out of range"),
    ("MixedNB", "binned.0/sizes", "<i8", 0, 1025, "out of range"),
    ("MixedNB", "binned.0/keys", "<i8", -1, 0, "out of order"),
    ("MixedNB", "binned.0/counts", "<f8", slice(3), 0, "has no count"),
    ("MixedNB", "categorical.0/rows", "<i8", 0, 0, "has no row"),
]


@pytest.mark.parametrize(("name", "member", "dtype", "index", "value", "cause"), ELEMENTS)
def test_an_inconsistent_array(name, member, dtype, index, value, cause, assert_rejected):
    manifest, members = unpack(read_stored_file(name))
    array = np.frombuffer(members[member], dtype).copy()
    array[index] = value
    assert_rejected(pack(manifest, members | {member: array.tobytes()}), f"inconsistent.*{cause}")
