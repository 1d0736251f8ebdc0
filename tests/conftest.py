import os
import time
from pathlib import Path

import hypothesis
import pytest

from tests.support.peers import Pacs
from tests.support.postgres import Postgres
from tests.support.programs import find_program
from tests.support.site import Site

SHARED = Path(__file__).resolve().parents[2] / "shared"

# Pages and problems give times in the machine's zone. Programs that a test starts inherit this one.
os.environ["TZ"] = "UTC"
time.tzset()

# The same examples on every run, and no verdict on how fast the machine is.
hypothesis.settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def shared():
    """Real photographs and camera files, which may not be redistributed."""
    if not (SHARED / "cameras").is_dir():
        pytest.skip("needs the folder of real photographs beside the checkout")
    return SHARED


@pytest.fixture(scope="session")
def program():
    """Finds a system program, or skips the test."""
    return find_program


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that skips, CUDA aside")
    parser.addoption("--fast", action="store_true", help="leave out tests that need other programs")
    parser.addoption(
        "--pin", action="store_true", help="record the surface, or the manual's output"
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("--fast"):
        outside = {"postgres", "program", "shared"}
        items[:] = [
            item
            for item in items
            if outside.isdisjoint(item.fixturenames) and "postgresql" not in item.name
        ]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        reason = str(report.longrepr)
        if "CUDA" not in reason:
            report.outcome, report.longrepr = "failed", f"skipped, which CI forbids: {reason}"
    return report


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch, tmp_path_factory):
    """No test may reach the data or the peers of a node that is installed on this machine."""
    for name in [name for name in os.environ if name.startswith("LASERSCAR_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path_factory.getbasetemp()))


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    """An empty database of each kind. None means the default, SQLite in the data folder."""
    if request.param == "sqlite":
        return None
    postgres = request.getfixturevalue("postgres")
    url = postgres.new_database()
    request.addfinalizer(lambda: postgres.drop(url))
    return url


@pytest.fixture(scope="session")
def tiny_bundle(tmp_path_factory):
    """Cheap to run. Under 0.2 is absent, and from 0.8 present."""
    from tests.support.bundles import write_tiny_bundle

    return write_tiny_bundle(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def pacs():
    with Pacs() as peer:
        yield peer


@pytest.fixture
def site(tmp_path, database_url, tiny_bundle):
    """A node whose jobs the test runs one by one, on each database, with a clock of its own."""
    with Site(tmp_path, database_url, tiny_bundle) as site:
        yield site


@pytest.fixture
def sqlite_site(tmp_path, tiny_bundle):
    """For a test whose subject is not the database."""
    with Site(tmp_path, None, tiny_bundle) as site:
        yield site
