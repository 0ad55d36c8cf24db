"""One attempt at a call: send it to a provider, and pass the reply on."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from time import perf_counter

from starlette.types import Receive, Send

from proxy import ownership
from proxy.call import Call, Route
from proxy.errors import ProviderError
from proxy.framing.sse import KEEP_ALIVE
from proxy.jsonio import dumps
from proxy.refusals import read_refusal
from proxy.reply import Reply
from proxy.watchdog import SLOW_READER_SECONDS, Watchdog

TRAILER_SECONDS = 1.0  # for the end of the body after the last frame, so that the connection can be reused
LONGEST_MESSAGE = 2000
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]


class Relay:
    _reply: Reply | None = None
    _last = b""  # what came with the terminal frame: it waits for the settlement
    _opening: asyncio.Task[None] | None = None
    _watchdog: Watchdog

    def __init__(self, call: Call, route: Route, send: Send, last_resort: bool) -> None:
        self._call, self._route, self._send = call, route, send
        # A keep-alive is a first byte, so it waits for the provider's status while there is another to try.
        self._eager = last_resort and call.request.stream
        self._exchange = call.gateway.upstream.exchange(route.target.provider)
        self._cap = min(call.cap, call.caps[route.target])

    async def run(self, receive: Receive) -> None:
        """Raises ProviderError if the attempt fails before the caller has had a byte."""
        call, route = self._call, self._route
        route.dialect.set_cap(route.draft.body, route.target, self._cap)
        body = await call.work(lambda: dumps(route.draft.body))
        if self._cap:
            call.response_headers[b"x-tokentill-output-cap"] = b"%d" % self._cap
        try:
            await self._conclude(await self._watched(body, receive))
        finally:
            self._exchange.close()

    async def _watched(self, body: bytes, receive: Receive) -> ProviderError | None:
        """Pump until the reply ends or is given up. Returns what cut it short, if anything did."""
        call, began = self._call, perf_counter()
        idle, keep_alive = (
            self._route.target.provider.config.idle_timeout,
            call.setup.config.keep_alive_seconds,
        )
        self._watchdog = watchdog = Watchdog(idle, keep_alive, self._worth_reading_on)
        if call.request.stream:  # an unstreamed call is read to its end whatever the caller does
            watchdog.listen(receive)
            watchdog.streaming = self._eager
        try:
            while watchdog.alarm not in ("idle", "left"):
                try:
                    async with watchdog.guard():
                        return await self._pump(body)
                except TimeoutError:
                    if watchdog.alarm == "stalled" and not self._worth_reading_on():
                        watchdog.alarm = "left"
            return ProviderError("provider_timeout", "The provider went silent.", 504)
        except ProviderError as error:
            return error
        finally:
            watchdog.stop()
            if self._opening:
                self._opening.cancel()
            call.gone = watchdog.left_at is not None
            call.provider_seconds += perf_counter() - began

    async def _pump(self, body: bytes) -> ProviderError | None:
        call, exchange, watchdog = self._call, self._exchange, self._watchdog
        if watchdog.alarm == "quiet":
            await self._write(KEEP_ALIVE)
        if (reply := self._reply) is None:
            await self._open(body)
            if exchange.status != 200:
                watchdog.streaming = False
                return await read_refusal(exchange, self._route.dialect)
            reply = self._accept()
        while not reply.decoder.done and (chunk := await exchange.read()):
            watchdog.heard_at = perf_counter()
            frames = reply.feed(chunk)
            if call.first_output_at is None and reply.produced:
                call.first_output_at = watchdog.heard_at
            if reply.decoder.done or reply.failure or not watchdog.streaming:
                self._last += frames
            elif frames:
                await self._write(frames)
        return None

    def _open(self, body: bytes) -> Awaitable[None]:
        if self._opening is None:
            route = self._route
            path = route.dialect.path(route.target.id, self._call.request.stream)
            opening = self._exchange.open(path, route.draft.headers, body)
            if not self._eager:
                return opening
            self._opening = asyncio.create_task(opening)
        return asyncio.shield(self._opening)  # from the alarm for a keep-alive

    def _accept(self) -> Reply:
        call, kind = self._call, self._exchange.headers.get("content-type", "")
        streamed = "stream" in kind or (call.request.stream and "json" not in kind)
        call.reply = self._reply = Reply(call, self._route, self._cap, streamed)
        self._watchdog.streaming, self._watchdog.heard_at = call.request.stream, perf_counter()
        return self._reply

    async def _write(self, frames: bytes, more: bool = True) -> None:
        call, watchdog = self._call, self._watchdog
        if watchdog.left_at is not None:
            return
        watchdog.writing, watchdog.spoke_at = True, perf_counter()
        if not call.status:
            call.status, headers = 200, [*_STREAM_HEADERS, *call.response_headers.items()]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        await self._send({"type": "http.response.body", "body": frames, "more_body": more})
        watchdog.writing = False
        watchdog.heard_at += perf_counter() - watchdog.spoke_at  # a slow caller is not a silent provider

    def _worth_reading_on(self) -> bool:
        """Whether cancelling now would leave us unable to tell what the provider bills."""
        request, target = self._call.request, self._route.target
        thinking = (
            request.thinking and request.thinking.effort != "none" and target.profile.reasoning != "never"
        )
        unseen = thinking or target.profile.reasons_unasked or self._call.estimate.is_blind(target)
        answered = self._reply is not None and self._reply.answered
        return self._exchange.sent and (unseen or answered or not self._route.dialect.cancels)

    async def _conclude(self, cut: ProviderError | None) -> None:
        call, exchange = self._call, self._exchange
        reply = self._reply or Reply(call, self._route, self._cap, streamed=True)
        if cut and self._watchdog.alarm == "left":
            call.reply, reply.forsaken = reply, exchange.sent and exchange.status in (0, 200)
            return
        rest = self._last + reply.close(cut)
        if cut or reply.failure or not call.request.stream:
            exchange.close()
        if reply.failure:
            error = self._scrubbed(reply.failure)
            if not call.status and not (call.request.stream and rest and reply.produced):
                raise error
            call.error, rest = error.code, rest + reply.error_frames(error)
        elif reply.decoder.stored_ids:
            await ownership.remember(call, reply)
        if not call.request.stream:
            await call.respond(self._send, 200, rest)
            return
        with suppress(TimeoutError, ProviderError):
            async with asyncio.timeout(SLOW_READER_SECONDS):
                await self._write(rest, more=False)
            if not cut and not reply.failure and not exchange.at_end():
                async with asyncio.timeout(TRAILER_SECONDS):
                    while await exchange.read():
                        pass

    def _scrubbed(self, error: ProviderError) -> ProviderError:
        error.message = self._route.target.provider.without_secrets(error.message)[:LONGEST_MESSAGE]
        return error
