"""Declaring a route. Its handler's signature says what it takes, to the server and to the OpenAPI document.

After `call`, a parameter is a part of the path, a header in `HEADERS`, the `body`, or else in the query.
A handler runs in a thread. It returns a value to send as JSON, or a response; or, if it has to wait, a
coroutine that gives the response, which is awaited on the event loop.
"""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import NoneType
from typing import IO, Any, Final, TypeAlias, TypeVar, get_args

import msgspec
from fastapi import Response

from pgmstore.database.tokens import Role

Handler = TypeVar("Handler", bound=Callable[..., Any])

Upload: TypeAlias = IO[bytes]
"""A body that is a file, and not JSON."""

HEADERS: Final = {
    "idempotency_key": "Idempotency-Key",
    "if_match": "If-Match",
    "if_none_match": "If-None-Match",
}


@dataclass(frozen=True)
class Reply:
    """One answer that a route gives, for the OpenAPI document. It is JSON of `type`, or a file, or empty."""

    description: str
    type: Any = None
    headers: Sequence[str] = ()
    media_types: Collection[str] = ()


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    role: Role | None
    """None lets anyone in."""
    handler: Callable[..., Any]
    group: str
    is_page: bool
    slow: bool = False
    replies: Mapping[int, Reply] = field(default_factory=dict)
    """By default 200, with what the handler returns."""
    refusals: Collection[int] = ()
    """The statuses of the failures that are particular to this route."""

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.handler)

    @cached_property
    def body_type(self) -> Any:
        body = self.signature.parameters.get("body")
        return body and body.annotation

    @cached_property
    def places(self) -> dict[str, str]:
        """Where each parameter is: 'path', 'header' or 'query'."""
        return {
            name: "path" if f"{{{name}}}" in self.path else "header" if name in HEADERS else "query"
            for name in self.signature.parameters
            if name not in ("call", "body")
        }

    @cached_property
    def parameters(self) -> type[msgspec.Struct]:
        """A Struct with a field for each of them."""
        fields = [
            (
                each.name,
                _if_given(each.annotation),
                msgspec.NODEFAULT if each.default is each.empty else each.default,
            )
            for each in map(self.signature.parameters.__getitem__, self.places)
        ]
        return msgspec.defstruct("Parameters", fields, kw_only=True)


def _if_given(annotation: Any) -> Any:
    """None is said by leaving a parameter out. Left in the type, it would also be read from the text 'null'."""
    first, *others = get_args(annotation) or [annotation]
    return first if others == [NoneType] else annotation


class Routes(list[Route]):
    """The routes of one subject."""

    def __init__(self, group: str, pages: bool = False) -> None:
        self._group, self._pages = group, pages

    def __call__(self, request: str, role: Role | None, **details: Any) -> Callable[[Handler], Handler]:
        """A decorator. `request` is like 'GET /v1/jobs/{id}'."""
        method, path = request.split()

        def add(handler: Handler) -> Handler:
            self.append(Route(method, path, role, handler, self._group, self._pages, **details))
            return handler

        return add


def json_response(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(value), status, headers, "application/json")
