import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial

import httpx
import pytest

from laserscar_pacs.config import SsoSettings
from laserscar_pacs.db.states import UserRole
from laserscar_pacs.jobs.operations import accounts
from laserscar_pacs.jobs.operations.sign_on import SignOnRefusal, refusal_of, role_of
from tests.support.peers import free_port, wait_until
from tests.support.site import DOUBTFUL
from tests.support.web import Visitor, served

ROLES = {"eyes": "grader", "pacs": "administrator"}
SETTINGS = SsoSettings.model_construct(roles={"eyes": "grader", "/it/pacs": "administrator"})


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
def visiting(site, issuer, **more):
    (secret := site.folder / "secret").write_text("sesame")
    port = free_port()
    sso = {"issuer": str(issuer), "client_id": "node", "client_secret_file": secret, "roles": ROLES}
    sso["own_url"] = f"http://127.0.0.1:{port}"
    with served(site, port=port, sso=sso | more) as address, Visitor(address) as visitor:
        yield visitor


def sign_in(visitor, provider, name, groups, to="/", **claims):
    """Returns the address to which the provider sends the browser back. None omits a claim."""
    asked = visitor.get("/login/sso", params={"to": to}).headers["location"]
    claims = {"preferred_username": name, "groups": groups, "auth_time": int(time.time())} | claims
    provider.put(f"/users/{name}", json={k: v for k, v in claims.items() if v is not None})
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


def test_the_next_person_at_a_computer_does_not_get_the_last_ones_login(sqlite_site, provider):
    with visiting(sqlite_site, provider.base_url) as visitor:
        asked = httpx.URL(visitor.get("/login/sso").headers["location"]).params
        assert (asked["prompt"], asked["max_age"]) == ("login", "0")
        for auth_time, cause in (
            (int(time.time()) - 600, "reused an earlier"),
            (None, "auth_time"),
        ):
            back = visitor.get(sign_in(visitor, provider, "Ann", ["eyes"], auth_time=auth_time))
            assert (back.status_code, cause in back.text) == (403, True)
            assert visitor.get("/").status_code == 303
    failed = [(actor, details["cause"]) for actor, details in sqlite_site.audit("login_failed")]
    assert failed == [("sso:ann", "old_login"), ("sso:ann", "no_auth_time")]


def test_a_shared_computer_in_a_browser(sqlite_site, provider, sit_down):
    site = sqlite_site
    study = f"/studies/{site.visit(left=DOUBTFUL).study_instance_uid}"
    with visiting(site, provider.base_url) as visitor:
        person = sit_down(str(visitor.base_url.join(study)), "viewer")
        page = person.page

        def sign_on(name, seconds_ago=0):
            person.click("Sign in with your organisation", "link")
            page.locator("[name=sub]").fill(name)
            claims = {"groups": ["/eyes"], "auth_time": int(time.time()) - seconds_ago}
            provider.put(f"/users/{name}", json={"preferred_username": name} | claims)
            person.press("Enter")

        person.click("Log out")
        sign_on("Ann")
        person.click("P1", "link")
        person.looks_at("Left eye, image 1 of 1")
        site.advance(minutes=31)
        person.press("1")
        person.reads("The form is kept", ".login")
        sign_on("Ann")
        person.reads("Saved. Left eye: Scars.")
        person.click("Log out")
        sign_on("Ann", seconds_ago=600)
        person.reads("reused an earlier login", ".login")
        sign_on("Bob")
        person.reads("sso:bob, grader", ".account")
    assert site.sql("SELECT reviewer, verdict FROM reviews") == [("sso:ann", "present")]


def test_a_site_can_do_without_a_fresh_login(sqlite_site, provider):
    with visiting(sqlite_site, provider.base_url, fresh_login=False) as visitor:
        assert "prompt" not in visitor.get("/login/sso").headers["location"]
        visitor.get(sign_in(visitor, provider, "Ann", ["eyes"], auth_time=None))
        assert visitor.get("/").status_code == 200


@pytest.mark.parametrize("clock_error", [-3600, 0, 3600])
def test_a_login_is_fresh_if_it_happened_while_the_browser_was_away(clock_error):
    now = time.time() + clock_error
    claims = {"iat": now, "auth_time": now - 40, "groups": []}
    assert refusal_of(claims, SETTINGS, seconds_away=41) is None
    assert refusal_of(claims, SETTINGS, seconds_away=1) is SignOnRefusal.OLD_LOGIN


@pytest.mark.parametrize(
    ("groups", "role"),
    [
        (["/eyes"], "grader"),
        ("/eyes", "grader"),
        (["/eyes", "/it/pacs"], "administrator"),
        (["/students/eyes", "/eyes/students", "//eyes", "pacs", "Eyes", {"eyes": 1}], None),
    ],
)
def test_a_group_is_known_by_its_name_or_its_whole_path(groups, role):
    assert role_of({"groups": groups}, SETTINGS) == role


def test_too_many_groups_are_named_as_the_cause_and_cost_no_account(sqlite_site, provider):
    with visiting(sqlite_site, provider.base_url) as visitor, Visitor(visitor.base_url) as other:
        visitor.get(sign_in(visitor, provider, "Ann", ["/eyes"]))
        for overage in ({"_claim_names": {"groups": "src1"}}, {"hasgroups": True}):
            back = other.get(sign_in(other, provider, "Ann", None, **overage))
            assert (back.status_code, "at most 200" in back.text) == (403, True)
            assert [each.get("/").status_code for each in (visitor, other)] == [200, 303]
        assert "sso:ann" in sqlite_site.do("users", "list").out
        # A provider sends no claim at all for a person who has left their last group.
        assert "sent no claim" in other.get(sign_in(other, provider, "Ann", None)).text
        assert visitor.get("/").status_code == 303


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


def test_a_log_out_is_audited_once(sqlite_site):
    secret = accounts.log_in_vouched(sqlite_site.node, "1", "ann", UserRole.GRADER, "127.0.0.1")
    for each in (secret, secret, ""):
        accounts.log_out(sqlite_site.node, each)
    assert sqlite_site.audit("logged_out") == [("sso:ann", {})]
