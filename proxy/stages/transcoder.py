"""Speak to a provider, moving on to the next for as long as the caller has seen nothing."""

import asyncio
import time

from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from proxy.call import Call
from proxy.errors import Invalid, ProviderError, forget_frames
from proxy.relay import Relay
from proxy.routing import prepare
from proxy.stages import Stage
from proxy.streaming import StreamRelay

FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 10.0  # a provider that asks for more is not retried


class Transcoder(Stage):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call: Call = scope["tokentill"]
        now = time.monotonic()
        # Each deployment, the earliest time to try it, and how often it has failed this call.
        queue = [(target, now, 0) for target in call.targets]
        if len(queue) > 1:
            queue.sort(key=lambda entry: entry[0].resting_until > now)
        failure = None
        while queue:
            target, due, failures = queue.pop(0)
            if failure:
                await asyncio.sleep(due - time.monotonic())
                if await Request(scope, receive).is_disconnected():
                    break
            try:
                route = call.route
                if target is not route.target:
                    route = await call.work(prepare, call.request, target)
                call.reply, call.attempts = None, call.attempts + 1
                if call.request.stream:
                    last_resort = not queue and failures >= target.config.retries
                    return await StreamRelay(call, route, send, last_resort).run(receive)
                return await Relay(call, route, send).run(receive)
            except Invalid:  # a fallback that cannot honour this request
                continue
            except ProviderError as error:
                forget_frames(failure := error)
                if error.status == 400 or call.gone or (call.reply and call.reply.billable):
                    break
                pause = FIRST_PAUSE_SECONDS * 2**failures if error.retry_after is None else error.retry_after
                if failures < target.config.retries and pause <= LONGEST_PAUSE_SECONDS:
                    queue.append((target, time.monotonic() + pause, failures + 1))
        assert failure, "the validator found a route"
        raise failure
