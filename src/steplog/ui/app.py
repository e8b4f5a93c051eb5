"""The HTTP server."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import uvicorn
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from steplog.records.problems import SteplogError, describe
from steplog.ui.address import Place
from steplog.ui.api import Api, File, encode
from steplog.ui.guard import Guard
from steplog.ui.page import Page
from steplog.ui.query import Query

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",  # the address may hold the token
    "X-Content-Type-Options": "nosniff",
}

Route = Callable[[Query], Any]


class _Desk:
    """One thread, which answers in turn. A question whose asker has left is dropped."""

    def __init__(self, name: str) -> None:
        self.thread = ThreadPoolExecutor(1, f"steplog-{name}")
        self._turn = asyncio.Lock()

    async def answer(self, route: Route, request: Request) -> Response:
        async with self._turn:
            if await request.is_disconnected():
                return Response(status_code=204)
            query = Query(request.query_params.multi_items())
            return await asyncio.wrap_future(self.thread.submit(_answer, route, query))


class App:
    """An ASGI application. Only the end of a path counts, so any proxy's prefix may precede it."""

    def __init__(self, folder: Path, page: Page, guard: Guard) -> None:
        self._folder, self._page, self._guard = folder, page, guard
        reading = _Desk("read")
        self._routes = {name: (reading, route) for name, route in Api(folder).routes.items()}
        self._routes["findings"] = _Desk("findings"), self._findings
        self._inspector: Any = None
        # The first look at the folder overlaps with the browser's start.
        reading.thread.submit(_answer, self._routes["overview"][1], Query(()))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._respond(Request(scope, receive))
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        await response(scope, receive, send)

    async def _respond(self, request: Request) -> Response:
        host, token = request.headers.get("host", ""), request.query_params.get("token", "")
        if refusal := self._guard.refusal(host, token):
            return PlainTextResponse(refusal, 403)
        if request.method not in ("GET", "HEAD"):
            return PlainTextResponse("the dashboard only reads", 405, {"Allow": "GET, HEAD"})
        parent, _, name = request.scope["path"].rpartition("/")
        if not name:
            policy = {"Content-Security-Policy": f"{self._page.policy}; frame-ancestors 'self'"}
            return Response(self._page.html, 200, policy, "text/html")
        if parent.endswith("/api") and name in self._routes:
            desk, route = self._routes[name]
            return await desk.answer(route, request)
        return PlainTextResponse("there is no such page; the dashboard's address ends in /", 404)

    def _findings(self, query: Query) -> Any:
        if self._inspector is None:  # imported this late, the detectors delay no chart
            from steplog.ui.inspector import Inspector

            self._inspector = Inspector(self._folder)
        return self._inspector.since(query.text("since", ""))


def _answer(route: Route, query: Query) -> Response:
    try:
        result = route(query)
    except SteplogError as error:
        return PlainTextResponse(describe(error).encode(errors="backslashreplace"), 400)
    except Exception as error:
        logging.getLogger("steplog").exception("steplog: a request failed: %s", describe(error))
        return PlainTextResponse(describe(error).encode(errors="backslashreplace"), 500)
    if isinstance(result, File):
        return Response(result.content, media_type=result.media_type)
    return Response(encode(result), media_type="application/json")


def serve(folder: Path, page: Page, place: Place, allowed: Iterable[str]) -> None:
    """Answer until Ctrl-C."""
    config = uvicorn.Config(
        App(folder, page, Guard(place.token, allowed)),
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=1,
    )
    with contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([place.socket])
