"""One metered request, as it passes along the chain. A stage finds it in `scope["tokentill"]`."""

import asyncio
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from billing.records import Charge, Key, Wallet
from proxy import limits
from proxy.conversation import Request
from proxy.dialects.base import CallerDialect, Draft, ProviderDialect
from proxy.errors import ApiError
from proxy.estimate import Estimate
from proxy.jsonio import dumps
from proxy.models import Target
from proxy.normaliser import Checker

if TYPE_CHECKING:
    from proxy.gateway import Gateway
    from proxy.reply import Reply

T = TypeVar("T")
Action = Literal["call", "quote", "count"]
JSON_TYPE = (b"content-type", b"application/json")


class Route(NamedTuple):
    """A request made ready for one deployment."""

    target: Target
    dialect: ProviderDialect
    draft: Draft
    checker: Checker | None


class Call:
    # From auth
    key: Key
    wallet: Wallet  # at most a second old; after settlement, current
    # From the validator
    request: Request
    targets: list[Target]  # in the order in which to try them
    route: Route  # for the first of them
    # From the estimator
    estimate: Estimate
    caps: dict[Target, int]  # the most output that each could give
    # From the wallet
    cap: int
    held_input = 0
    charge: Charge | None = None
    uncovered = 0  # the part of the charge that the wallet could not pay
    # From the transcoder
    reply: "Reply | None" = None
    attempts = 0
    provider_seconds = 0.0
    first_output_at: float | None = None

    body: bytes | None = None  # a stage before the validator may replace it
    model: str | None = None  # a configured name, never the caller's text
    status = 0  # once the response has begun
    error: str | None = None  # a code
    gone = False  # the caller hung up

    def __init__(self, gateway: "Gateway", dialect: CallerDialect, action: Action, scope: Scope) -> None:
        self.gateway = gateway
        self.setup = gateway.setup  # a reload does not change a call in flight
        self.dialect = dialect
        self.action = action
        self.started_at = time.perf_counter()
        self.at_ms = time.time_ns() // 1_000_000
        self.id = f"req_{self.at_ms:011x}{os.urandom(9).hex()}"
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.response_headers = dict.fromkeys(dialect.id_headers, self.id.encode())

    async def read_body(self, receive: Receive) -> bytes:
        if self.body is None:
            declared = self.headers.get(b"content-length", b"0")
            _check_size(int(declared) if declared.isdigit() else 0)
            message = await self._receive(receive)
            chunks = bytearray()
            while message.get("more_body"):
                chunks += message.get("body", b"")
                _check_size(len(chunks))
                message = await self._receive(receive)
            self.body = b"".join((chunks, message.get("body", b""))) if chunks else message.get("body", b"")
            _check_size(len(self.body))
        return self.body

    async def _receive(self, receive: Receive) -> Message:
        try:
            async with asyncio.timeout(self.started_at + limits.BODY_SECONDS - time.perf_counter()):
                message = await receive()
        except TimeoutError:
            problem = f"The body took more than {limits.BODY_SECONDS:.0f} seconds to arrive."
            raise ApiError(408, "body_timeout", problem, headers={"connection": "close"}) from None
        if message["type"] != "http.request":
            raise ClientDisconnect
        return message

    async def work(self, job: Callable[[], T]) -> T:
        """Run a job whose cost grows with the body: in a thread, if the body is large."""
        return await asyncio.to_thread(job) if len(self.body or b"") > limits.INLINE_BYTES else job()

    async def respond(self, send: Send, status: int, content: object) -> None:
        """Answer with JSON: a value, or its bytes."""
        body = content if isinstance(content, bytes) else dumps(content)
        headers = [JSON_TYPE, (b"content-length", b"%d" % len(body)), *self.response_headers.items()]
        self.status = status
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})


def _check_size(size: int) -> None:
    if size > limits.BODY_BYTES:
        raise ApiError(413, "body_too_large", f"The body is larger than {limits.BODY_BYTES} bytes.")
