"""One request from start to end: admit the caller, read the inputs, call the handler, and answer."""

import tempfile
import time
from collections.abc import Iterable
from inspect import iscoroutine
from typing import Any, Final

from fastapi import Request, Response
from starlette.types import Receive, Scope, Send

from pgmstore.web import inputs
from pgmstore.web.access import admit, require_own_form
from pgmstore.web.limits import MAX_FORM
from pgmstore.web.pages.rendering import refusal_page
from pgmstore.web.problems import Refusal
from pgmstore.web.routes import Route, Upload, json_response
from pgmstore.web.service import Call, Service

_SMALL_BODY: Final = 2**16
_POLICY: Final = (
    b"default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_GUARDS: Final = [(b"x-content-type-options", b"nosniff")]
_PAGE_GUARDS: Final = [*_GUARDS, (b"content-security-policy", _POLICY), (b"referrer-policy", b"same-origin")]


class Resource:
    """The routes that share a path."""

    def __init__(self, service: Service, routes: Iterable[Route]) -> None:
        self._service = service
        self.by_method = {route.method: route for route in routes}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """As an ASGI application, so that the client does not wait for the counting."""
        request = Request(scope, receive)
        route = self.by_method["GET" if request.method == "HEAD" else request.method]
        call, start = Call(self._service, request), time.perf_counter()
        try:
            response = await _respond(call, route)
        except Exception as error:
            response = refuse(call, Refusal.of(error), route.is_page)
        seconds = time.perf_counter() - start
        try:
            await guarded(response, route.is_page)(scope, receive, send)
        finally:
            self._service.metrics.count(route, response.status_code, seconds)


def refuse(call: Call, refusal: Refusal, is_page: bool) -> Response:
    return refusal_page(call, refusal) if is_page else refusal.response()


def guarded(response: Response, is_page: bool) -> Response:
    response.raw_headers.extend(_PAGE_GUARDS if is_page else _GUARDS)
    response.headers.setdefault("cache-control", "no-store")
    return response


async def _respond(call: Call, route: Route) -> Response:
    service, request = call.service, call.request
    # Strangers get neither a large body read nor a slow thread. Other requests save this trip.
    if route.slow or _may_be_large(request):
        await service.in_thread(admit, call, route)
    if route.body_type is Upload:
        with tempfile.TemporaryFile() as file:
            async for chunk in inputs.body_chunks(request, service.limits.upload):
                file.write(chunk)
            file.seek(0)
            return await _handled(call, route, file)
    body = None
    if route.body_type or (route.is_page and route.method == "POST"):
        limit = MAX_FORM if route.is_page else service.limits.body
        body = b"".join([chunk async for chunk in inputs.body_chunks(request, limit)])
    return await _handled(call, route, body)


def _may_be_large(request: Request) -> bool:
    headers = request.headers
    return "transfer-encoding" in headers or int(headers.get("content-length", 0)) > _SMALL_BODY


async def _handled(call: Call, route: Route, body: Any) -> Response:
    outcome = await call.service.in_thread(_handle, call, route, body, slow=route.slow)
    response: Response = await outcome if iscoroutine(outcome) else outcome
    return response


def _handle(call: Call, route: Route, body: Any) -> Any:
    admit(call, route)
    if route.is_page:
        call.fields = inputs.page_fields(call.request, body)
        if route.method == "POST":
            require_own_form(call, call.fields.get("csrf", ""))
        arguments = inputs.page_arguments(route, call.request, call.fields)
    else:
        arguments = inputs.api_arguments(route, call.request)
        if route.body_type:
            arguments["body"] = body if route.body_type is Upload else inputs.json_body(route, body)
    outcome = route.handler(call, **arguments)
    if outcome is None:
        return Response(status_code=204)
    return outcome if isinstance(outcome, Response) or iscoroutine(outcome) else json_response(outcome)
