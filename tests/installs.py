"""Private copies of the package, each with its own cache, and processes that use them."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import fastnb
from fastnb.kernels.object_files import find_object, get_path
from fastnb.kernels.registry import list_variants
from fastnb.runtime import cpu

TIMEOUT = 120
_SETTINGS = "NUMBA_CACHE_DIR", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "XDG_CACHE_HOME"

# `check_model` fits and scores enough rows for threads, and compares with the formula.
PRELUDE = """
import os, sys, threading
import numpy as np

X, y = np.random.default_rng(0).poisson(2, (60_000, 20)).astype(float), np.arange(60_000) % 3
counts = np.array([X[y == c].sum(axis=0) + 1 for c in range(3)])
weights = np.log(counts / counts.sum(axis=1, keepdims=True))
expected = np.einsum("ij,cj->ic", X, weights) + np.log(1 / 3)

def check_model(_=None):
    import fastnb
    assert fastnb.__file__.startswith(os.environ["PYTHONPATH"])
    joint = fastnb.MultinomialNB().fit(X, y).predict_joint_log_proba(X)
    np.testing.assert_allclose(joint, expected, rtol=1e-9)
    return 1 + sum(thread.name.startswith("fastnb") for thread in threading.enumerate())

def check_kernel():
    from fastnb.kernels.registry import get_kernel
    codes = np.array([1, -1, 0], np.int32)
    get_kernel("remap_codes")(codes, 3, np.array([-1, 7, 9], np.int32), codes)
    assert codes.tolist() == [9, -1, 7], codes

def get_origin():
    from fastnb.kernels import loader
    return "compiled" if loader._get_compiler.cache_info().currsize else "loaded"
"""


class Install:
    """A copy of the package with the precompiled code of all factories but the `omitted` ones."""

    def __init__(self, directory, omitted=()):
        self.directory, self.package, self.script_count = directory, directory / "fastnb", 0
        ignore = shutil.ignore_patterns("__pycache__", "objects")
        shutil.copytree(Path(fastnb.__file__).parent, self.package, ignore=ignore)
        self.objects = self.package / "kernels" / "objects" / cpu.NAME
        self.objects.mkdir(parents=True)
        for variant in list_variants():
            if variant.name not in omitted and (found := find_object(variant)):
                shutil.copy(get_path(found[0], variant), self.objects)

    def list_cache_files(self):
        return sorted(set(self.directory.rglob("*.bin")) - set(self.objects.iterdir()))

    def start_script(self, code, launcher=(), options=(), **settings):
        self.script_count += 1
        script = self.directory / f"script{self.script_count}.py"
        script.write_text(PRELUDE + textwrap.dedent(code))
        environment = {name: value for name, value in os.environ.items() if name not in _SETTINGS}
        environment |= {"PYTHONPATH": str(self.directory), "HOME": str(self.directory / "home")}
        return subprocess.Popen(
            [*launcher, sys.executable, *options, script],
            env=environment | settings,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def run_script(self, code, **options):
        return read_output(self.start_script(code, **options))


def read_output(process):
    """Return the words that a process prints. It must succeed, and write no error or warning."""
    try:
        output, errors = process.communicate(timeout=TIMEOUT)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise
    assert (process.returncode, errors) == (0, ""), errors
    return output.split()
