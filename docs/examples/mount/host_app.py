"""The proxy under /llm in another app: uvicorn --app-dir docs/examples/mount host_app:app"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.routing import Mount, Route

from proxy.app import Tokentill

till = Tokentill(Path(__file__).with_name("tokentill.yaml"))


@asynccontextmanager
async def lifespan(app: Starlette) -> AsyncIterator[None]:
    async with till.lifespan():  # a mounted app gets no lifespan of its own
        yield


async def home(request: Request) -> PlainTextResponse:
    return PlainTextResponse("The host app.")


app = Starlette(routes=[Route("/", home), Mount("/llm", till)], lifespan=lifespan)
