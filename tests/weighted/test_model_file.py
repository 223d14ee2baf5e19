"""A damaged file of a `WeightedNB` is refused, or gives valid probabilities."""

import contextlib
import random

import numpy as np
import pytest

import fastnb
from tests.assertions import assert_distribution
from tests.storage.examples import pack, unpack
from tests.storage.mutations import FLOATS, INTEGERS, damage_manifest
from tests.weighted.tables import make_frame

INTEGER_MEMBERS = "classes", "used", "sizes", "coarse_codes", "/pairs"


def damage_member(rng, data):
    manifest, members = unpack(data)
    name = rng.choice([name for name in members if members[name] and "tokens" not in name])
    is_integer = name.endswith(INTEGER_MEMBERS)
    array = np.frombuffer(members[name], "<i8" if is_integer else "<f8").copy()
    array[rng.randrange(len(array))] = rng.choice([*INTEGERS, 16, 17] if is_integer else FLOATS)
    return pack(manifest, members | {name: array.tobytes()})


@pytest.mark.parametrize("damage", [damage_member, damage_manifest])
def test_damage_is_refused_or_harmless(damage, tmp_path):
    X, y = make_frame(800)
    X["note"], path = np.array(["aa bb", "bb cc", "cc dd"])[y], tmp_path / "model.fnb"
    X.loc[50:, "note"] = None
    model = fastnb.WeightedNB(columns={"note": "tokens"}).fit(X, y)
    assert model.pairs_
    fastnb.save(model, path)
    intact, n_loaded = path.read_bytes(), 0
    for seed in range(300):
        path.write_bytes(damage(random.Random(seed), intact))
        try:
            loaded = fastnb.load(path)
        except ValueError as error:
            assert str(error).startswith(f"{path} is "), error
            continue
        n_loaded += 1
        with contextlib.suppress(ValueError):  # the columns may no longer match
            assert_distribution(loaded.predict_proba(X[:40]))
            loaded.explain(X[:2])
    assert 0 < n_loaded < 300
