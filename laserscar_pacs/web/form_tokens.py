"""The CSRF token that each form carries.

Its first half lasts as long as the browser's cookie, and is enough to log in or out from any tab.
Its second half changes with the user, so that nobody's open form is sent in another's name.
"""

import secrets

from fastapi import Request


def current(request: Request) -> str:
    session = request.scope.get("session", {})
    if "csrf" not in session:
        session["csrf"] = f"{secrets.token_urlsafe()}.{secrets.token_urlsafe()}"
    return str(session["csrf"])


def restart_session(request: Request) -> None:
    """Empty the session, and renew the token's second half."""
    browser = _first_half(current(request))
    request.session.clear()
    request.session["csrf"] = f"{browser}.{secrets.token_urlsafe()}"


def is_current(request: Request, token: str) -> bool:
    return _matches(token, request.session.get("csrf", ""))


def is_from_this_browser(request: Request, token: str) -> bool:
    return _matches(_first_half(token), _first_half(request.session.get("csrf", "")))


def _first_half(token: str) -> str:
    return token.partition(".")[0]


def _matches(given: str, expected: str) -> bool:
    same = secrets.compare_digest(given.encode(errors="replace"), expected.encode())
    return bool(expected) and same
