"""The pytest-benchmark suite: one table for each case and call, with a row for each library."""

import numpy as np
import pytest

from benchmarks.cases import SUITE_CALLS, SUITE_CASES, SUITE_LIBRARIES
from benchmarks.peers import MIN_AGREEMENT, build_calls, compute_expected_labels


@pytest.mark.parametrize("library", SUITE_LIBRARIES)
@pytest.mark.parametrize("call", SUITE_CALLS)
@pytest.mark.parametrize("case", SUITE_CASES, ids=repr)
def test_speed(benchmark, case, call, library):
    calls = build_calls(library, case)
    if not calls:
        pytest.skip(f"not a case for {library}")
    assert np.mean(calls["predict"]() == compute_expected_labels(library, case)) >= MIN_AGREEMENT
    calls[call]()  # may compile
    benchmark.group = f"{case}: {call}"
    benchmark(calls[call])
