"""The routes of KServe's V1 protocol."""

from collections.abc import Callable
from functools import partial
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from manyclass._core.errors import InputError
from manyclass._core.wording import quoted
from manyclass._server.service import MOST_BYTES, Service, TooLargeError

_SMALL_BODY = 4096  # Bytes. Handing so little to a thread would take longer than answering.


def application(service: Service, name: str) -> Starlette:
    def require_name(request: Request) -> None:
        if (asked := request.path_params["name"]) != name:
            raise HTTPException(404, f"There is no model {quoted(asked)}. This is {quoted(name)}.")

    async def respond(method: Callable[[bytes, Any], bytes], request: Request) -> Response:
        require_name(request)
        body, query = await _body(request), dict[str, Any](request.query_params)
        if "carry" in query:
            query["carry"] = request.query_params.getlist("carry")
        if len(body) <= _SMALL_BODY:
            answer = method(body, query)
        else:
            answer = await run_in_threadpool(method, body, query)
        return Response(answer, media_type="application/json")

    async def status(request: Request) -> Response:
        if request.path_params["name"] in (f"{name}:predict", f"{name}:explain"):
            raise HTTPException(405, "Predictions and explanations take a POST.", {"Allow": "POST"})
        require_name(request)
        return JSONResponse(service.status(name))

    async def models(_: Request) -> Response:
        return JSONResponse({"models": [name]})

    async def alive(_: Request) -> Response:
        return JSONResponse({"status": "alive"})

    routes = [
        Route("/v1/models/{name}:predict", partial(respond, service.predict), methods=["POST"]),
        Route("/v1/models/{name}:explain", partial(respond, service.explain), methods=["POST"]),
        Route("/v1/models/{name}", status),
        Route("/v1/models", models),
        Route("/", alive),
    ]
    faults = (HTTPException, InputError, ClientDisconnect, MemoryError)
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(faults, _refusal))


async def _body(request: Request) -> bytes:
    """A body that says that it is too long is refused unread."""
    body, declared = bytearray(), int(request.headers.get("content-length", 0))
    if declared <= MOST_BYTES:
        async for piece in request.stream():
            body += piece
            if len(body) > MOST_BYTES:
                break
    if max(declared, len(body)) > MOST_BYTES:
        raise TooLargeError(
            f"The body is longer than the limit of {MOST_BYTES:,} bytes. Send its instances in "
            "several requests."
        )
    return bytes(body)


async def _refusal(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    is_too_large = isinstance(error, TooLargeError | MemoryError)
    return JSONResponse({"error": str(error)}, 413 if is_too_large else 400)
