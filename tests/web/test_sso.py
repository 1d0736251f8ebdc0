import subprocess
import sys
from contextlib import contextmanager, suppress
from functools import partial

import httpx
import pytest

from laserscar_pacs.db.states import UserRole
from laserscar_pacs.jobs.operations import accounts
from tests.support.peers import free_port, wait_until
from tests.support.web import Visitor, served

ROLES = {"eyes": "grader", "pacs": "administrator"}


@pytest.fixture(scope="module")
def provider():
    port = free_port()
    command = [
        sys.executable,
        "-m",
        "tests.support.oidc_provider",
        "--port",
        str(port),
        "--host",
        "127.0.0.1",
    ]
    with (
        subprocess.Popen(command, stderr=subprocess.DEVNULL) as process,
        Visitor(f"http://127.0.0.1:{port}") as client,
    ):

        def answers():
            with suppress(httpx.TransportError):
                return client.get("/.well-known/openid-configuration")

        try:
            wait_until(answers)
            yield client
        finally:
            process.terminate()


@contextmanager
def visiting(site, issuer):
    (secret := site.folder / "secret").write_text("sesame")
    port = free_port()
    sso = {"issuer": str(issuer), "client_id": "node", "client_secret_file": secret, "roles": ROLES}
    sso["own_url"] = f"http://127.0.0.1:{port}"
    with served(site, port=port, sso=sso) as address, Visitor(address) as visitor:
        yield visitor


def sign_in(visitor, provider, name, groups, to="/"):
    """Returns the address to which the provider sends the browser back."""
    provider.put(f"/users/{name}", json={"preferred_username": name, "groups": groups})
    asked = visitor.get("/login/sso", params={"to": to}).headers["location"]
    return provider.post(asked, data={"sub": name}).headers["location"]


def test_groups_give_the_role_at_each_sign_in(sqlite_site, provider):
    with visiting(sqlite_site, provider.base_url) as visitor:
        assert "/login/sso?to=" in visitor.get("/login").text
        back = visitor.get(sign_in(visitor, provider, "Ann", ["eyes", "pacs"], "/operations"))
        assert (back.headers["location"], visitor.get("/operations").status_code) == (
            "/operations",
            200,
        )
        visitor.get(sign_in(visitor, provider, "Ann", "eyes"))
        assert [visitor.get(path).status_code for path in ("/", "/operations")] == [200, 403]
        assert visitor.get(sign_in(visitor, provider, "Ann", ["canteen"])).status_code == 403
        assert visitor.get("/").status_code == 303
    assert [actor for actor, _ in sqlite_site.audit("logged_in")] == ["sso:ann"] * 2


def test_it_takes_over_no_local_account_and_no_other_browser(sqlite_site, provider):
    with visiting(sqlite_site, provider.base_url) as visitor, Visitor(visitor.base_url) as other:
        back = sign_in(visitor, provider, "administrator", ["eyes"], "//elsewhere.example")
        assert (other.get(back).status_code, other.get("/").status_code) == (502, 303)
        assert visitor.get(back).headers["location"] == "/"
        assert visitor.get("/operations").status_code == 403
        assert other.log_in("sso:administrator").status_code == 401
        sqlite_site.do("users", "remove", "sso:administrator")
        assert visitor.get("/").status_code == 303


def test_local_accounts_work_while_the_provider_is_down(sqlite_site):
    with visiting(sqlite_site, f"http://127.0.0.1:{free_port()}") as visitor:
        assert "use a local account" in visitor.get("/login/sso").text
        visitor.log_in("grader")
        assert visitor.get("/").status_code == 200


def test_a_namesake_is_another_user(sqlite_site):
    log_in = partial(accounts.log_in_vouched, sqlite_site.node, address="127.0.0.1")
    first = log_in("1", "jsmith", UserRole.GRADER)
    assert log_in("2", "JSmith", None) is None
    other = log_in("2", "JSmith", UserRole.VIEWER)
    names = [accounts.logged_in(sqlite_site.node, each).name for each in (first, other)]
    assert names[0] == "sso:jsmith" != names[1]
