from contextlib import ExitStack

import pytest
from argon2 import PasswordHasher, profiles

from laserscar_pacs.jobs.operations import accounts
from tests.support.web import Visitor, served


@pytest.fixture(autouse=True)
def _cheap_hashes(monkeypatch):
    monkeypatch.setattr(accounts, "_hasher", PasswordHasher.from_parameters(profiles.CHEAPEST))


@pytest.fixture
def visit(site):
    """Call it for a new visitor, logged in if a name is given."""
    with ExitStack() as stack:
        address = stack.enter_context(served(site))

        def visitor(name=None):
            client = stack.enter_context(Visitor(address))
            if name:
                assert client.log_in(name).status_code == 303
            return client

        yield visitor
