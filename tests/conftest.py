import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.assertions")

from fastnb.kernels import loader  # noqa: E402
from fastnb.kernels.registry import list_variants  # noqa: E402
from tests.cases import FAMILIES  # noqa: E402
from tests.installs import Install  # noqa: E402

# No deadline: the machine may be busy.
settings.register_profile(
    "seeded",
    max_examples=25,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.register_profile(
    "thorough", settings.get_profile("seeded"), max_examples=1000, derandomize=False
)
settings.load_profile("seeded")


@pytest.fixture(params=FAMILIES, ids=repr)
def family(request):
    """Each estimator in turn. A test restricts it with `parametrize("family", ...)`."""
    return request.param


@pytest.fixture(scope="session")
def test_data():
    """The directory of public data sets and acceptance scripts, which is not in the repository."""
    directory = os.environ.get("FASTNB_TEST_DATA")
    if not directory:
        pytest.skip("FASTNB_TEST_DATA is not set")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def install(tmp_path_factory):
    """A private copy of the package, for tests that start processes."""
    return Install(tmp_path_factory.mktemp("install"))


@pytest.fixture(scope="module", autouse=True)
def check_requested_variants():
    """Every kernel that a test uses is one that the build compiles."""
    before = set(loader.addresses)
    yield
    assert set(loader.addresses) - before - set(list_variants()) == set()
