"""The target is always one that the host can run."""

import pytest

from fastnb.runtime.cpu import X86_LEVELS, list_targets

V2, V3, V4 = X86_LEVELS
HASWELL = "+avx,+avx2,+fma,+f16c,+bmi,+bmi2"


def get_features(level):
    return {feature: name <= level for name, added in X86_LEVELS.items() for feature in added}


@pytest.mark.parametrize(
    ("host", "name", "features", "expected"),
    [
        (V4, "", None, [V4, V3, V2]),
        (V3, "", None, [V3, V2]),
        (V4, "haswell", HASWELL, [V3, V2]),
        (V4, "generic", None, [V2]),
        (V4, V3, None, [V3, V2]),
        (V3, V4, "", [V3, V2]),
        (V2, "haswell", HASWELL, [V2]),
        (V3, "skylake-avx512", HASWELL + ",+avx512f", [V3, V2]),
        ("", V4, None, ["generic"]),
    ],
)
def test_settings_only_lower_the_level(host, name, features, expected):
    assert list_targets(get_features(host), name, features) == expected


def test_level_needs_every_feature():
    assert list_targets(get_features(V4) | {"avx512vl": False}, "", None) == [V3, V2]
    assert list_targets(get_features(V4) | {"fma": False}, "", None) == [V2]
