"""Put the web application together, with what guards every request."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.middleware.sessions import SessionMiddleware

from laserscar_pacs.db import site
from laserscar_pacs.errors import DatabaseError, InputError
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.web import (
    access,
    actions,
    api,
    held,
    kept_forms,
    masked,
    operations,
    pairs,
    pictures,
    probes,
    retakes,
    site_reports,
    study,
    study_actions,
    worklist,
)
from laserscar_pacs.web.render import render

log = logging.getLogger(__name__)

PAGES = (
    access,
    kept_forms,
    worklist,
    study,
    study_actions,
    masked,
    pictures,
    retakes,
    operations,
    actions,
    held,
    pairs,
    site_reports,
    probes,
)
LARGEST_REQUEST = 256 * 1024
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src 'self'; style-src 'self'; "
    "script-src 'self'; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; "
    "base-uri 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def create_app(node: Node) -> FastAPI:
    app = FastAPI(
        title="laserscar-pacs",
        version=version("laserscar-pacs"),
        description="Laser scar triage results. Decision support, not a certified medical device.",
        docs_url=None,  # its pages load from the internet
        redoc_url=None,
    )
    app.state.node = node
    app.include_router(api.router)
    for part in PAGES:
        app.include_router(part.router, include_in_schema=False)
    if node.settings.web.stow_tokens:
        from laserscar_pacs.web import stow

        app.state.stow_places = asyncio.Semaphore(node.settings.listener.max_associations)
        app.include_router(stow.router, include_in_schema=False)
    if node.settings.web.sso:
        from laserscar_pacs.web import sso

        app.state.sso = sso.provider_client(node.settings.web.sso)
        app.include_router(sso.router, include_in_schema=False)
    app.mount("/static", StaticFiles(packages=[("laserscar_pacs.web", "static")]))

    with node.database.read() as tx:
        key = site.key_for(tx, "sessions").hex()
    app.add_middleware(
        SessionMiddleware,
        secret_key=key,
        session_cookie=f"laserscar-{node.settings.web.port}",  # cookies ignore the port
        max_age=None,
        https_only=node.settings.web.is_https,
    )
    app.middleware("http")(_guard)
    for kind in (HTTPException, RequestValidationError):
        app.exception_handler(kind)(_explain)
    return app


async def _guard(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    """Refuse a request that is too large, explain any error, and add the security headers."""
    try:
        size = int(request.headers.get("content-length", 0))
        large = size > LARGEST_REQUEST or "transfer-encoding" in request.headers
        if large and not request.scope["path"].startswith("/dicomweb/"):  # it has its own limits
            raise HTTPException(413, "The request is too large, or does not say its size.")
        if "\0" in request.scope["path"] + "".join(request.query_params.values()):
            raise InputError("the address holds a null character")
        response = await call_next(request)
    except Exception as error:  # noqa: BLE001
        response = _explain(request, error)
    for name, value in HEADERS.items():
        response.headers.setdefault(name, value)  # a site report has a policy of its own
    if request.app.state.node.settings.web.is_https:
        response.headers["Strict-Transport-Security"] = "max-age=31536000"
    return response


def _explain(request: Request, error: Exception) -> Response:
    headers = None
    match error:
        case access.LoginNeededError():
            return RedirectResponse(error.login_url, 303)
        case HTTPException():
            status, message, headers = error.status_code, error.detail, error.headers
        case RequestValidationError():
            faults = (f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
            status, message = 422, "; ".join(faults)
        case InputError():
            status, message = 422, str(error)
        case DatabaseError():
            status, message = 503, "The database cannot be reached. Try again shortly."
        case _:
            status, message = (
                500,
                "Something went wrong. An administrator can find the cause in the node's log.",
            )
    if status >= 500:
        log.error("a request failed", exc_info=error)
    if request.url.path.startswith(("/api/", "/dicomweb/")):
        return JSONResponse({"detail": message}, status, headers)
    return render(request, "error.html", status, message=message)
