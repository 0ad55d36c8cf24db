"""Who is calling. It runs before the body is read."""

from starlette.types import Receive, Scope, Send

from proxy.call import Call
from proxy.stages import Stage


class Auth(Stage):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call: Call = scope["tokentill"]
        call.key, call.wallet = await call.gateway.keyring.identify(call.headers)
        await self.app(scope, receive, send)
