"""Logging in and out, and what each route asks of its caller."""

import re
import secrets
from collections.abc import Callable
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Form, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from laserscar_pacs.db.states import UserRole
from laserscar_pacs.errors import TooManyAttemptsError
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.operations import accounts
from laserscar_pacs.jobs.operations.accounts import User
from laserscar_pacs.web.render import render

router = APIRouter()

Field = Annotated[str, Form()]


class LoginNeededError(HTTPException):
    def __init__(self, request: Request) -> None:
        super().__init__(401)
        back = request.method == "GET" and request.url.path != "/"
        self.login_url = "/login" + (f"?{urlencode({'to': request.url.path})}" if back else "")


def _node(request: Request) -> Node:
    node: Node = request.app.state.node
    return node


TheNode = Annotated[Node, Depends(_node)]


def _at_least(role: UserRole) -> Callable[[Request, Node], User]:
    def check(request: Request, node: TheNode) -> User:
        user = request.state.user = accounts.logged_in(node, request.session.get("login", ""))
        if not user:
            raise LoginNeededError(request)
        if not user.is_at_least(role):
            raise HTTPException(403, f"This needs the {role} role.")
        return user

    return check


def _check_csrf(request: Request, csrf: Field = "") -> None:
    expected = request.session.get("csrf", "")
    if not (expected and secrets.compare_digest(csrf.encode(errors="replace"), expected.encode())):
        raise HTTPException(403, "The form has expired. Reload the page, and try again.")


Viewer = Annotated[User, Depends(_at_least(UserRole.VIEWER))]
Grader = Annotated[User, Depends(_at_least(UserRole.GRADER))]
Administrator = Annotated[User, Depends(_at_least(UserRole.ADMINISTRATOR))]
FROM_OUR_FORM = [Depends(_check_csrf)]


@router.get("/login")
def login_page(request: Request, to: str = "/") -> Response:
    return render(request, "login.html", to=to, message=None)


@router.post("/login", dependencies=FROM_OUR_FORM)
def log_in(
    request: Request, node: TheNode, name: Field = "", password: Field = "", to: Field = "/"
) -> Response:
    try:
        secret = accounts.log_in(
            node, name, password, request.client.host if request.client else ""
        )
    except TooManyAttemptsError as error:
        return render(request, "login.html", 429, to=to, message=str(error))
    if not secret:
        return render(request, "login.html", 401, to=to, message="The name or password is wrong.")
    request.session.clear()
    request.session.update(login=secret, csrf=secrets.token_urlsafe())
    return RedirectResponse(to if re.fullmatch(r"(/[\w.]+)+", to, re.ASCII) else "/", 303)


@router.post("/logout", dependencies=FROM_OUR_FORM)
def log_out(request: Request, node: TheNode) -> Response:
    accounts.log_out(node, request.session.get("login", ""))
    request.session.clear()
    return RedirectResponse("/login", 303)
