"""The dashboard's routes, and the server that runs them."""

import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.resources import files

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from batchkit.api import BatchkitError, InputError, StoreError, Workspace
from batchkit.api.browser import NoSuchConversation
from batchkit.api.presentation import environment
from batchkit.web import background, pages, rating, selections
from batchkit.web.guard import Guard
from batchkit.web.site import BROWSERS, Site, page, site_of

_STUDY = "/studies/{study}"
_STATIC = {
    "style.css": ("batchkit.report", "templates", "text/css"),
    "transcript.css": ("batchkit.report", "templates", "text/css"),
    "reading.js": ("batchkit.web", "static", "text/javascript"),
    "dashboard.css": ("batchkit.web", "static", "text/css"),
    "selections.js": ("batchkit.web", "static", "text/javascript"),
    "selections.css": ("batchkit.web", "static", "text/css"),
    "dashboard.js": ("batchkit.web", "static", "text/javascript"),
}


def create(workspace: Workspace, guard: Guard | None = None, jobs: background.Background | None = None) -> Starlette:
    guard = guard or Guard()
    routes = [
        Route("/", pages.studies),
        Route("/health", _health),
        Route("/sign-in", guard.sign_in, methods=["POST"]),
        *(Route(f"/static/{name}", _static(name, *source)) for name, source in _STATIC.items()),
        Route(_STUDY, pages.overview),
        Route(_STUDY + "/standing", pages.standing),
        Route(_STUDY + "/transcripts", selections.transcripts),
        Route(_STUDY + "/transcripts/{conversation}", pages.conversation),
        Route(_STUDY + "/transcripts/{conversation}/beside", pages.beside),
        Route(_STUDY + "/results", pages.results),
        Route(_STUDY + "/results/freshness", pages.freshness),
        Route(_STUDY + "/files/{name}", pages.file),
        Route(_STUDY + "/rate", rating.measures),
        Route(_STUDY + "/rate/{measure}", rating.item),
        Route(_STUDY + "/rate/{measure}", rating.rate, methods=["POST"]),
        Route(_STUDY + "/rate/{measure}/draw", rating.draw, methods=["POST"]),
    ]
    app = Starlette(
        routes=routes,
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=guard.check)],
        exception_handlers={HTTPException: _problem, BatchkitError: _problem},
        lifespan=_lifespan,
    )
    drawing = jobs or background.Background(background.in_new_process)
    app.state.site = Site(workspace, jobs or background.Background(), drawing)
    return app


@asynccontextmanager
async def _lifespan(app: Starlette) -> AsyncIterator[None]:
    """Loads what the first pages would otherwise wait for."""
    site, templates = app.state.site, environment("batchkit.web")
    for template in files("batchkit.web").joinpath("templates").iterdir():
        templates.get_template(template.name)
    for study in site.workspace.studies()[-BROWSERS:]:
        site.browser(study).load()
    yield
    background.stop()


def _static(name: str, package: str, folder: str, kind: str) -> Callable[[Request], Response]:
    content = files(package).joinpath(folder, name).read_bytes()
    return lambda request: Response(content, media_type=kind)


def _health(request: Request) -> Response:
    """Needs no token, so it does not say what is wrong."""
    try:
        site_of(request).workspace.studies()
    except StoreError:
        return PlainTextResponse("The store cannot be read.", 503)
    return PlainTextResponse("ok")


def _problem(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, NoSuchConversation):
        status, message = 404, str(error)
    else:
        status, message = 400 if isinstance(error, InputError) else 503, str(error)
    return page("problem.html", status, getattr(request.state, "study", None), message=message)


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = (error.strerror or "").partition(" (")[0]
        raise InputError(f"Cannot serve on {host}, port {port}: {reason}. Choose another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each page waits 40 ms for an acknowledgement.
    return listener


def server(app: Starlette) -> uvicorn.Server:
    """It keeps no access log, since an address holds what was searched for."""
    return uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, timeout_graceful_shutdown=3))
