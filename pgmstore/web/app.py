"""The ASGI application."""

from collections.abc import Awaitable
from typing import Final

from fastapi import FastAPI, Request, Response
from starlette import routing
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from pgmstore.web import api, pages
from pgmstore.web.dispatch import Resource, guarded, refuse
from pgmstore.web.openapi import openapi_document
from pgmstore.web.problems import Refusal
from pgmstore.web.routes import Route
from pgmstore.web.service import Call, Service

ROUTES: Final = [*api.ROUTES, *pages.ROUTES]


def create_app(service: Service) -> ASGIApp:
    """FastAPI's own document would need a pydantic twin of each Struct, so we serve ours."""
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    by_path: dict[str, list[Route]] = {}
    for route in ROUTES:
        by_path.setdefault(route.path, []).append(route)
    resources = {path: Resource(service, routes) for path, routes in by_path.items()}
    for path, resource in resources.items():
        app.router.routes.append(routing.Route(path, resource, methods=list(resource.by_method)))

    document = openapi_document(api.ROUTES)

    async def openapi(request: Request) -> Response:
        return guarded(Response(document, media_type="application/json"), is_page=False)

    async def unrouted(request: Request, error: HTTPException) -> Response:
        detail = f"{request.method} {request.scope['path'][:200]} is no request that this server knows."
        is_page = "text/html" in request.headers.get("accept", "")
        refusal = Refusal(error.status_code, detail, error.headers)
        return guarded(refuse(Call(service, request), refusal, is_page), is_page)

    app.add_route("/openapi.json", openapi)
    app.exception_handler(HTTPException)(unrouted)

    def route_request(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        """A submission goes straight to its resource, which needs nothing from the layers before the router."""
        is_submission = scope.get("method") == "POST" and scope["path"] == "/v1/jobs"
        return (resources["/v1/jobs"] if is_submission else app)(scope, receive, send)

    return route_request
