import pytest
import torch

from tests.support.bundles import one_thread
from tests.support.labelled import write_site


@pytest.fixture(autouse=True, scope="module")
def _one_thread():
    """For the module, so that it covers the module's fixtures too."""
    with one_thread():
        yield


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """The labels file of 24 patients with two eyes each; half of them are lasered."""
    return write_site(tmp_path_factory.mktemp("site"), patients=24, seed=0)


@pytest.fixture(scope="session")
def other_site(tmp_path_factory):
    return write_site(tmp_path_factory.mktemp("other-site"), patients=12, seed=1)
