"""The proxy as an ASGI app."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from starlette.responses import JSONResponse
from starlette.routing import Router
from starlette.types import Receive, Scope, Send

from proxy import admin, edge, routes
from proxy.config import Config
from proxy.dialects import CALLERS
from proxy.errors import ApiError, ConfigError
from proxy.gateway import Gateway, Setup, load_setup, open_gateway

_NEED_RESTART = ("ledger", "currency", "state_dir")


class Tokentill:
    """Serve it with any ASGI server, or mount it in another app and enter `lifespan()` from that app's."""

    def __init__(self, config: Config | Path | str) -> None:
        self.setup = Setup(config) if isinstance(config, Config) else load_setup(Path(config))
        self._router = Router(
            [*routes.ROUTES, *admin.ROUTES],
            redirect_slashes=False,
            default=_not_found,
            lifespan=self.lifespan,
        )
        self._resources = AsyncExitStack()
        self._starting = asyncio.Lock()
        self.gateway: Gateway | None = None

    @asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        await self._start()
        try:
            yield
        finally:
            await self._resources.aclose()
            self.gateway = None

    async def _start(self) -> Gateway:
        async with self._starting:
            if self.gateway is None:
                self.gateway = await self._resources.enter_async_context(open_gateway(self.setup))
            return self.gateway

    def reconfigure(self, setup: Setup) -> None:
        """Serve new calls by another config. Those in flight keep theirs."""
        for key in _NEED_RESTART:
            if getattr(setup.config, key) != getattr(self.setup.config, key):
                raise ConfigError(key, "cannot change while the proxy runs: restart it")
        self.setup = setup
        if self.gateway:
            self.gateway.setup = setup

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._router(scope, receive, send)
        gateway = self.gateway or await self._start()  # a mounted app gets no lifespan
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        if scope["method"] == "POST" and (route := edge.ROUTES.get(path)):
            return await edge.serve(gateway, route, scope, receive, send)
        scope["tokentill.gateway"] = gateway
        try:
            await self._router(scope, receive, send)
        except Exception as raised:
            error = edge.as_api_error(raised)
            anthropic = path.startswith(CALLERS["messages"].path) or b"anthropic-version" in dict(
                scope["headers"]
            )
            body = CALLERS["messages" if anthropic else "chat"].error_body(error)
            await JSONResponse(body, error.status, error.headers)(scope, receive, send)


async def _not_found(scope: Scope, receive: Receive, send: Send) -> None:
    path = scope["path"].removeprefix(scope.get("root_path", ""))
    if path in edge.ROUTES:
        raise ApiError(405, "method_not_allowed", "This route takes POST.", headers={"allow": "POST"})
    hint = "OpenAI's SDKs take a base URL that ends in /v1, and Anthropic's one that does not."
    raise ApiError(404, "not_found", f"There is no such route. {hint}")
