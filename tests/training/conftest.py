import pytest
import torch

from tests.support.labelled import write_site


@pytest.fixture(autouse=True)
def one_thread():
    """Tiny networks gain nothing from more, and threads spin when cores are shared."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """The labels file of 24 patients with two eyes each; half of them are lasered."""
    return write_site(tmp_path_factory.mktemp("site"), patients=24, seed=0)


@pytest.fixture(scope="session")
def other_site(tmp_path_factory):
    return write_site(tmp_path_factory.mktemp("other-site"), patients=12, seed=1)
