"""A scripted provider on a loopback port. It answers each request with the next reply that a test queued."""

import asyncio
import json
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace

from aiohttp import web

DROP = object()  # as a chunk: break the connection


@dataclass
class Reply:
    """Each chunk is bytes to send, seconds to sleep, an event to wait for, or DROP."""

    chunks: list
    content_type: str = "application/json"
    status: int = 200
    headers: dict = field(default_factory=dict)
    wait: object = None  # seconds, or an event, before the status line

    @classmethod
    def json(cls, body, status=200, **options):
        return cls([json.dumps(body).encode()], status=status, **options)

    def after(self, wait):
        return replace(self, wait=wait)

    def cut_at(self, offsets):
        """The same bytes, in writes that end at these offsets."""
        data = b"".join(self.chunks)
        ends = sorted({offset % len(data) for offset in offsets} - {0})
        pieces = [data[a:b] for a, b in zip([0, *ends], [*ends, None], strict=True)]
        return Reply([chunk for piece in pieces for chunk in (piece, 0)], self.content_type, self.status)


@dataclass
class Received:
    path: str  # as it was on the wire
    headers: dict
    raw: bytes
    cancelled: bool = False

    @property
    def body(self):
        return json.loads(self.raw)


class Provider:
    def __init__(self):
        self.url = ""
        self.requests: list[Received] = []
        self.replies: list[Reply] = []
        self.fallback = None  # makes the reply, from the request, when none is queued

    def answer(self, *replies):
        self.replies += replies

    @property
    def last(self):
        return self.requests[-1]

    async def handle(self, request):
        received = Received(
            request.raw_path, {k.lower(): v for k, v in request.headers.items()}, await request.read()
        )
        self.requests.append(received)
        reply = self.replies.pop(0) if self.replies else self.fallback(received)
        response = web.StreamResponse(
            status=reply.status, headers={"content-type": reply.content_type, **reply.headers}
        )
        try:
            for chunk in (reply.wait, *([] if reply.wait is DROP else [b""]), *reply.chunks):
                if chunk is DROP:
                    request.transport.close()
                    break
                if isinstance(chunk, bytes):
                    await response.prepare(request)
                    await response.write(chunk)
                elif chunk is not None:
                    await (chunk.wait() if isinstance(chunk, asyncio.Event) else asyncio.sleep(chunk))
        except (asyncio.CancelledError, ConnectionError):
            received.cancelled = True
        return response


@asynccontextmanager
async def scripted_provider():
    provider = Provider()
    app = web.Application(client_max_size=2**27)
    app.router.add_post("/{path:.*}", provider.handle)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    provider.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    try:
        yield provider
    finally:
        await runner.cleanup()
