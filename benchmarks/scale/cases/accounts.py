"""Users, tokens and logging in."""

from functools import partial

from benchmarks.scale.cases.case import case, steps
from tests.support.web import PASSWORD, Visitor


@case("POST /login")
def _(bench):
    with Visitor(bench.address) as browser:
        yield partial(
            browser.submit, "/login", browser.get("/login"), name="amal", password=PASSWORD
        )


@case("POST /logout")
def _(bench):
    with Visitor(bench.address) as browser:
        browser.log_in("amal")
        yield partial(browser.submit, "/logout", browser.get("/reports"))


steps("users add zed", "users password zed", "users role zed grader", "users remove zed")
steps("tokens add zed", "tokens revoke zed")
