"""The instruction set that this process runs kernels in, and its vector widths."""

import os
import sys
from pathlib import Path

import llvmlite.binding as llvm

OBJECT_DIRECTORY = Path(__file__).parents[1] / "kernels" / "objects"  # one subdirectory a target

# The x86-64 microarchitecture levels, with the features that each adds to the one before it.
X86_LEVELS = {
    "x86-64-v2": ("sse4.2", "sse4.1", "ssse3", "sse3", "popcnt", "cx16", "sahf"),
    "x86-64-v3": ("avx2", "avx", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe", "xsave"),
    "x86-64-v4": ("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"),
}


def list_targets(host_features: dict[str, bool], name: str, features: str | None) -> list[str]:
    """List the targets that a host can run, best first.

    `name` and `features` are the values of NUMBA_CPU_NAME and NUMBA_CPU_FEATURES. They can remove
    the higher levels, but never add one.
    """
    if name in X86_LEVELS:
        features = ",".join(f"+{added[0]}" for level, added in X86_LEVELS.items() if level <= name)
    elif name == "generic" and features is None:
        features = ""
    targets: list[str] = []
    for level, added in X86_LEVELS.items():
        is_excluded = targets and features is not None and f"+{added[0]}" not in features.split(",")
        if is_excluded or not all(map(host_features.get, added)):
            break
        targets.insert(0, level)
    return targets or ["generic"]


SUPPORTED_TARGETS = list_targets(
    llvm.get_host_cpu_features(),
    os.environ.get("NUMBA_CPU_NAME", ""),
    os.environ.get("NUMBA_CPU_FEATURES"),
)
# The -X option is for processes that compile code and do not run it.
NAME: str = sys._xoptions.get("fastnb_target") or next(  # type: ignore[assignment]
    (name for name in SUPPORTED_TARGETS if (OBJECT_DIRECTORY / name).is_dir()),
    SUPPORTED_TARGETS[0],
)
FEATURES = ",".join(
    f"+{feature}" for level, added in X86_LEVELS.items() if level <= NAME for feature in added
)


def has_feature(feature: str) -> bool:
    """Return whether the target has an LLVM feature, such as ``avx2``."""
    return f"+{feature}" in FEATURES.split(",")


_IS_ARM = llvm.get_process_triple().startswith(("aarch64", "arm64"))
REGISTER_BYTES = 64 if has_feature("avx512f") else 32 if has_feature("avx") else 16
REGISTERS = 32 if has_feature("avx512f") or _IS_ARM else 16
LINE_BYTES = 64
LANES = REGISTER_BYTES // 8  # float64 values in a register

# AMD's Zen has a low-latency last-level cache, which is best kept for a large table. On Intel's
# servers the table must be prefetched, and non-temporal reads of the input stall.
HAS_FAST_L3 = llvm.get_host_cpu_name().startswith("znver")
