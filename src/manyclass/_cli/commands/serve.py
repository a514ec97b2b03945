from typing import Annotated

import typer

from manyclass._cli.flags.answering import Answering, Carry, CarryIds
from manyclass._cli.flags.common import ModelPath


def command(
    *,
    model: ModelPath,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. 0.0.0.0 is every network.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(metavar="NUMBER", min=0, max=65535, help="0 takes a free one.")
    ] = 8080,
    name: Annotated[
        str, typer.Option("--name", metavar="NAME", help="The model's name in its address.")
    ] = "model",
    answering: Answering,
    carry: Carry = None,
    carry_ids: CarryIds = False,
) -> None:
    """Answer requests over HTTP, by KServe's V1 protocol. A request may change the options."""
    from manyclass._core.extras import require

    for module in ("starlette", "uvicorn"):
        require(module, "serve", "Serving")
    from manyclass._server.running import serve
    from manyclass._server.service import RequestOptions, Service
    from manyclass._workflows.model_files import load_parts

    defaults = RequestOptions(**answering, carry=tuple(carry or ()), carry_ids=carry_ids)
    serve(Service(load_parts(model), defaults), name, host, port)
