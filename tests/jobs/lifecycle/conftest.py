import pytest

from tests.support.archive import FaultyArchive
from tests.support.reconciling import start


@pytest.fixture
def archive():
    with FaultyArchive() as peer:
        yield peer


@pytest.fixture
def live(sqlite_site, archive, pacs):
    start(sqlite_site, archive, pacs)
    return sqlite_site
