"""Listening on a port until a signal says to stop."""

import re
import signal
import socket
import sys

import uvicorn

from manyclass._core.errors import InputError
from manyclass._core.wording import quoted
from manyclass._server.application import application
from manyclass._server.service import Service

_GRACE_SECONDS = 25  # Kubernetes kills a container 30 seconds after asking it to stop.


def serve(service: Service, name: str, host: str, port: int) -> None:
    """SIGTERM and Ctrl-C let the requests that have begun finish."""
    if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
        raise InputError(
            f"--name goes into an address, and {quoted(name)} cannot. Use letters, digits, '-', "
            "'_' and '.'."
        )
    config = uvicorn.Config(
        application(service, name),
        lifespan="off",
        log_level="warning",
        access_log=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = uvicorn.Server(config)
    for number in (signal.SIGTERM, signal.SIGINT):  # uvicorn raises them again when it has stopped.
        signal.signal(number, server.handle_exit)
    with _listener(host, port) as listener:
        shown = f"[{host}]" if ":" in host else host
        address = f"http://{shown}:{listener.getsockname()[1]}/v1/models/{name}"
        print(f"Serving at {address}. POST rows to {address}:predict", file=sys.stderr, flush=True)
        server.run([listener])


def _listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        raise InputError(
            f"Cannot listen on {quoted(host)}, port {port}: {error}. Give another --port, or a "
            "--host that is an address of this machine."
        ) from None
    # Without it, a reply's body waits 40 ms for the client to acknowledge its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
