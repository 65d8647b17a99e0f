"""Decides, before any of a request's body is read, whether it may go on."""

import hashlib
import hmac
import ipaddress
import time
from contextlib import suppress
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sameone.server.settings import Settings

PAGE = {"/": "index.html", "/docs": "index.html", "/page.js": "page.js", "/page.css": "page.css"}  # they hold no data
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; media-src 'self' blob:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
    "cross-origin-resource-policy": "same-origin",
}
_CAUSES = {400: "bad_input", 401: "unauthorised", 403: "forbidden", 404: "not_found", 405: "method_not_allowed"}
_CAUSES |= {410: "gone", 413: "too_large", 422: "bad_input", 503: "overloaded"}
_TICKET_SECONDS = 3600


def failure(status: int, message: str) -> JSONResponse:
    """The one shape of every error."""
    headers = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}.get(status)
    text = message.encode(errors="backslashreplace").decode()
    return JSONResponse(
        {"error": {"status": status, "cause": _CAUSES.get(status, "failed"), "message": text}}, status, headers
    )


def ticket(token: str, appearance: str, until: int = 0) -> str:
    """Opens one hit's media for an hour, to a player that cannot send the token."""
    until = until or int(time.time()) + _TICKET_SECONDS
    return f"{until}-{hmac.new(token.encode(), f'{appearance} {until}'.encode(), hashlib.sha256).hexdigest()[:32]}"


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings, registry: CollectorRegistry) -> None:
        self._app, self._settings, self._busy = app, settings, 0
        self._hosts = {"localhost", *(name.lower() for name in settings.hosts)}
        self._count = Counter("sameone_requests", "Requests answered", ["route", "status"], registry=registry)
        self._seconds = Histogram("sameone_request_seconds", "Time to answer", ["route"], registry=registry)
        Gauge("sameone_requests_in_hand", "Working or waiting", registry=registry).set_function(lambda: self._busy)
        ProcessCollector(registry=registry)

    def _is_ours(self, host: str) -> bool:
        """Another site can point a name of its own at this machine, but not a bare address."""
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._hosts or bool(ipaddress.ip_address(name))
        return False

    def _is_authorised(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        expected, steps = self._settings.token, request.scope["path"].split("/")
        if scheme.lower() != "bearer":
            if steps[1:2] != ["media"] or len(steps) < 3:
                return False
            given = request.query_params.get("ticket", "")
            until = given.partition("-")[0]
            if not (until.isascii() and until.isdecimal() and len(until) < 12 and int(until) > time.time()):
                return False
            expected = ticket(expected, steps[2], int(until))
        return hmac.compare_digest(given.strip().encode(errors="replace"), expected.encode())

    def _refusal(self, request: Request, costly: bool) -> JSONResponse | None:
        headers, host = request.headers, request.headers.get("host", "")
        if not self._is_ours(host):
            return failure(403, "this Host is not allowed; start the server with --allow-host NAME")
        if request.scope["path"] in PAGE and request.method == "GET":
            return None
        if headers.get("origin", f"://{host}").partition("://")[2] != host or headers.get(
            "sec-fetch-site", "none"
        ) not in ("none", "same-origin"):
            return failure(403, "a page on another site may not call this server")
        if not self._is_authorised(request):
            return failure(401, "it needs the header `Authorization: Bearer TOKEN`, with the server's token")
        if float(headers.get("content-length") or 0) > self._settings.max_megabytes * 1e6:
            return failure(413, self._too_large)
        if costly and self._busy >= self._settings.workers + self._settings.queue:
            return failure(503, "the server is busy; try again shortly")
        return None

    @property
    def _too_large(self) -> str:
        return f"the request is larger than the limit of {self._settings.max_megabytes:g} MB"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request, start, status, size = Request(scope), time.perf_counter(), 500, 0

        async def limited() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > self._settings.max_megabytes * 1e6:
                raise HTTPException(413, self._too_large)
            return message

        async def marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        costly = request.method == "POST" or scope["path"].endswith(("/sound", "/picture"))
        refusal = self._refusal(request, costly)
        self._busy += (admitted := costly and not refusal)
        try:
            await (refusal or self._app)(scope, limited, marked)
        finally:
            self._busy -= admitted
            route = getattr(scope.get("route"), "path", "other")  # never the path itself, which may hold a name
            self._count.labels(route, status).inc()
            self._seconds.labels(route).observe(time.perf_counter() - start)
