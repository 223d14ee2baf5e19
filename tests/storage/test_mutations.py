"""No damaged file or sparse matrix crashes or hangs. FASTNB_MUTATIONS=10000 tries the full set."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.storage.mutations import KINDS

N_SEEDS = int(os.environ.get("FASTNB_MUTATIONS", 1000))
SEEDS_PER_PROCESS = 2500


@pytest.mark.parametrize("start", range(0, N_SEEDS, SEEDS_PER_PROCESS))
def test_mutations_are_refused_or_harmless(start):
    stop = min(start + SEEDS_PER_PROCESS, N_SEEDS)
    # In a process of its own, so that a crash names its seed and spares the other tests.
    result = subprocess.run(
        [sys.executable, "-m", "tests.storage.mutations", str(start), str(stop)],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, f"{result.stdout.splitlines()[-1:]}\n{result.stderr}"
    outcomes = [tuple(line.split()[1:]) for line in result.stdout.splitlines()]
    assert len(outcomes) == stop - start
    assert {(kind, "refused") for kind in KINDS} <= set(outcomes)
    assert {(kind, "accepted") for kind in ("manifest", "arrays", "sparse")} <= set(outcomes)
