"""Stored code may be missing, but damaged, stale or untrusted code never runs."""

import contextlib
import os
import shutil

import pytest

from fastnb.kernels import object_files
from fastnb.kernels.registry import list_variants
from tests.installs import Install, read_output

CHECK = "check_kernel(); print(get_origin())"
VARIANT, OTHER_VARIANT = list_variants()[:2]
needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs permission bits")


@pytest.fixture
def incomplete(tmp_path):
    """An install that lacks the one kernel of `check_kernel`."""
    return Install(tmp_path, omitted=["remap_codes"])


@contextlib.contextmanager
def make_read_only(install):
    """Yield options for a process that can write nowhere in an install, and has no home."""
    if os.name != "posix" or not (os.geteuid() or shutil.which("setpriv")):
        pytest.skip("needs enforced permission bits")
    # Permission bits apply to root only without this capability.
    launcher = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    directories = [install.package, *filter(os.path.isdir, install.package.rglob("*"))]
    for directory in directories:
        directory.chmod(0o555)
    before = sorted(install.package.rglob("*"))
    try:
        yield {"launcher": () if os.geteuid() else launcher, "HOME": str(install.package / "none")}
        assert sorted(install.package.rglob("*")) == before
    finally:
        for directory in directories:
            directory.chmod(0o755)


def test_read_only_install_needs_no_compiler_and_no_numba(tmp_path):
    code = """
        import fastnb
        check_model()
        fastnb.warmup.run()
        print(get_origin(), "numba" in sys.modules)
    """
    install = Install(tmp_path)
    with make_read_only(install) as options:
        assert install.run_script(code, **options)[-2:] == ["loaded", "False"]


def test_missing_kernel_compiles_without_a_cache_and_warmup_reports_it(incomplete):
    code = f"""
        import fastnb
        {CHECK}
        try:
            fastnb.warmup.run()
        except OSError as error:
            print("NUMBA_CACHE_DIR" in str(error))
    """
    with make_read_only(incomplete) as options:
        assert incomplete.run_script(code, **options) == ["compiled", "True"]


def test_warmup_fills_the_configured_cache(incomplete):
    cache = incomplete.directory / "cache"
    output = incomplete.run_script("import fastnb; fastnb.warmup.run()", NUMBA_CACHE_DIR=str(cache))
    assert str(cache) in " ".join(output)
    assert [file.parent.parent for file in incomplete.list_cache_files()] == [cache]
    assert incomplete.run_script(CHECK, NUMBA_CACHE_DIR=str(cache)) == ["loaded"]


def test_host_settings_do_not_change_the_code(tmp_path):
    installs = [Install(tmp_path / name, omitted=["remap_codes"]) for name in ("plain", "debug")]
    settings = {"NUMBA_DISABLE_JIT": "1", "NUMBA_OPT": "0", "NUMBA_BOUNDSCHECK": "1"}
    processes = [
        installs[0].start_script(CHECK),
        installs[1].start_script(CHECK, options=["-X", "lazy_imports=all"], **settings),
    ]
    assert list(map(read_output, processes)) == [["compiled"]] * 2
    (plain,), (debug,) = (install.list_cache_files() for install in installs)
    assert plain.read_bytes() == debug.read_bytes()


def test_processes_fill_a_cache_concurrently(incomplete):
    processes = [incomplete.start_script("check_kernel()") for _ in range(2)]
    assert list(map(read_output, processes)) == [[], []]
    assert incomplete.run_script(CHECK) == ["loaded"]


def test_change_to_an_imported_module_invalidates_the_code(tmp_path):
    install = Install(tmp_path)
    assert install.run_script(CHECK) == ["loaded"]
    with open(install.package / "kernels" / "simd.py", "a") as source:
        source.write("\nREVISION = 2\n")
    assert install.run_script(CHECK) == ["compiled"]


@pytest.mark.parametrize(
    "corrupt",
    [lambda data: b"", lambda data: data[:-1], lambda data: data[:40] + bytes(8) + data[48:]],
)
def test_corrupt_file_is_a_miss(tmp_path, corrupt):
    object_files.write_object(tmp_path, VARIANT, b"machine code" * 10)
    assert object_files.read_object(tmp_path, VARIANT) == b"machine code" * 10
    path = object_files.get_path(tmp_path, VARIANT)
    path.write_bytes(corrupt(path.read_bytes()))
    assert object_files.read_object(tmp_path, VARIANT) is None


def test_renamed_file_is_a_miss(tmp_path):
    object_files.write_object(tmp_path, VARIANT, b"code")
    object_files.get_path(tmp_path, VARIANT).rename(object_files.get_path(tmp_path, OTHER_VARIANT))
    assert object_files.read_object(tmp_path, OTHER_VARIANT) is None


@needs_posix
@pytest.mark.parametrize("is_file", [True, False])
def test_world_writable_cache_is_not_read(tmp_path, is_file):
    object_files.write_object(tmp_path, VARIANT, b"code")
    (object_files.get_path(tmp_path, VARIANT) if is_file else tmp_path).chmod(0o777)
    assert object_files.read_object(tmp_path, VARIANT) is None


@needs_posix
def test_world_writable_cache_is_skipped_for_writing(tmp_path, monkeypatch):
    shared, private = tmp_path / "shared", tmp_path / "private"
    shared.mkdir()
    shared.chmod(0o777)
    monkeypatch.setattr(object_files, "list_cache_directories", lambda: [shared, private])
    assert object_files.cache_object(VARIANT, b"code") == private
